"""Refining the network's unsure voxels by how each structure looks in this very scan.

A network that has learned to ignore brightness cannot know that this spleen is brighter than this fat. Its sure
voxels show that, and Bayes' rule carries it to the unsure ones, on all slices.
"""

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.probabilities import Probabilities, Region
from napari_causaug.plan.plan import BrightnessWeighting

_LEVELS = np.arange(256)


def _levels_at(images: Array, places: Array) -> Array:
    """With some of its four neighbours' brightness, or noise would speckle the mask."""
    around = sum(
        images.take(places + step, mode="clip").astype(np.uint16) for step in (-1, 1, -images.shape[2], images.shape[2])
    )
    return np.asarray((around + 2 * images.take(places).astype(np.uint16)) // 6)


def _weighted(levels: Array, probabilities: Array, step: BrightnessWeighting) -> Array:
    """Each voxel's probability, of 255, times how much commoner its grey level is in the structure than around it."""
    claimed = probabilities[probabilities > 127]
    if not claimed.size or claimed.mean() < 255 * step.min_confidence:
        return probabilities.astype(np.float32)
    distance = np.minimum(np.abs(_LEVELS - _LEVELS[:, None]), step.histogram_reach)
    blur = np.exp(-0.5 * (distance / step.histogram_sigma) ** 2)
    confidence = np.where(_LEVELS > 127, (_LEVELS / 255) ** step.confidence_power, 0)
    inside, around = (
        blur @ np.bincount(levels, weights, 256) / max(weights.sum(), 1e-9)
        for weights in (confidence[probabilities], confidence[255 - probabilities])
    )
    rare = step.rare_share * inside.max()
    uncertainty = 1 - np.square(probabilities, dtype=np.float64).sum() / 255 / probabilities.sum(dtype=np.float64)
    evidence = np.interp(uncertainty, step.uncertainties, step.weights) * np.log((inside + rare) / (around + rare))
    logits = np.clip(evidence + step.foreground_bias, -step.limit, step.limit)
    return np.asarray(probabilities * np.exp(logits, dtype=np.float32)[levels])


def weight_by_brightness(sample: Sample, step: BrightnessWeighting) -> Probabilities:
    """The sample's probabilities, refined."""
    images = sample.images
    assert sample.probabilities is not None
    total = np.full(images.size, 255, np.float32)
    claims = []
    for index, region in sample.probabilities.regions.items():
        inside = region.values > 0
        places = np.ravel_multi_index(np.ogrid[region.box], images.shape)[inside]
        before = region.values[inside]
        weighted = _weighted(_levels_at(images, places), before, step)
        total[places] += weighted - before
        claims.append((index, region.box, inside, places, weighted))
    regions = {}
    for index, box, inside, places, weighted in claims:
        regions[index] = Region(box, np.zeros(inside.shape, np.uint8))
        regions[index].values[inside] = 255 * weighted / np.maximum(total[places], weighted) + 0.5
    return Probabilities(images.shape, regions)
