"""Which slices of a mask somebody drew, so that the others are not taken for background.

A mask that was drawn in the viewer records that. Other masks show it only by their shape: a structure that was
drawn whole tapers towards its ends, and one that stops at nearly its full width, inside the scan, was drawn on some
slices only.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.resize import bounding_box

_FULL_WIDTH_SHARE = 0.6
_BLUNTNESS = 3.0
"""A ball of radius R has r² = 2 R step on its last slice at most; half as much again is a cut."""
_THINNER = 0.4
_BLUNT_BY_NATURE = 0.15
"""Among many structures, this share may end bluntly of themselves, as a sternum or a disc does."""


@dataclass(frozen=True)
class Coverage:
    """Where a partly drawn mask counts."""

    axis: int
    """The array axis along which slices were skipped."""
    drawn: Array
    """Slices x structures: whether the mask can be trusted to show that structure there."""


def _runs(areas: Array) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(areas > 0, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def _cuts(areas: Array, step: float) -> list[tuple[int, int]]:
    """(slice, direction) of each blunt end. Areas are in mm²."""
    cuts = []
    for start, stop in _runs(areas):
        widest = areas[start:stop].max()
        blunt = max(_FULL_WIDTH_SHARE * widest, np.pi * _BLUNTNESS * np.sqrt(widest / np.pi) * step)
        ends = ((start, -1), (stop - 1, 1))
        cuts += [(end, way) for end, way in ends if 0 <= end + way < len(areas) and areas[end] > blunt]
    return cuts


def _areas(mask: Mask, value: int) -> list[Array]:
    """A structure's area on every slice, along each axis."""
    region, spacing = mask.labels == value, mask.geometry.spacing
    areas = [np.zeros(length) for length in region.shape]
    if box := bounding_box(region):
        for axis in range(3):
            counts = region[box].sum(axis=tuple({0, 1, 2} - {axis}))
            areas[axis][box[axis]] = counts * spacing.prod() / spacing[axis]
    return areas


def coverage(mask: Mask, values: Sequence[int]) -> Coverage | None:
    """Where each of `values` was drawn, or None if all that are present were drawn whole."""
    if mask.geometry.is_flat:
        return None
    spacing = mask.geometry.spacing
    areas = [_areas(mask, value) for value in values]
    authors = [mask.provenance.authors.get(value) for value in values]
    if skipped := [each.plane for each in authors if each and each.plane and np.diff(each.slices).max(initial=1) > 1]:
        axis = mask.geometry.upright_axes[PLANE_AXES[skipped[0]][0]]
        drawn = [_trusted(each[axis], spacing[axis]) for each in areas]
        for trusted, each, author in zip(drawn, areas, authors, strict=True):
            if author and author.plane == skipped[0]:
                trusted &= ~_skipped(each[axis] > 0)
        return Coverage(axis, np.stack(drawn, axis=1))
    lengths = {}
    for axis in range(3):
        cut = [each[axis] for each in areas if _cuts(each[axis], spacing[axis])]
        if len(cut) > _BLUNT_BY_NATURE * sum(each[axis].any() for each in areas):
            lengths[axis] = np.mean([stop - start for each in cut for start, stop in _runs(each)]) * spacing[axis]
    order = sorted(lengths, key=lambda axis: lengths[axis])
    # A box is blunt every way, and whole.
    if not order or (len(order) > 1 and lengths[order[0]] > _THINNER * lengths[order[1]]):
        return None
    axis = order[0]
    return Coverage(axis, np.stack([_trusted(each[axis], spacing[axis]) for each in areas], axis=1))


def _skipped(painted: Array) -> Array:
    """The slices between painted ones, and as many beyond the ends as the widest gap may hide."""
    at, skipped = np.flatnonzero(painted), np.zeros(len(painted), bool)
    if len(at):
        reach = int(np.diff(at).max(initial=1)) - 1
        skipped[max(at[0] - reach, 0) : at[-1] + reach + 1] = True
    return skipped & ~painted


def _trusted(areas: Array, step: float) -> Array:
    """The drawn slices, and the empty stretches that only tapering ends border."""
    painted = areas > 0
    trusted = np.full(len(areas), painted.any())
    cut = {end + way for end, way in _cuts(areas, step)}
    cut |= {beside for start, stop in _runs(areas) if stop - start < 3 for beside in (start - 1, stop)}
    for start, stop in _runs(~painted):
        if cut & {start, stop - 1}:
            trusted[start:stop] = False
    return trusted
