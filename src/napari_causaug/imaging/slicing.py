"""From a scan to upright 2D slices at a model's pixel size, and back onto the scan's own grid.

Training, generation, validation and inference all pass through `SliceGrid`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_causaug.imaging.crop import BodyRule, Crop
from napari_causaug.imaging.geometry import PLANE_AXES, THICK_SLICE_RATIO, Array, Geometry
from napari_causaug.imaging.intensity import IntensityMapping, brightness_curve
from napari_causaug.imaging.probabilities import Probabilities, Ranking
from napari_causaug.imaging.regions import bounding_boxes
from napari_causaug.imaging.resize import axis_weights, resize, resized_blocks, resized_region
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Plane

_CHUNK = 16


@dataclass(frozen=True)
class SlicingRules:
    """The numbers of slicing that do not come from the data."""

    intensity: IntensityMapping = field(default_factory=IntensityMapping)
    thick_slice_ratio: float = THICK_SLICE_RATIO
    """For the plane `acquired`: a step that differs this much from the other two is that of the slices."""
    slab_pixels: float = 1.5
    """Slices thinner than this many pixels are averaged into slabs: less noise, and less work."""
    usual_span: tuple[float, float] = (0.7, 1.4)
    """Of `span`. Converters give a picture pixels of 1 mm, which are not believed if it then lies outside this."""
    body: BodyRule = field(default_factory=BodyRule)
    min_fill: float = 0.5
    """Without a size in mm, the patient is taken to fill at least this share of the image."""


@dataclass(frozen=True)
class Slicing:
    """How a model wants its slices."""

    plane: Plane
    pixel_mm: float | None
    """None if the model was trained on images without a pixel size."""
    span: int
    """Pixels across the patient, where the image or the model has no size in mm."""
    detail: int = 1
    """Cuts each pixel into this many a side, and leaves the slices where they are."""
    rules: SlicingRules = field(default_factory=SlicingRules, repr=False)


def _is_made_up(spacing: Array, extent: Array, geometry: Geometry, slicing: Slicing) -> bool:
    low, high = slicing.rules.usual_span
    usual = slicing.pixel_mm and low < extent.max() / slicing.pixel_mm / slicing.span < high
    return geometry.is_flat and bool(np.allclose(spacing, 1)) and not usual


class SliceGrid:
    """One scan's slices: (slice, row, column), in the radiological view, over the scan's whole extent.

    Oblique scans are cut along their nearest own axes. A 2D image stays in its own plane.
    """

    def __init__(self, geometry: Geometry, slicing: Slicing, *, slabs: bool = True, fill: float = 1) -> None:
        self.geometry, self.rules = geometry, slicing.rules
        own_plane = geometry.is_flat or slicing.plane == "acquired"
        self.plane = geometry.plane_of_slices(self.rules.thick_slice_ratio) if own_plane else slicing.plane
        self.axes = [geometry.upright_axes[axis] for axis in PLANE_AXES[self.plane]]
        """The array axes that serve as slice, row and column."""
        spacing = geometry.spacing[self.axes]
        extent = spacing * np.array(geometry.shape)[self.axes]
        self.has_size = sized = geometry.has_size and not _is_made_up(spacing[1:], extent[1:], geometry, slicing)
        pixel = slicing.pixel_mm if sized and slicing.pixel_mm else fill * extent[1:].max() / slicing.span
        step = max(spacing[0], self.rules.slab_pixels * pixel) if slabs else spacing[0]
        # Rounded twice, so that float noise in a header cannot tip a half to either side.
        counts = np.round(extent / (step, pixel / slicing.detail, pixel / slicing.detail), 3).round()
        self.shape = tuple(max(1, int(count)) for count in counts)
        self.spacing = extent / self.shape
        self.stored_shape = [self.shape[self.axes.index(axis)] for axis in range(3)]

    @classmethod
    def of(cls, scan: Scan, slicing: Slicing, *, slabs: bool = True) -> "SliceGrid":
        """The grid for `scan`. Without a size in mm, the patient's own width sets the scale."""
        grid = cls(scan.geometry, slicing, slabs=slabs)
        if grid.has_size and slicing.pixel_mm:
            return grid
        crop = Crop.around(grid.images(scan), rule=grid.rules.body)
        fill = float(np.clip(min(crop.height, crop.width), grid.rules.min_fill, 1))
        return cls(scan.geometry, slicing, slabs=slabs, fill=fill)

    @property
    def upright_axis(self) -> int:
        """The upright axis along which the slices follow each other."""
        return PLANE_AXES[self.plane][0]

    def arrange(self, array: Array) -> Array:
        """A view of an array in the file's axis order as (slice, row, column)."""
        return self.geometry.upright(array).transpose(PLANE_AXES[self.plane])

    def _stored(self, slices: Array) -> Array:
        return self.geometry.from_upright(slices.transpose(np.argsort(PLANE_AXES[self.plane])))

    def images(self, scan: Scan) -> Array:
        """The slices of `scan` as uint8 brightness."""
        curve = brightness_curve(scan, self.rules.intensity)
        # Upright first, so that not even the rounding depends on the file's voxel order: 8-bit networks amplify it.
        shape = [self.stored_shape[axis] for axis in self.geometry.upright_axes]
        resized = resize(self.geometry.upright(scan.voxels), shape, curve.limits).transpose(PLANE_AXES[self.plane])
        images = np.empty(self.shape, np.uint8)
        for start in range(0, len(images), _CHUNK):
            images[start : start + _CHUNK] = curve.to_bytes(resized[start : start + _CHUNK])
        return images

    def classes(self, labels: Array, values: Sequence[int]) -> Array:
        """The slices of a label array as uint8 classes: `values[i]` becomes i + 1."""
        weights = list(map(axis_weights, self.geometry.shape, self.stored_shape))
        classes = np.zeros(self.stored_shape, np.uint8)
        best, covered = np.zeros((2, *self.stored_shape), np.float32)
        boxes = bounding_boxes(labels)
        for index, value in enumerate(values, 1):
            if not (own := boxes.get(value)):
                continue
            local = [matrix[:, span] for matrix, span in zip(weights, own, strict=True)]
            for box, share in resized_region(labels[own] == value, local):
                classes[box][share > best[box]] = index
                np.maximum(best[box], share, out=best[box])
                covered[box] += share
        classes[best < 1 - covered] = 0
        return np.ascontiguousarray(self.arrange(classes))

    def restore_image(self, slices: Array) -> Array:
        """uint8 slices of any size over the same extent, on the scan's grid."""
        stored, image = self._stored(slices), np.empty(self.geometry.shape, np.uint8)
        for part, block in resized_blocks(stored, list(map(axis_weights, stored.shape, image.shape))):
            image[part] = block + 0.5
        return image

    def restore_labels(self, probabilities: Probabilities, ranking: Ranking, values: Sequence[int]) -> Array:
        """Labels on the scan's grid, where class i + 1 becomes `values[i]`.

        Interpolating each class's margin over its best rival, not the label, places borders between the pixels.
        """
        weights = list(map(axis_weights, self.stored_shape, self.geometry.shape))
        labels = np.zeros(self.geometry.shape, np.min_scalar_type(max(values)))
        border = np.ceil(self.geometry.spacing[self.axes] / self.spacing).astype(int) + 1
        corners = np.ogrid[tuple(map(slice, self.shape))]
        backwards = [self._stored(np.broadcast_to(corners[axis], self.shape))[0, 0, 0] > 0 for axis in range(3)]
        for index, margin in probabilities.margins(ranking, border.tolist()):
            spans = [
                slice(length - span.stop, length - span.start) if back else span
                for span, length, back in zip(margin.box, self.shape, backwards, strict=True)
            ]
            local = [matrix[:, spans[self.axes.index(axis)]] for axis, matrix in enumerate(weights)]
            for box, block in resized_region(self._stored(margin.values), local):
                np.copyto(labels[box], values[index - 1], where=block > 0)
        return labels
