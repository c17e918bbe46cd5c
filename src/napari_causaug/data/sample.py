"""A scan's slices with all that is known of them: what every step of the pipeline takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid

IGNORED = 255
"""The class of a pixel that nobody annotated."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Slices as (slice, row, column), in the radiological view. Class i is the i-th structure, and 0 the background."""

    images: Array = field(repr=False)
    """uint8 brightness."""
    spacing: Array
    """mm along the three axes."""
    has_size: bool = True
    """False if `spacing` is in the scan's pixels."""
    classes: Array | None = field(default=None, repr=False)
    """uint8: the true mask, if there is one."""
    known: Array | None = field(default=None, repr=False)
    """(slice, structure): whether it was annotated there. If not, it may hide in the background."""
    styled: Array | None = field(default=None, repr=False)
    """uint8: each slice's image from a style set."""
    probabilities: Array | None = field(default=None, repr=False)
    """uint8 (class, slice, row, column), where 255 is certain."""

    @property
    def annotated(self) -> Array:
        """`classes`, with what nobody annotated as background."""
        assert self.classes is not None
        return np.asarray(self.classes * (self.classes != IGNORED))

    @classmethod
    def of(cls, scan: Scan, grid: SliceGrid, labels: Array | None = None, values: Sequence[int] = ()) -> "Sample":
        """The first step of the pipeline: `scan` on `grid`, with the `values` of its `labels` as classes."""
        classes = None if labels is None else grid.classes(labels, values)
        return cls(grid.images(scan), grid.spacing, scan.geometry.has_size, classes)
