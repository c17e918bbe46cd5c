"""From slices to each class's probability. Validation during training and `segment` share this."""

from collections.abc import Callable

import numpy as np

from napari_causaug.errors import Progress, silent
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.resize import Box, bounding_box
from napari_causaug.inference.brightness import weigh_by_brightness

Logits = Callable[[Array], Array]

_MULTIPLE = 32
_MIN_SIDE = 96
_BATCH_PIXELS = 200_000
_AIR_BRIGHTNESS = 12
_SPECK_SHARE = 0.01
_SMOOTHING_PIXELS = 2.0
"""The deviation of the smoothing across slices, in in-plane pixels."""


def _linear(source: int, target: int) -> Array:
    centres = np.clip((np.arange(target) + 0.5) * source / target - 0.5, 0, source - 1)
    return np.asarray(np.clip(1 - np.abs(np.arange(source) - centres[:, None]), 0, 1), np.float32)


def _patient(images: Array) -> Box:
    """The rows and columns with more than a speck of tissue."""
    tissue = (images > _AIR_BRIGHTNESS).sum(axis=0, dtype=np.uint16)
    rows, columns = (line > _SPECK_SHARE * line.max() for line in (tissue.sum(axis=1), tissue.sum(axis=0)))
    return bounding_box(np.outer(rows, columns), margin=4) or (slice(0, 1), slice(0, 1))


def probabilities(
    logits: Logits, images: Array, spacing: Array, progress: Progress = silent, *, at_once: bool = False
) -> Array:
    """uint8 (class, slice, row, column), where 255 is certain."""
    # The air around the patient is not worth computing.
    box = _patient(images)
    sides = [span.stop - span.start for span in box]
    padded = [max(-(-side // _MULTIPLE) * _MULTIPLE, _MIN_SIDE) for side in sides]
    inner = [slice((whole - side) // 2, (whole - side) // 2 + side) for whole, side in zip(padded, sides, strict=True)]
    count = len(images) if at_once else max(1, _BATCH_PIXELS // (padded[0] * padded[1]))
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
    _smooth(coarse, _SMOOTHING_PIXELS * spacing[1] / spacing[0])
    rows, columns = (_linear(*pair)[span] for *pair, span in zip(coarse.shape[2:], padded, inner, strict=True))
    odds = np.zeros((len(coarse), *images.shape), np.uint8)
    for fine, volume in zip(odds[1:], coarse[1:], strict=True):
        for index in np.flatnonzero(volume.any(axis=(1, 2))):
            fine[index, *box] = rows @ volume[index] @ columns.T + 0.5
    weigh_by_brightness(odds, images)
    return odds


def _softmax(scores: Array) -> Array:
    # Clipped, since CPUs are slow on the denormal numbers that would follow.
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -20))
    return np.asarray(odds * (255 / odds.sum(axis=1, keepdims=True)) + 0.5, np.uint8)


def _smooth(odds: Array, sigma: float) -> None:
    count, reach = odds.shape[1], int(2.5 * sigma)
    if count == 1 or reach == 0:
        return
    for volume in odds:
        before = volume.copy()
        for start in range(0, count, 32):
            targets, low = np.arange(start, min(start + 32, count)), max(start - reach, 0)
            near = before[low : targets[-1] + reach + 1]
            distance = np.abs(targets[:, None] - low - np.arange(len(near)))
            weights = (np.exp(-0.5 * (distance / sigma) ** 2) * (distance <= reach)).astype(np.float32)
            weights /= weights.sum(axis=1, keepdims=True)
            volume[targets] = np.tensordot(weights, near.astype(np.float32), 1) + 0.5


def likeliest(odds: Array) -> Array:
    """The class of each voxel; numpy's argmax over the first axis is several times slower."""
    classes, best = np.zeros(odds.shape[1:], np.uint8), odds[0].copy()
    for index in range(1, len(odds)):
        np.copyto(classes, index, where=odds[index] > best)
        np.maximum(best, odds[index], out=best)
    return classes


def lead(odds: Array, index: int) -> Array:
    """By how much a class is ahead of its best rival, as int16."""
    rival = np.zeros(odds.shape[1:], np.uint8)
    for other, volume in enumerate(odds):
        if other != index:
            np.maximum(rival, volume, out=rival)
    return np.asarray(odds[index].astype(np.int16) - rival)
