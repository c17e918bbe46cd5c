"""Which slices of a mask somebody drew, so that the others are not taken for background.

A mask that was drawn in the viewer records that, and its shape then plays no part. Other masks show it only by their
shape: a structure that was drawn whole tapers towards its ends, and one that stops at nearly its full width, inside the
scan, was drawn on some slices only.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.resize import Box

_FULL_WIDTH_SHARE = 0.6
_BLUNTNESS = 3.0
"""A ball of radius R has r² = 2 R step on its last slice at most; half as much again is a cut."""
_THINNER = 0.4
_BLUNT_BY_NATURE = 0.15
"""Among many structures, this share may end bluntly of themselves, as a sternum or a disc does."""
_SOLID_RUN = 3
"""Fewer slices in a row than this are taken for samples of a structure, and not for the whole of it."""

EVERYWHERE = np.ones((1, 1, 1), bool)


@dataclass(frozen=True)
class Coverage:
    """Where a partly drawn mask counts."""

    axis: int
    """The array axis along which slices were skipped. Of several, that of the first structure."""
    annotated: tuple[Array, ...]
    """For each structure, true on the slices where the mask can be trusted to show it. Each broadcasts to the mask."""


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


def _areas(mask: Mask, value: int, box: Box) -> list[Array]:
    """The area on every slice, along each axis, of the structure in `box`."""
    region, spacing = mask.labels[box] == value, mask.geometry.spacing
    areas = [np.zeros(length) for length in mask.labels.shape]
    for axis in range(3):
        areas[axis][box[axis]] = region.sum(axis=tuple({0, 1, 2} - {axis})) * spacing.prod() / spacing[axis]
    return areas


def _along(axis: int, slices: Array) -> Array:
    return slices.reshape([-1 if each == axis else 1 for each in range(3)])


def _but_beside(painted: Array, ends: set[int]) -> Array:
    """All slices but the empty stretches that start or end at one of `ends`."""
    trusted = np.ones(len(painted), bool)
    for start, stop in _runs(~painted):
        if ends & {start, stop - 1}:
            trusted[start:stop] = False
    return trusted


def _beside_short_runs(painted: Array) -> set[int]:
    return {beside for start, stop in _runs(painted) if stop - start < _SOLID_RUN for beside in (start - 1, stop)}


def recorded_slices(mask: Mask) -> dict[int, Array]:
    """By value, where each structure that was drawn in the viewer is annotated. Each broadcasts to the mask.

    Until it is approved, that is the slices that it was drawn on. Approval adds the empty ones, unless they lie beside
    a lone slice, or beside a pair among other drawn slices: those were skipped.
    """
    authors = {value: each for value, each in mask.provenance.authors.items() if each.plane}
    geometry, boxes, found = mask.geometry, mask.boxes() if authors else {}, {}
    for value, author in authors.items():
        assert author.plane
        upright_axis = PLANE_AXES[author.plane][0]
        axis = geometry.upright_axes[upright_axis]
        slices = _areas(mask, value, boxes[value])[axis] > 0 if value in boxes else np.zeros(geometry.shape[axis], bool)
        if not author.approved:
            numbers = geometry.from_upright(_along(upright_axis, np.arange(len(slices)))).ravel()
            slices &= np.isin(numbers, author.slices)
        elif slices.any():
            is_one_piece = slices.sum() > 1 and len(_runs(slices)) == 1
            slices = _but_beside(slices, set() if is_one_piece else _beside_short_runs(slices))
        found[value] = _along(axis, slices)
    return found


def _by_shape(mask: Mask, boxes: Mapping[int, Box]) -> dict[int, Array]:
    """As `recorded_slices`, for the structures in `boxes`. Empty if all seem whole."""
    spacing = mask.geometry.spacing
    areas = {value: _areas(mask, value, box) for value, box in boxes.items()}
    lengths = {}
    for axis in range(3):
        cut = [each[axis] for each in areas.values() if _cuts(each[axis], spacing[axis])]
        if len(cut) > _BLUNT_BY_NATURE * len(areas):
            lengths[axis] = np.mean([stop - start for each in cut for start, stop in _runs(each)]) * spacing[axis]
    order = sorted(lengths, key=lambda axis: lengths[axis])
    # A box is blunt every way, and whole.
    if not order or (len(order) > 1 and lengths[order[0]] > _THINNER * lengths[order[1]]):
        return {}
    axis = order[0]
    return {value: _along(axis, _trusted(each[axis], spacing[axis])) for value, each in areas.items()}


def _trusted(areas: Array, step: float) -> Array:
    """The drawn slices, and the empty stretches that only tapering ends border."""
    return _but_beside(areas > 0, {end + way for end, way in _cuts(areas, step)} | _beside_short_runs(areas > 0))


def coverage(mask: Mask, values: Sequence[int], *, by_shape: bool = True) -> Coverage | None:
    """Where each of `values` is annotated, or None if all that are present were drawn whole.

    Without `by_shape`, a structure that has no record of its slices is whole. So is what a model made.
    """
    if mask.geometry.is_flat:
        return None
    boxes, recorded = mask.boxes(), recorded_slices(mask)
    present = [value for value in values if value in boxes]
    whole = {value for value, each in mask.provenance.authors.items() if each.made_by in ("predicted", "clicked")}
    partial = {value: recorded[value] for value in present if value in recorded and not recorded[value].all()}
    if by_shape:
        partial |= _by_shape(mask, {value: boxes[value] for value in present if value not in {*recorded, *whole}})
    if not partial:
        return None
    axis = int(np.argmax(next(iter(partial.values())).shape))
    return Coverage(axis, tuple(partial.get(value, EVERYWHERE) for value in values))
