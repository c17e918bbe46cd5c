"""Sets of slices that share a look, framed around the patient, as a generator learns from them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from napari_causaug.imaging.crop import BodyRule, Crop
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.imaging.terms import Plane

STORED_DETAIL = 1.25
"""Slices are kept this much finer than they are learned, so that deforming them does not blur them."""
STORED_MARGIN = 1.1
_MIN_TISSUE_SHARE = 0.3
"""Of that on a scan's fullest slice."""


@dataclass(frozen=True, eq=False)
class Look:
    """Slices of one kind of scan."""

    word: str
    """That which prompts for it, such as CT."""
    anatomy: str
    """Sets of the same anatomy are each other's models."""
    images: Array = field(repr=False)
    """uint8 (slice, row, column)."""
    classes: Array = field(repr=False)
    scans: int

    @classmethod
    def of(cls, word: str, anatomy: str, framed: Iterable[tuple[Array, Array]]) -> "Look":
        """From what `framed_slices` gives for each scan."""
        images, classes = zip(*framed, strict=True)
        return cls(word, anatomy, np.concatenate(images), np.concatenate(classes), len(images))

    @property
    def key(self) -> tuple[str, ...]:
        """Changes with all that is learned from it."""
        return self.word, self.anatomy, *(hashlib.sha256(each.data).hexdigest() for each in (self.images, self.classes))


def framed_slices(scan: Scan, mask: Mask | None, plane: Plane, resolution: int, most: int) -> tuple[Array, Array]:
    """The images and classes of at `most` so many slices, spread over those that show the patient."""
    side, rule = round(resolution * STORED_DETAIL * STORED_MARGIN), BodyRule()
    grid = SliceGrid(scan.geometry, Slicing(plane, None, round(1.4 * side)))
    images = grid.images(scan)
    classes = grid.classes(mask.labels, [each.value for each in mask.structures]) if mask else np.zeros_like(images)
    frame = Crop.around(images, classes, BodyRule(margin=rule.margin * STORED_MARGIN), table=False)
    tissue = np.count_nonzero(images > rule.level, axis=(1, 2))
    shown = np.flatnonzero(tissue >= _MIN_TISSUE_SHARE * tissue.max())
    chosen = shown[np.unique(((np.arange(most) + 0.5) / most * len(shown)).astype(int))]
    return (
        np.stack([frame.cut(each, side) for each in images[chosen]]),
        np.stack([frame.cut(each, side, labels=True) for each in classes[chosen]]),
    )
