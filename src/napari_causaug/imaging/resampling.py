"""Label maps on another grid. Each structure keeps its volume, by taking the voxels that it covers most.

The nearest voxel, as SimpleITK's label resampling takes it, would drop or double
whatever is thinner than the new slices.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from napari_causaug.imaging.geometry import SAME_POSITION_VOXELS, Array, Geometry
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.regions import bounding_boxes
from napari_causaug.imaging.resize import Box, bounding_box

ON_PLANE_STEPS = 0.15
"""A slice this near to a plane lies on it: headers round positions."""
TIE_VOXELS = 1e-3
"""Added to an index before it is rounded, so that a header's last digits decide no tie between two voxels."""

_Cover = Callable[[Array, Box], tuple[Array, Box]]
"""From a region and its box, to the share of each new voxel that it covers and their box."""


def resampled(mask: Mask, grid: Geometry) -> Mask:
    """`mask` on `grid`, by position, and 0 outside its own."""
    to_source = grid.index_map_to(mask.geometry)
    matrix, offset, shape = to_source[:3, :3], to_source[:3, 3], np.array(grid.shape)
    order = np.abs(matrix).argmax(axis=0)
    steps = matrix[order, range(3)]
    if (np.abs(matrix).sum(axis=0) - np.abs(steps)) @ (shape - 1) > ON_PLANE_STEPS or len(set(order)) < 3:
        if _only_slides(matrix, shape):
            return mask.mapped(lambda labels: _nearest(labels, to_source, grid.shape), grid)
        return _by_cover(mask, grid, lambda region, box: _oblique_cover(region, box, to_source, shape))
    weights = []
    for axis, (of, step) in enumerate(zip(order, steps, strict=True)):
        length, parts = mask.geometry.shape[of], np.sign(step) * max(1, round(1 / abs(step)))
        halfway = abs(parts) == 1 and abs(offset[of] % 1 - 0.5) < SAME_POSITION_VOXELS
        if abs(step - 1 / parts) * shape[axis] < SAME_POSITION_VOXELS and not halfway:
            # Each old voxel is a whole number of new ones, so the nearest is exact.
            index = np.floor(offset[of] + np.arange(shape[axis]) / parts + 0.5 + TIE_VOXELS)
            weights.append(np.equal.outer(index, np.arange(length)))
        else:
            edges = (np.arange(length)[:, None] + [-0.5, 0.5] - offset[of]) / step
            weights.append(_overlaps(np.sort(edges), shape[axis]))
    return _by_weights(mask.mapped(lambda labels: labels.transpose(order), grid), grid, weights)


def restacked(mask: Mask, edges: Array, grid: Geometry) -> Mask:
    """`mask`, whose planes are slabs between `edges` along the first axis of `grid`, on that grid's planes."""
    borders = np.floor(edges) + 0.5
    if np.abs(edges - borders).max() < ON_PLANE_STEPS and np.diff(borders).all():
        edges = borders
    in_plane = (np.eye(length, dtype=bool) for length in grid.shape[1:])
    return _by_weights(mask, grid, [_overlaps(edges, grid.shape[0]), *in_plane])


def _overlaps(edges: Array, length: int) -> Array:
    """The share of each of `length` new planes, one a row, that lies between each pair of edges."""
    centres = np.arange(length)[:, None]
    shares = np.minimum(edges[:, 1], centres + 0.5) - np.maximum(edges[:, 0], centres - 0.5)
    return np.asarray(shares.clip(0).round(4), np.float32)


def _picks(weights: Array) -> bool:
    """Whether each new plane is a copy of an old one, or empty."""
    return weights.dtype == bool or bool(np.isin(weights, (0, 1)).all())


def _by_weights(mask: Mask, grid: Geometry, weights: Sequence[Array]) -> Mask:
    """For parallel axes, with a (new, old) matrix for each."""

    def reach(box: Box) -> tuple[list[Array], Box]:
        spans = [bounding_box(each[:, span].max(axis=1)) for each, span in zip(weights, box, strict=True)]
        new = tuple(span[0] if span else slice(0, 0) for span in spans)
        return [each[rows, columns] for each, rows, columns in zip(weights, new, box, strict=True)], new

    def picked(labels: Array) -> Array:
        result = np.zeros(grid.shape, labels.dtype)
        if box := bounding_box(labels != 0):
            parts, new = reach(box)
            rows, columns = zip(*map(np.nonzero, parts), strict=True)
            result[new][np.ix_(*rows)] = labels[box][np.ix_(*columns)]
        return result

    def cover(region: Array, box: Box) -> tuple[Array, Box]:
        parts, new = reach(box)
        # The axes that shrink come first, to save memory.
        for axis in sorted(range(3), key=lambda axis: len(parts[axis]) / region.shape[axis]):
            part = parts[axis]
            if part.dtype == bool:
                region = region.take(part.argmax(axis=1), axis)
            else:
                region = np.moveaxis(np.tensordot(part, region.astype(np.float32, copy=False), (1, axis)), 0, axis)
        return region, new

    return mask.mapped(picked, grid) if all(map(_picks, weights)) else _by_cover(mask, grid, cover)


def _only_slides(matrix: Array, shape: Array) -> bool:
    """Whether the planes are the same, but each is shifted within itself, as a tilted gantry leaves them."""
    whole = np.abs(matrix - matrix.round()).max(axis=0) * shape < ON_PLANE_STEPS
    if whole.sum() < 2 or (np.abs(matrix.round()[:, whole]).sum(axis=0) == 1).sum() < 2:
        return False
    return bool(abs(abs(np.linalg.det(matrix)) - 1) * shape.max() < ON_PLANE_STEPS)


def _nearest(labels: Array, to_source: Array, shape: tuple[int, ...]) -> Array:
    from scipy import ndimage  # Slow to import, and rarely needed.

    matrix, offset = to_source[:3, :3], to_source[:3, 3] + TIE_VOXELS
    return np.asarray(ndimage.affine_transform(labels, matrix, offset, shape, order=0, mode="grid-constant"))


def _oblique_cover(region: Array, box: Box, to_source: Array, shape: Array) -> tuple[Array, Box]:
    """The mean over points in each new voxel that lie at most one old voxel apart."""
    from scipy import ndimage

    corners = np.array(list(product(*((span.start - 1, span.stop) for span in box), [1])))
    reached = np.linalg.solve(to_source, corners.T)[:3]
    low = np.floor(reached.min(axis=1)).clip(0, shape).astype(int)
    high = np.ceil(reached.max(axis=1) + 1).clip(0, shape).astype(int)
    matrix, shares = to_source[:3, :3], np.zeros(high - low, np.float32)
    offset = to_source[:3, 3] + matrix @ low - [span.start for span in box]
    counts = np.ceil(np.linalg.norm(matrix, axis=0) - 0.1).clip(1).astype(int)
    for point in product(*((np.arange(count) + 0.5) / count - 0.5 for count in counts)) if shares.size else ():
        shares += ndimage.affine_transform(
            region, matrix, offset + matrix @ point, shares.shape, output=np.float32, order=1, mode="grid-constant"
        )
    return shares / np.float32(counts.prod()), tuple(map(slice, low.tolist(), high.tolist()))


def _fullest(shares: Array, count: int) -> Array:
    """The `count` voxels with the largest shares. Of equal ones the innermost, so that nothing shifts."""
    from scipy import ndimage

    shares = shares.round(3)
    covered = shares[shares > 0]
    if count >= covered.size:
        return np.asarray(shares > 0)
    least = np.partition(covered, -count)[-count]
    chosen, tied = shares > least, np.nonzero(shares == least)
    missing = count - np.count_nonzero(chosen)
    if missing < len(tied[0]):
        around = ndimage.uniform_filter(shares, [length | 1 for length in shares.shape], mode="constant")
        innermost = np.argsort(-around[tied], kind="stable")[:missing]
        tied = tuple(index[innermost] for index in tied)
    chosen[tied] = True
    return np.asarray(chosen)


def _by_cover(mask: Mask, grid: Geometry, cover: _Cover) -> Mask:
    """Small structures choose their voxels first, and stay on top where layers overlap."""
    old = mask.layers or (mask.labels,)
    new = [np.zeros(grid.shape, mask.labels.dtype) for _ in old]
    parts = []
    for layer, result in zip(old, new, strict=True):
        for value, box in bounding_boxes(layer).items():
            parts.append((np.count_nonzero(layer[box] == value), value, box, layer, result))
    labels = np.zeros(grid.shape, mask.labels.dtype) if mask.layers else new[0]
    for _, value, box, layer, result in sorted(parts, key=lambda part: part[:2]):
        shares, place = cover(layer[box] == value, box)
        if shares.size and (volume := float(shares.sum(dtype=np.float64))):
            # What is smaller than a voxel is kept too, unless it only touches the grid's edge.
            at_edge = any(span.start == 0 or span.stop == end for span, end in zip(place, grid.shape, strict=True))
            if count := max(round(volume), not at_edge):
                region = _fullest(shares * (result[place] == 0), count)
                labels[place][region & (labels[place] == 0)] = value
                result[place][region] = value
    return replace(mask, labels=labels, layers=tuple(new) if mask.layers else (), geometry=grid)
