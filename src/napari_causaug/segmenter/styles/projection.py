"""The `projection` style: imitation X-rays, summed through a CT volume.

Projecting changes the geometry, so it is done before training, and both views are made from its result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from torch import Tensor

from napari_causaug.data.sample import Sample
from napari_causaug.data.slices import Slices, cached
from napari_causaug.hashing import digest
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.intensity import CT_CURVE
from napari_causaug.imaging.resize import bounding_box
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.fields import Blobs, blur, smooth_field, unit_range
from napari_causaug.training.randomness import StepRandom, Uniform

_VERSION = 5
"""Part of the cache's key: raise it with any change to `_project` or to the ranges below."""
_VIEWS = 256
_MIN_VIEWS_PER_SCAN, _MAX_VIEWS_PER_SCAN = 4, 48
_MAX_SLOPES = (0.2, 0.15)
"""Of the rays against the slices' axis, along rows and columns."""
_BONE_HU = 150
_BONE_GAIN = (0, 3)
"""The range of what bone absorbs beyond its density, as at a lower tube voltage."""
_MARGIN = (0.04, 0.4)
"""The range of the frame's margin on each side, as a share of the structures' extent."""
_FLATTENING, _FLATTENING_SIGMA = (0, 0.6), (3, 25)
"""The ranges of the share of a blurred copy that the detector takes away, and of that blur in pixels."""
_EQUALISING = (0, 1)
"""The range of the share of histogram equalisation."""
_THIN_SHARE = 0.17
"""Where a ray crosses less of a structure than this share of its depth, nobody would draw it."""
_FLOOR_SHARE = 0.48
"""Readers end a structure at the top of a dome that cuts into it from below, not in the recess behind."""
_DEEP_SHARE = 0.7
_ROUNDING = 0.04
"""Of a structure's size: readers draw smooth outlines."""


def _summed(volume: Array, shifts: Array) -> Array:
    """(row, column): the sum of the slices, each moved by its (row, column) in `shifts`."""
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


def _project(case: Slices, number: int) -> Sample:
    """One view, as a sample of one slice."""
    random = np.random.default_rng([int(case.key[:8], 16), number])
    volume = case.read()
    images, classes = volume.images, volume.annotated
    hounsfield = np.interp(np.arange(256) / 255, CT_CURVE.brightness, CT_CURVE.values)
    bone = random.uniform(*_BONE_GAIN) * np.maximum(hounsfield - _BONE_HU, 0)
    density = (1 + hounsfield / 1000 + bone / 1000).astype(np.float32)
    depth = (np.arange(len(images)) - len(images) / 2) * case.spacing[0] / case.spacing[1]
    shifts = (depth[:, None] * random.uniform(-1, 1, 2) * _MAX_SLOPES).round().astype(int)
    image = _summed(density[images], shifts)
    shadows = np.stack([_as_drawn(_summed(classes == index + 1, shifts)) for index in range(case.known.shape[1])])
    labels = np.where(shadows.max(axis=0) > 0.5, shadows.argmax(axis=0) + 1, 0).astype(np.uint8)
    # An X-ray is framed around its anatomy, and its detector evens out the brightness.
    box = bounding_box(labels > 0) or tuple(slice(0, side) for side in labels.shape)
    margins = (random.uniform(*_MARGIN, (2, 2)) * [[span.stop - span.start] for span in box]).astype(int)
    frame = tuple(slice(max(span.start - a, 0), span.stop + b) for span, (a, b) in zip(box, margins, strict=True))
    image, labels = image[frame], labels[frame]
    image -= random.uniform(*_FLATTENING) * ndimage.gaussian_filter(image, random.uniform(*_FLATTENING_SIGMA))
    ranks = np.searchsorted(np.sort(image, axis=None), image) / image.size
    scaled = np.interp(image, np.percentile(image, [0.5, 99]), (0, 1))
    image = scaled + random.uniform(*_EQUALISING) * (ranks - scaled)
    pixels = (image[None] * 255).round().astype(np.uint8)
    return replace(volume, images=pixels, classes=labels[None], known=case.known.min(0, keepdims=True))


def projections(cases: Sequence[Slices], cache: Path) -> list[Slices]:
    """Several views through each volume that was drawn whole, along its slices' axis."""
    volumes = [case for case in cases if len(case) > 1 and case.is_whole]
    count = int(np.clip(_VIEWS // max(len(volumes), 1), _MIN_VIEWS_PER_SCAN, _MAX_VIEWS_PER_SCAN))

    def view(case: Slices, number: int) -> Slices:
        key = digest("projection", _VERSION, case.key, number)
        return cached(case.case, key, key, cache, lambda: _project(case, number))

    return [view(case, number) for case in volumes for number in range(count)]


@dataclass(frozen=True, kw_only=True)
class Projection:
    """Another exposure, with the haze of disease and soft tissue, and bubbles of gas."""

    sharpening: Uniform = Uniform(0, 2)
    """The gain of an unsharp mask."""
    sharpening_sigma: Uniform = Uniform(1, 6)
    """In pixels."""
    haze: Uniform = Uniform(0, 0.45)
    """The share of the way to white, for each deviation of the haze's field."""
    haze_octaves: tuple[tuple[int, float], ...] = ((7, 1), (20, 0.5), (60, 0.3))
    """(cells across the slice, weight) of the smooth fields that add up to it."""
    max_haze: float = 0.8
    gas: Blobs = Blobs(12, Uniform(1, 2.2), 3)
    gas_darkening: Uniform = Uniform(0, 0.55)
    """The share of the brightness that a bubble takes away."""

    project = staticmethod(projections)

    def __call__(self, batch: Batch, rng: StepRandom) -> Tensor:
        """What lies outside the frame stays black."""
        images = batch.images
        image = images + (images - blur(images, self.sharpening_sigma(rng))) * self.sharpening(rng)
        first, *finer = (weight * smooth_field(rng, images, cells) for cells, weight in self.haze_octaves)
        hazy = image + (1 - image) * (sum(finer, first).clamp(min=0) * self.haze(rng)).clamp(max=self.max_haze)
        hazy *= 1 - self.gas(rng, images) * self.gas_darkening(rng)
        return unit_range(hazy.clamp(0, 1) * (images > 0))


projection = Projection()
