"""From polygons to pixels and back. Points are (row, column), with pixel centres at whole numbers."""

from collections.abc import Sequence

import numpy as np

from napari_causaug.imaging.geometry import Array


def filled(polygons: Sequence[Array], shape: Sequence[int]) -> Array:
    """The pixels whose centres lie inside an odd number of polygons, so that one inside another is a hole."""
    starts, ends = np.concatenate(polygons), np.concatenate([np.roll(each, -1, axis=0) for each in polygons])
    low, high = np.sort(np.ceil([starts[:, 0], ends[:, 0]]).clip(0, shape[0]).astype(int), axis=0)
    edges = np.repeat(np.arange(len(starts)), high - low)
    rows = np.arange(len(edges)) - np.searchsorted(edges, edges) + low[edges]
    (row, column), (down, across) = starts[edges].T, (ends - starts)[edges].T
    columns = np.ceil(column + (rows - row) * across / down).clip(0, shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def outlines(region: Array) -> list[Array]:
    """One polygon for each piece. A slit of no width joins each hole to it, as every planning system understands."""
    from scipy import ndimage, spatial
    from skimage.measure import find_contours

    if not region.any():
        return []
    pieces, polygons = ndimage.label(region)[0], []
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        rings = [ring[:-1] for ring in find_contours(np.pad(pieces[box] == number, 1), 0.5)]
        polygon, *holes = sorted(rings, key=lambda ring: ring[:, 0].min())
        for hole in holes:
            distance, nearest = spatial.KDTree(polygon).query(hole)
            start = int(np.argmin(distance))
            joint = np.asarray(nearest)[start]
            polygon = np.concatenate([polygon[: joint + 1], hole[start:], hole[: start + 1], polygon[joint:]])
        turns = (np.roll(polygon, -1, axis=0) - polygon != polygon - np.roll(polygon, 1, axis=0)).any(axis=1)
        polygons.append(polygon[turns] + [span.start - 1 for span in box])
    return polygons
