"""A scan's slices with all that is known of them: what every step of the pipeline takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.probabilities import Probabilities
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid
from napari_causaug.plan.plan import Look

IGNORED = 255
"""The class of a pixel that nobody annotated."""


def context_slices(indices: Array, count: int, step_mm: float, context_mm: Sequence[float]) -> Array:
    """(slice, channel): each slice itself, and then the nearest of `count` at each distance from it."""
    offsets = np.round(np.array([0, *context_mm]) / step_mm).astype(int)
    return np.asarray(np.clip(indices[:, None] + offsets, 0, count - 1))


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
    look: Look = field(default_factory=Look)
    """That in which the network is surest of it."""
    unrefined: Probabilities | None = field(default=None, repr=False)
    """The network's own answer, before any post-processing."""
    probabilities: Probabilities | None = field(default=None, repr=False)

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
