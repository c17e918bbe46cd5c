"""Where each voxel lies in the patient.

Arrays always have three axes, in the order of their file with the slowest first; a 2D image has one
axis of length 1. Patient space is DICOM's LPS, in mm: x grows to the patient's left, y to the back
and z to the head. *Upright* arrays are permuted and flipped to run (inferior, posterior, left), so
that their slices show in the radiological view.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_causaug.imaging.identity import DicomSource
from napari_causaug.imaging.terms import Plane

Array = NDArray[Any]

PLANE_AXES: dict[Plane, tuple[int, int, int]] = {"axial": (0, 1, 2), "coronal": (1, 0, 2), "sagittal": (2, 0, 1)}
"""The upright axes that serve as (slice, row, column) in each plane."""

UPRIGHT_DIRECTIONS = np.array([[0.0, 0.0, -1.0], [0.0, 1.0, 0.0], [1.0, 0.0, 0.0]])
"""Inferior, posterior and left, one LPS vector a row."""

SAME_POSITION_VOXELS = 0.02
"""Voxel centres nearer than this are the same: headers round positions to a few digits."""

THICK_SLICE_RATIO = 1.15


@dataclass(frozen=True, eq=False)
class Geometry:
    """The grid of a scan or mask, apart from its voxels."""

    shape: tuple[int, ...]
    affine: Array
    """4 x 4, from an array index to LPS mm. It may be oblique or sheared."""
    has_size: bool = True
    """False when the file gives no pixel size; lengths are then in pixels."""
    has_position: bool = True
    """False for pictures and X-rays, whose masks can only be matched pixel by pixel."""
    has_sides: bool = True
    """False when the file does not say where the patient's left is."""
    nifti_fields: dict[str, Array] = field(default_factory=dict, repr=False)
    """The placing fields of a NIfTI header, so that a mask can repeat them bit for bit."""
    dicom_source: DicomSource | None = field(default=None, repr=False)
    acquired_planes: tuple[int, ...] = field(default=(), repr=False)
    """Along the first axis, if the others were interpolated."""
    second_affine: Array | None = field(default=None, repr=False)
    """A NIfTI's qform where it differs from its sform. Other programs may have placed a mask by either."""

    @classmethod
    def of_picture(cls, rows: int, columns: int) -> "Geometry":
        """The grid of a PNG or JPEG, which is upright just as it shows."""
        affine = np.eye(4)
        affine[:3, :3] = UPRIGHT_DIRECTIONS.T
        return cls((1, rows, columns), affine, has_size=False, has_position=False, has_sides=False)

    @property
    def spacing(self) -> Array:
        """The step along each array axis, in mm."""
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def is_flat(self) -> bool:
        """Whether it is a 2D image, along whichever axis."""
        return 1 in self.shape

    @property
    def voxel_ml(self) -> float | None:
        """The volume of one voxel; None for a 2D image or without a pixel size."""
        if self.is_flat or not self.has_size:
            return None
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def voxel_size(self) -> tuple[float, str]:
        """That of one voxel, and the unit: mL for volumes, mm² or pixels for 2D images."""
        if self.voxel_ml is not None:
            return self.voxel_ml, "mL"
        if self.has_size:
            return float(np.delete(self.spacing, self.shape.index(1)).prod()), "mm²"
        return 1.0, "pixels"

    @cached_property
    def _orientation(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The array axis behind each upright axis, and the upright axes that run backwards."""
        cosines = UPRIGHT_DIRECTIONS @ (self.affine[:3, :3] / self.spacing)
        order = max(permutations(range(3)), key=lambda axes: float(np.abs(cosines[range(3), axes]).sum()))
        return order, tuple(axis for axis in range(3) if cosines[axis, order[axis]] < 0)

    def upright(self, array: Array) -> Array:
        """A view of `array` that runs (inferior, posterior, left)."""
        order, backwards = self._orientation
        return np.flip(array.transpose(order), backwards)

    def from_upright(self, array: Array) -> Array:
        """The inverse of `upright`."""
        order, backwards = self._orientation
        return np.flip(array, backwards).transpose(np.argsort(order))

    def upright_indices(self, indices: Array) -> Array:
        """Where the voxels with these (voxel, 3) indices lie in an upright array."""
        order, backwards = self._orientation
        is_backwards = np.isin(range(3), backwards)
        return np.where(is_backwards, (np.array(self.shape) - 1 - indices)[:, order], indices[:, order])

    @property
    def upright_axes(self) -> list[int]:
        """The array axes that run nearest to inferior, posterior and left, either way."""
        return list(self._orientation[0])

    @property
    def acquired_plane(self) -> Plane:
        """The plane of a 2D image or of thick slices; axial when the voxels are near cubes."""
        return self.plane_of_slices(THICK_SLICE_RATIO)

    def plane_of_slices(self, thick_ratio: float) -> Plane:
        """`acquired_plane`, where a step that differs from the others by `thick_ratio` is that of the slices."""
        planes = list(PLANE_AXES)
        if self.is_flat:
            return planes[int(np.argmin(np.array(self.shape)[self.upright_axes]))]
        spacing = self.spacing[self.upright_axes]
        oddness = np.abs(np.log(spacing / np.median(spacing)))
        return planes[int(oddness.argmax())] if oddness.max() > np.log(thick_ratio) else "axial"

    def is_stack(self, min_ratio: float) -> bool:
        """Whether its slices are this much thicker than its pixels are wide."""
        return not self.is_flat and bool(self.spacing.max() > min_ratio * np.median(self.spacing))

    @property
    def tilt(self) -> float:
        """Degrees between the slices' normal and the nearest of the patient's axes."""
        normal = self.affine[:3, self.upright_axes[PLANE_AXES[self.acquired_plane][0]]]
        return float(np.degrees(np.arccos(min(np.abs(normal).max() / np.linalg.norm(normal), 1))))

    def with_first(self, axis: int) -> "Geometry":
        """The bare grid of an array whose first axis was swapped with `axis`."""
        order = [0, 1, 2]
        order[0], order[axis] = axis, 0
        return Geometry(tuple(self.shape[each] for each in order), self.affine[:, [*order, 3]])

    def index_map_to(self, other: "Geometry") -> Array:
        """4 x 4, from an index of this grid to the index of the same point in `other`."""
        return np.asarray(np.linalg.solve(other.affine, self.affine))

    def matches(self, other: "Geometry") -> bool:
        """Whether both grids put the same voxels at the same places."""
        drift = np.abs(self.index_map_to(other) - np.eye(4))[:3] @ [*(np.array(self.shape) - 1), 1]
        return self.shape == other.shape and bool(drift.max() < SAME_POSITION_VOXELS)
