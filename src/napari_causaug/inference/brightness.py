"""Settling the network's doubts by how each structure looks in this very scan.

A network that has learned to ignore brightness cannot know that this spleen is brighter than this fat. Its sure
voxels show that, and Bayes' rule carries it to the unsure ones, on all slices.
"""

import numpy as np

from napari_causaug.imaging.geometry import Array

_LEVELS = np.arange(256)
_BLUR = np.exp(-0.5 * (np.minimum(np.abs(_LEVELS - _LEVELS[:, None]), 24) / 3) ** 2)
_SURENESS = np.where(_LEVELS > 127, (_LEVELS / 255) ** 4, 0)
_RARE_SHARE = 0.01
_MIN_CERTAINTY = 0.74
"""Below this the structure may not be there at all, and weighing would only make a guess look sure."""
_WEIGHT_BY_DOUBT = ((0.12, 0.25), (0.3, 1.6))
"""A network that is sure of most of a structure knows this kind of scan, and is corrected less."""
_FAVOUR = 0.5
"""In log odds. On a new modality the network errs towards the background."""
_LIMIT = 3.5
"""In log odds, so that a voxel of which the network is sure, such as a cyst's, stays as it is."""


def _levels_at(images: Array, places: Array) -> Array:
    """With some of its four neighbours' brightness, or noise would speckle the mask."""
    around = sum(
        images.take(places + step, mode="clip").astype(np.uint16) for step in (-1, 1, -images.shape[2], images.shape[2])
    )
    return np.asarray((around + 2 * images.take(places).astype(np.uint16)) // 6)


def _histogram(levels: Array, weights: Array) -> Array:
    return np.asarray(_BLUR @ np.bincount(levels, weights, 256) / max(weights.sum(), 1e-9))


def _weighed(levels: Array, chances: Array) -> Array:
    """Each chance, times how much commoner its brightness is in the structure than around it."""
    claimed = chances[chances > 127]
    if not claimed.size or claimed.mean() < 255 * _MIN_CERTAINTY:
        return chances.astype(np.float32)
    inside, around = (_histogram(levels, _SURENESS[each]) for each in (chances, 255 - chances))
    rare = _RARE_SHARE * inside.max()
    doubt = 1 - np.square(chances, dtype=np.float64).sum() / 255 / chances.sum(dtype=np.float64)
    evidence = np.interp(doubt, *_WEIGHT_BY_DOUBT) * np.log((inside + rare) / (around + rare)) + _FAVOUR
    return np.asarray(chances * np.exp(np.clip(evidence, -_LIMIT, _LIMIT), dtype=np.float32)[levels])


def weigh_by_brightness(odds: Array, images: Array) -> None:
    """Change uint8 (class, slice, row, column) `odds` in place. The background gets what the structures leave."""
    total = np.full(images.size, 255, np.float32)
    claims = []
    for volume in odds[1:]:
        places = np.flatnonzero(volume > 0)
        chances = volume.take(places)
        weighed = _weighed(_levels_at(images, places), chances)
        total[places] += weighed - chances
        claims.append((volume, places, weighed))
    odds[0] = 255
    for volume, places, weighed in claims:
        shares = (255 * weighed / np.maximum(total[places], weighed) + 0.5).astype(np.uint8)
        volume.put(places, shares)
        odds[0].put(places, np.maximum(odds[0].take(places), shares) - shares)
