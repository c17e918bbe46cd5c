"""From slices to each class's probability, by the network alone."""

from collections.abc import Callable

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.errors import Progress
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.resize import Box, bounding_box
from napari_causaug.plan.plan import NetworkInput, Plan

Logits = Callable[[Array], Array]
"""A network: (slice, class, row, column), perhaps at a lower resolution, from (slice, 1, row, column)."""

_BATCH_PIXELS = 200_000


def _linear(source: int, target: int) -> Array:
    """The target x source matrix that enlarges one axis."""
    centres = np.clip((np.arange(target) + 0.5) * source / target - 0.5, 0, source - 1)
    return np.asarray(np.clip(1 - np.abs(np.arange(source) - centres[:, None]), 0, 1), np.float32)


def _patient(images: Array, rule: NetworkInput) -> Box:
    """The rows and columns with more than a speck of tissue."""
    tissue = (images > rule.air_level).sum(axis=0, dtype=np.uint16)
    rows, columns = (line > rule.min_tissue_share * line.max() for line in (tissue.sum(axis=1), tissue.sum(axis=0)))
    return bounding_box(np.outer(rows, columns), rule.margin) or (slice(0, 1), slice(0, 1))


def network_probabilities(sample: Sample, plan: Plan, logits: Logits, progress: Progress) -> Array:
    """uint8 (class, slice, row, column), where 255 is certain."""
    images, rule = sample.images, plan.network_input
    # The air around the patient is not worth computing.
    box = _patient(images, rule)
    sides = [span.stop - span.start for span in box]
    padded = [max(-(-side // rule.multiple) * rule.multiple, rule.min_side) for side in sides]
    inner = [slice((whole - side) // 2, (whole - side) // 2 + side) for whole, side in zip(padded, sides, strict=True)]
    count = len(images) if rule.whole_scan else max(1, _BATCH_PIXELS // (padded[0] * padded[1]))
    parts = []
    # No matrix product in this loop: BLAS's threads would spin on after it, and halve the network's speed.
    for start in range(0, len(images), count):
        progress(start / len(images), "Segmenting")
        part = images[start : start + count, box[0], box[1]]
        slices = np.zeros((len(part), 1, *padded), np.float32)
        slices[:, 0, inner[0], inner[1]] = part / np.float32(255)
        parts.append(_softmax(logits(slices)).swapaxes(0, 1))
    coarse = np.concatenate(parts, axis=1)
    parts.clear()
    if plan.smoothing:  # Here, where there are the fewest pixels.
        _smooth(coarse, plan.smoothing.sigma_pixels * sample.spacing[1] / sample.spacing[0], plan.smoothing.truncate)
    rows, columns = (_linear(*pair)[span] for *pair, span in zip(coarse.shape[2:], padded, inner, strict=True))
    probabilities = np.zeros((len(coarse), *images.shape), np.uint8)
    for fine, volume in zip(probabilities[1:], coarse[1:], strict=True):
        for index in np.flatnonzero(volume.any(axis=(1, 2))):
            fine[index, *box] = rows @ volume[index] @ columns.T + 0.5
    return probabilities


def _softmax(scores: Array) -> Array:
    # Clipped, since CPUs are slow on the denormal numbers that would follow.
    probabilities = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -20))
    return np.asarray(probabilities * (255 / probabilities.sum(axis=1, keepdims=True)) + 0.5, np.uint8)


def _smooth(probabilities: Array, sigma: float, truncate: float) -> None:
    """Across slices, in place. `sigma` is in slices."""
    count, reach = probabilities.shape[1], int(truncate * sigma)
    if count == 1 or reach == 0:
        return
    for volume in probabilities:
        before = volume.copy()
        for start in range(0, count, 32):
            targets, low = np.arange(start, min(start + 32, count)), max(start - reach, 0)
            near = before[low : targets[-1] + reach + 1]
            distance = np.abs(targets[:, None] - low - np.arange(len(near)))
            weights = (np.exp(-0.5 * (distance / sigma) ** 2) * (distance <= reach)).astype(np.float32)
            weights /= weights.sum(axis=1, keepdims=True)
            volume[targets] = np.tensordot(weights, near.astype(np.float32), 1) + 0.5


def likeliest(probabilities: Array) -> Array:
    """The class of each voxel; numpy's argmax over the first axis is several times slower."""
    classes, best = np.zeros(probabilities.shape[1:], np.uint8), probabilities[0].copy()
    for index in range(1, len(probabilities)):
        np.copyto(classes, index, where=probabilities[index] > best)
        np.maximum(best, probabilities[index], out=best)
    return classes


def margin(probabilities: Array, index: int) -> Array:
    """By how much a class is ahead of its best rival, as int16."""
    rival = np.zeros(probabilities.shape[1:], np.uint8)
    for other, volume in enumerate(probabilities):
        if other != index:
            np.maximum(rival, volume, out=rival)
    return np.asarray(probabilities[index].astype(np.int16) - rival)
