"""From slices to each class's probability, by the network alone."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from napari_causaug.data.sample import context_slices
from napari_causaug.errors import Progress, silent
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.probabilities import Probabilities, Region
from napari_causaug.imaging.resize import Box, bounding_box
from napari_causaug.plan.plan import NetworkInput, SliceSmoothing

Logits = Callable[[Array], Array]
"""A network: (slice, class, row, column), perhaps at a lower resolution, from (slice, channel, row, column)."""

_BATCH_PIXELS = 200_000
_NEGLIGIBLE_LOGIT = -6.3
"""This far below the best class, a probability rounds to 0 of 255."""


def patient_box(images: Array, rule: NetworkInput) -> Box:
    """The rows and columns with more than a speck of tissue. The air around them is not worth computing."""
    tissue = (images > rule.air_level).sum(axis=0, dtype=np.uint16)
    rows, columns = (line > rule.min_tissue_share * line.max() for line in (tissue.sum(axis=1), tissue.sum(axis=0)))
    return bounding_box(np.outer(rows, columns), rule.margin) or (slice(0, 1), slice(0, 1))


def network_probabilities(
    images: Array,
    spacing: Array,
    rule: NetworkInput,
    logits: Logits,
    *,
    smoothing: SliceSmoothing | None = None,
    chosen: Array | None = None,
    progress: Progress = silent,
) -> Probabilities:
    """Of uint8 `images` with this `spacing` in mm, or of their `chosen` slices only."""
    chosen = np.arange(len(images)) if chosen is None else chosen
    sides = images.shape[1:]
    padded = [max(-(-side // rule.multiple) * rule.multiple, rule.min_side) for side in sides]
    inner = [slice((whole - side) // 2, (whole - side) // 2 + side) for whole, side in zip(padded, sides, strict=True)]
    count = len(chosen) if rule.whole_scan else max(1, _BATCH_PIXELS // (padded[0] * padded[1]))
    planes: dict[int, dict[int, Array]] = defaultdict(dict)
    # No matrix product in this loop: BLAS's threads would spin on after it, and halve the network's speed.
    for start in range(0, len(chosen), count):
        progress(start / len(chosen), "Segmenting")
        stacks = context_slices(chosen[start : start + count], len(images), spacing[0], rule.context_mm)
        slices = np.zeros((*stacks.shape, *padded), np.float32)
        slices[..., inner[0], inner[1]] = images[stacks] / np.float32(255)
        for number, scores in enumerate(logits(slices), start):
            coarse = scores.shape[1:]
            for index, plane in _softmax(scores).items():
                planes[index][number] = plane
    found = Probabilities.of((len(chosen), *coarse), ((index, _stacked(own)) for index, own in planes.items()))
    across = np.eye(len(chosen), dtype=np.float32)
    if smoothing:
        across = _gaussian(len(chosen), smoothing.sigma_pixels * spacing[1] / spacing[0], smoothing.truncate)
    return found.mapped([across, *(_linear(*pair)[span] for *pair, span in zip(coarse, padded, inner, strict=True))])


def _softmax(scores: Array) -> dict[int, Array]:
    """The uint8 plane of each structure that shows in one slice's (class, row, column)."""
    scores = scores - scores.max(axis=0)
    shown = np.flatnonzero(scores.max(axis=(1, 2)) > _NEGLIGIBLE_LOGIT)
    # Clipped, since CPUs are slow on the denormal numbers that would follow.
    shares = np.exp(np.maximum(scores[shown], -20))
    planes = (shares * (255 / shares.sum(axis=0)) + 0.5).astype(np.uint8)
    return {int(index): plane for index, plane in zip(shown, planes, strict=True) if index}


def _stacked(planes: dict[int, Array]) -> Region:
    first, last = min(planes), max(planes)
    values = np.zeros((last + 1 - first, *planes[first].shape), np.uint8)
    for number, plane in planes.items():
        values[number - first] = plane
    return Region((slice(first, last + 1), *(slice(0, side) for side in values.shape[1:])), values)


def _linear(source: int, target: int) -> Array:
    """The target x source matrix that enlarges one axis."""
    centres = np.clip((np.arange(target) + 0.5) * source / target - 0.5, 0, source - 1)
    return np.asarray(np.clip(1 - np.abs(np.arange(source) - centres[:, None]), 0, 1), np.float32)


def _gaussian(count: int, sigma: float, truncate: float) -> Array:
    """The matrix that blurs one axis. `sigma` is in its steps."""
    distance = np.abs(np.arange(count, dtype=np.float32) - np.arange(count, dtype=np.float32)[:, None])
    weights = np.exp(-0.5 * np.minimum(distance / np.float32(sigma), 10) ** 2) * (distance <= int(truncate * sigma))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
