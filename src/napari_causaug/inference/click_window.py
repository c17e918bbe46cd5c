"""The part of a scan that the click model looks at, stretched to the network's grid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.intensity import CT_CURVE, IntensityCurve, brightness_curve
from napari_causaug.imaging.probabilities import moved
from napari_causaug.imaging.resize import Box, axis_weights, resized_blocks, resized_region
from napari_causaug.imaging.scan import Scan

MIN_PIXELS = 20
"""A window is at least this many of the scan's pixels wide."""
_AIR_HU = (-930, -500)
_AIR_SHARES = (0.05, 0.15)
"""Of a scan's range: air is darker than the first, and tissue brighter than the second."""
_MIN_TISSUE_PIXELS = 3


def grid_of(slices: int) -> tuple[int, int, int]:
    """The (slice, row, column) of a network's image. Prompts are marked on a cube, with half the rows and columns."""
    return slices, 2 * slices, 2 * slices


def clipped_cube(centre: Array, side: float, shape: Array, spacing: Array) -> tuple[Array, Array]:
    """The first voxel and the one past the last, of the part of the scan that a cube covers. `side` is in mm."""
    half = np.maximum(max(side, MIN_PIXELS * spacing[1:].min()) / spacing / 2, 1.5)
    start = np.clip(np.round(centre + 0.5 - half), 0, shape - 1).astype(int)
    return start, np.clip(np.round(centre + 0.5 + half), start + 1, shape).astype(int)


@dataclass(frozen=True, eq=False)
class Stack:
    """A scan's upright voxels, with the axis of its thick slices first."""

    voxels: Array
    spacing: Array
    order: tuple[int, int, int]
    """The upright axis behind each of these."""
    curve: IntensityCurve

    @classmethod
    def of(cls, scan: Scan) -> "Stack":
        """No voxel is copied."""
        geometry = scan.geometry
        order = PLANE_AXES[geometry.acquired_plane]
        spacing = geometry.spacing[geometry.upright_axes][list(order)]
        return cls(geometry.upright(scan.voxels).transpose(order), spacing, order, brightness_curve(scan))

    @property
    def is_in_hu(self) -> bool:
        """Whether it is a CT that nobody has windowed."""
        return self.curve == CT_CURVE

    def arrange(self, upright: Array) -> Array:
        """A view of an upright array, with these axes."""
        return upright.transpose(self.order)

    def brightness(self, values: Array) -> Array:
        """The network takes any unit, so only HU are mapped: air and bone would drown soft tissue."""
        if not self.is_in_hu:
            return values
        knots, slopes = CT_CURVE.values, np.diff(CT_CURVE.brightness) / np.diff(CT_CURVE.values)
        parts = (values.clip(*span) * np.float32(slope) for span, slope in zip(pairwise(knots), slopes, strict=True))
        return np.asarray(sum(parts))

    def is_air(self, point: Array) -> bool:
        """Whether it is dark there, and outside the patient. A lung has tissue all round it.

        Without HU, blood on ultrasound is as dark as air, and may be open on two sides.
        """
        plane, (row, column) = self.voxels[point[0]], point[1:]
        (dark, tissue), open_sides = (
            (_AIR_HU, 1) if self.is_in_hu else (np.interp(_AIR_SHARES, (0, 1), self.curve.limits), 3)
        )
        if np.median(plane[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]) > dark:
            return False
        rays = (plane[row, :column], plane[row, column:], plane[:row, column], plane[row:, column])
        return sum(int(np.count_nonzero(ray > tissue)) < _MIN_TISSUE_PIXELS for ray in rays) >= open_sides


@dataclass(frozen=True, eq=False)
class Window:
    """A box of a `Stack`'s voxels. Its cells are those of the network's grid."""

    start: Array
    stop: Array
    side: float
    """That of the cube that it was cut from, in mm."""
    shape: tuple[int, ...]
    """Of the network's grid."""

    @classmethod
    def around(cls, centre: Array, side: float, stack: Stack, shape: tuple[int, ...]) -> "Window":
        """As `clipped_cube`."""
        return cls(*clipped_cube(centre, side, np.array(stack.voxels.shape), stack.spacing), side, shape)

    @property
    def box(self) -> Box:
        """For indexing."""
        return tuple(map(slice, self.start.tolist(), self.stop.tolist()))

    def read(self, volume: Array, value: int | None = None) -> Array:
        """`volume` on the network's grid, or the share of each cell in which it has this `value`."""
        lengths = (self.stop - self.start).tolist()
        # Under two voxels a cell along each axis are read, so that the time does not grow with the scan.
        steps = [max(1, math.ceil(length / cells / 2)) for length, cells in zip(lengths, self.shape, strict=True)]
        chosen = tuple(slice((length - 1) % step // 2, None, step) for length, step in zip(lengths, steps, strict=True))
        weights = [axis_weights(*sizes)[:, own] for *sizes, own in zip(lengths, self.shape, chosen, strict=True)]
        part = volume[self.box][chosen]
        blocks = resized_blocks(
            part if value is None else part == value, [e / e.sum(1, keepdims=True) for e in weights]
        )
        return np.concatenate([block for _, block in blocks])

    def positive(self, field: Array) -> Iterator[tuple[Box, Array]]:
        """Yield boxes of the stack, each with where in it `field` is over 0."""
        weights = list(map(axis_weights, self.shape, (self.stop - self.start).tolist()))
        for box, block in resized_region(field, weights):
            yield moved(box, self.box), block > 0

    def cells(self, first: Array, last: Array, grid: Sequence[int]) -> Box:
        """Those of `grid` from one voxel's centre to another's. A thick slice counts with its whole thickness."""
        scale = grid / (self.stop - self.start)
        low, high = (np.floor((each - self.start + 0.5) * scale) for each in (first, last))
        low[0] = min(low[0], np.ceil((first[0] - self.start[0]) * scale[0] - 0.5))
        high[0] = max(high[0], np.ceil((last[0] + 1 - self.start[0]) * scale[0] - 0.5) - 1)
        return tuple(map(slice, low.clip(0).astype(int).tolist(), (high + 1).clip(0).astype(int).tolist()))

    def voxels_of(self, cells: Box) -> tuple[Array, Array]:
        """The edges of a box of cells, as fractional indices of the stack."""
        edges = np.array([(span.start, span.stop) for span in cells]).T / self.shape
        low, high = self.start - 0.5 + edges * (self.stop - self.start)
        return low, high
