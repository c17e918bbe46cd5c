"""The `projection` style: imitation X-rays, summed through a CT volume.

Projecting changes the geometry, so it is done before training, and both views are made from its result.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage
from torch import Tensor

from napari_causaug.data.slices import Slices, cached
from napari_causaug.hashing import digest
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.intensity import CT_CURVE
from napari_causaug.imaging.resize import bounding_box
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.fields import blur, smooth_field, unit_range
from napari_causaug.training.randomness import StepRandom

_VERSION = 5
_VIEWS = 256
_MIN_VIEWS_PER_SCAN, _MAX_VIEWS_PER_SCAN = 4, 48
_MAX_SLOPES = (0.2, 0.15)
_THIN_SHARE = 0.17
"""Where a ray crosses less of a structure than this share of its depth, nobody would draw it."""
_FLOOR_SHARE = 0.48
"""Readers end a structure at the top of a dome that cuts into it from below, not in the recess behind."""
_DEEP_SHARE = 0.7
_ROUNDING = 0.04
"""Of a structure's size: readers draw smooth outlines."""


def _summed(volume: Array, shifts: Array) -> Array:
    reach = int(np.abs(shifts).max())
    rows, columns = volume.shape[1:]
    total = np.zeros((rows + 2 * reach, columns + 2 * reach), np.float32)
    for plane, (top, left) in zip(volume, shifts + reach, strict=True):
        total[top : top + rows, left : left + columns] += plane
    return total[reach : reach + rows, reach : reach + columns]


def _as_drawn(depth: Array) -> Array:
    """From 0 to 1: where a reader would outline a structure that is this deep along each ray."""
    share = ndimage.gaussian_filter(depth, 1)
    share /= max(share.max(), 1e-6)
    above_floor = share > _FLOOR_SHARE * np.maximum.accumulate(share, axis=0).clip(min=_DEEP_SHARE)
    # What cuts in above the last deep row, as the heart does, is no floor.
    above_floor[: np.flatnonzero(share.max(axis=1) >= _DEEP_SHARE * share.max())[-1]] = True
    drawn = above_floor & (share > _THIN_SHARE)
    return ndimage.gaussian_filter(drawn.astype(np.float32), _ROUNDING * np.sqrt(drawn.sum()))


def _project(case: Slices, number: int) -> tuple[Array, Array, Array, Array]:
    random = np.random.default_rng([int(case.key[:8], 16), number])
    images, classes = case.read().swapaxes(0, 1)
    hounsfield = np.interp(np.arange(256) / 255, CT_CURVE.brightness, CT_CURVE.values)
    density = (1 + hounsfield / 1000 + random.uniform(0, 3) * np.maximum(hounsfield - 150, 0) / 1000).astype(np.float32)
    depth = (np.arange(len(images)) - len(images) / 2) * case.spacing[0] / case.spacing[1]
    shifts = (depth[:, None] * random.uniform(-1, 1, 2) * _MAX_SLOPES).round().astype(int)
    image = _summed(density[images], shifts)
    shadows = np.stack([_as_drawn(_summed(classes == index + 1, shifts)) for index in range(case.known.shape[1])])
    labels = np.where(shadows.max(axis=0) > 0.5, shadows.argmax(axis=0) + 1, 0).astype(np.uint8)
    # An X-ray is framed around its anatomy, and its detector evens out the brightness.
    box = bounding_box(labels > 0) or tuple(slice(0, side) for side in labels.shape)
    margins = (random.uniform(0.04, 0.4, (2, 2)) * [[span.stop - span.start] for span in box]).astype(int)
    frame = tuple(
        slice(max(span.start - before, 0), span.stop + after)
        for span, (before, after) in zip(box, margins, strict=True)
    )
    image, labels = image[frame], labels[frame]
    image -= random.uniform(0, 0.6) * ndimage.gaussian_filter(image, random.uniform(3, 25))
    ranks = np.searchsorted(np.sort(image, axis=None), image) / image.size
    scaled = np.interp(image, np.percentile(image, [0.5, 99]), (0, 1))
    image = scaled + random.uniform(0, 1) * (ranks - scaled)
    return (
        (image[None] * 255).round().astype(np.uint8),
        labels[None],
        case.known.min(axis=0, keepdims=True),
        case.spacing,
    )


def projections(cases: Sequence[Slices], cache: Path) -> list[Slices]:
    """Several views through each volume that was drawn whole, along its slices' axis."""
    volumes = [case for case in cases if len(case) > 1 and case.is_whole]
    count = int(np.clip(_VIEWS // max(len(volumes), 1), _MIN_VIEWS_PER_SCAN, _MAX_VIEWS_PER_SCAN))

    def view(case: Slices, number: int) -> Slices:
        key = digest("projection", _VERSION, case.key, number)
        return cached(case.case, key, key, cache, lambda: _project(case, number))

    return [view(case, number) for case in volumes for number in range(count)]


class Projection:
    """Another exposure, with the haze of disease and soft tissue, and bubbles of gas."""

    project = staticmethod(projections)

    def __call__(self, batch: Batch, rng: StepRandom) -> Tensor:
        images = batch.images
        image = images + (images - blur(images, rng.uniform(1, 6))) * rng.uniform(0, 2)
        haze = (
            smooth_field(rng, images, 7) + 0.5 * smooth_field(rng, images, 20) + 0.3 * smooth_field(rng, images, 60)
        ).clamp(min=0)
        hazy = image + (1 - image) * (haze * rng.uniform(0, 0.45)).clamp(max=0.8)
        gas = ((smooth_field(rng, images, 12) - rng.uniform(1, 2.2)) * 3).clamp_(0, 1) * rng.uniform(0, 0.55)
        hazy *= 1 - gas
        return unit_range(hazy.clamp(0, 1) * (images > 0))


projection = Projection()
