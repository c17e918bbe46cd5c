"""The mask as smooth surfaces, for the 3D view. It needs no Qt."""

import math
from collections.abc import Sequence

import numpy as np

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.regions import bounding_boxes
from napari_causaug.imaging.resize import resize

_CELLS = 60
"""Along a structure's longest side, at most."""
_SIGMA, _MARGIN = 1.0, 3


def surfaces(labels: Array, spacing: Array, structures: Sequence[Structure]) -> tuple[Array, Array, Array] | None:
    """Vertices as indices into `labels`, triangles, and each vertex's colour from 0 to 1. None if nothing is drawn."""
    from scipy import ndimage  # Slow to import.
    from skimage.measure import marching_cubes

    boxes, vertices, faces, colours = bounding_boxes(labels), list[Array](), [], []
    for each in structures:
        if not (box := boxes.get(each.value)):
            continue
        region = labels[box] == each.value
        extent = spacing * region.shape
        # Cubes, so that thick slices leave no terraces.
        shape = [math.ceil(side) for side in extent / max(extent.max() / _CELLS, spacing.min())]
        cell = np.divide(region.shape, shape)
        field = np.pad(resize(region.view(np.uint8), shape), _MARGIN)
        field = ndimage.gaussian_filter(field, np.maximum(_SIGMA, 0.5 / cell), mode="constant")
        points, triangles, *_ = marching_cubes(field, field.max() / 2)
        faces.append(triangles + sum(map(len, vertices)))
        vertices.append((points - _MARGIN + 0.5) * cell - 0.5 + [span.start for span in box])
        colours.append(np.tile(np.array([*each.rgb]) / 255, (len(points), 1)))
    return (np.concatenate(vertices), np.concatenate(faces), np.concatenate(colours)) if vertices else None
