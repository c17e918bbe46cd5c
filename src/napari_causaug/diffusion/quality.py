"""Whether a generated image is worth training on. It needs no segmenter, so it works for any anatomy."""

from itertools import product
from typing import Literal

import numpy as np
from scipy import ndimage

from napari_causaug.imaging.geometry import Array

_BLANK_DEVIATION = 0.01
_SHIFTS = (-2, -1, 0, 1, 2)
_SHIFT_OF_SIDE = 1 / 32


def fault(image: Array) -> Literal["blank", "not finite"] | None:
    """Why an image from 0 to 1 is of no use at all, if it is not."""
    if not np.isfinite(image).all():
        return "not finite"
    return "blank" if image.std() < _BLANK_DEVIATION else None


def mask_score(image: Array, classes: Array) -> float:
    """How much stronger the image's edges are along the mask's outlines than along shifted copies of them.

    0 means no stronger, and 1 that the image has edges there and nowhere near. The mean over structures.
    """
    sigma, step = len(image) / 128, max(1, round(len(image) * _SHIFT_OF_SIDE))
    edges = np.gradient(ndimage.gaussian_filter(image.astype(np.float32), sigma))
    padded = np.pad(edges, [(0, 0), *[(2 * step, 2 * step)] * 2], "edge")
    scores = []
    for value in np.unique(classes[classes > 0]):
        normals = np.array(np.gradient((classes == value).astype(np.float32)))
        rows, columns = np.nonzero(normals.any(axis=0))
        strength = {}
        for down, right in product(_SHIFTS, repeat=2):
            shifted = padded[:, rows + (down + 2) * step, columns + (right + 2) * step]
            strength[down, right] = np.abs((shifted * normals[:, rows, columns]).sum(axis=0)).sum()
        own = strength.pop((0, 0))
        scores.append(max(0.0, 1 - np.mean(list(strength.values())) / own) if own else 0.0)
    return round(float(np.mean(scores)), 3) if scores else 0.0
