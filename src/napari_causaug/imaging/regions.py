"""Where each value of a label map lies, from one pass over it, however many values it has.

Label maps are long runs of one value, so only the ends of runs are looked at. `np.bincount` would widen every voxel to
64 bits, and scipy's `find_objects` is slow to import.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.resize import Box

_BLOCK_VOXELS = 2**20


def _slowest_first(labels: Array) -> Array:
    """The order of axes in which `labels` lies in memory."""
    return np.lexsort((-np.abs(labels.strides), np.array(labels.shape) > 1))


def _runs(labels: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For a few planes at a time: the value, flat index and length of each run along the last axis, but of 0."""
    step = max(1, _BLOCK_VOXELS // labels[0].size)
    for first in range(0, len(labels), step):
        flat = labels[first : first + step].ravel()
        changes = np.empty(flat.size + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
        changes[:: labels.shape[-1]] = True
        edges = np.flatnonzero(changes)
        drawn = np.flatnonzero(flat[edges[:-1]])
        yield flat[edges[drawn]], edges[drawn] + first * labels[0].size, edges[drawn + 1] - edges[drawn]


def voxel_counts(labels: Array) -> Counter[int]:
    """The number of voxels of each value but 0."""
    counts = Counter[int]()
    for values, _, lengths in _runs(labels.transpose(_slowest_first(labels))):
        found, index = np.unique(values, return_inverse=True)
        counts.update(dict(zip(found.tolist(), np.bincount(index, lengths).astype(int).tolist(), strict=True)))
    return counts


def bounding_boxes(labels: Array) -> dict[int, Box]:
    """The box around each value but 0."""
    order, parts = _slowest_first(labels), dict[int, list[Box]]()
    stored = labels.transpose(order)
    for values, starts, lengths in _runs(stored):
        by_value = np.argsort(values, kind="stable")
        found, firsts = np.unique(values[by_value], return_index=True)
        low, high = (
            extreme.reduceat(np.stack(np.unravel_index(ends[by_value], stored.shape), axis=1), firsts)
            for extreme, ends in ((np.minimum, starts), (np.maximum, starts + lengths - 1))
        )
        corners = (each[:, np.argsort(order)].tolist() for each in (low, high + 1))
        for value, start, stop in zip(found.tolist(), *corners, strict=True):
            parts.setdefault(value, []).append(tuple(map(slice, start, stop)))
    return {value: box for value, own in parts.items() if (box := enclosing(own))}


def enclosing(boxes: Iterable[Box | None]) -> Box | None:
    """The box around all of them; None if there are none."""
    axes = zip(*filter(None, boxes), strict=True)
    return tuple(slice(min(each.start for each in spans), max(each.stop for each in spans)) for spans in axes) or None


def values_at_edge(labels: Array) -> set[int]:
    """Those on a face of the array. A 2D image has four: its axis of length 1 cuts nothing."""
    faces = (np.moveaxis(labels, axis, 0)[[0, -1]] for axis, length in enumerate(labels.shape) if length > 1)
    return {value for pair in faces for value in voxel_counts(pair)}
