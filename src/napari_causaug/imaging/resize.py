"""Linear resizing of a volume, in blocks, so that memory stays small whatever its size."""

from collections.abc import Iterator, Sequence

import numpy as np

from napari_causaug.imaging.geometry import Array

Box = tuple[slice, ...]

_BLOCK_VOXELS = 1_000_000
_BAND = 24


def axis_weights(source: int, target: int) -> Array:
    """The target x source matrix that resizes one axis. Both grids span the same length.

    Shrinking widens the kernel to the new voxel, so thin slices are averaged and none is skipped.
    """
    scale = source / target
    centres = (np.arange(target, dtype=np.float32)[:, None] + 0.5) * scale - 0.5
    distance = np.abs(np.arange(source, dtype=np.float32) - centres)
    weights = np.clip((max(scale, 1.0) + 1) / 2 - distance, 0, 1)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), dtype=np.float32)


def reach(weights: Array) -> slice:
    """The columns of a banded matrix that are in use."""
    used = np.flatnonzero(weights.any(axis=0))
    return slice(int(used[0]), int(used[-1]) + 1) if used.size else slice(0, 0)


def _bands(weights: Array, rows: int) -> list[tuple[slice, slice, Array]]:
    """Cut a banded matrix into small dense ones: (target range, source range, weights)."""
    targets = [slice(start, min(start + rows, len(weights))) for start in range(0, len(weights), rows)]
    return [(band, used := reach(weights[band]), weights[band, used].copy()) for band in targets]


def resized_blocks(
    array: Array, weights: Sequence[Array], limits: tuple[float, float] | None = None
) -> Iterator[tuple[slice, Array]]:
    """Yield (range of the first axis, float32 block) of `array` under one matrix per axis.

    `limits` clip the values first, which keeps padding and outliers out of their neighbours.
    """
    first, rows, columns = weights
    plane = max(array[0].size * max(1, len(array) // len(first)), len(rows) * len(columns))
    row_bands, column_bands = _bands(rows, _BAND), _bands(columns, 2 * _BAND)
    for target, source, mixing in _bands(first, int(np.clip(_BLOCK_VOXELS // plane, 1, _BAND))):
        block = np.ascontiguousarray(array[source].astype(np.float32))  # In two steps, a transposed one is read faster.
        if limits:
            np.clip(block, *limits, out=block)
        if mixes_first := len(block) > 2 * len(mixing):  # Which leaves far fewer planes to resize.
            block = np.tensordot(mixing, block, 1)
        shorter = np.empty((len(block), len(rows), block.shape[2]), np.float32)
        for band, used, part in row_bands:
            np.matmul(part, block[:, used], out=shorter[:, band])
        mixed = (shorter if mixes_first else np.tensordot(mixing, shorter, 1)).reshape(-1, block.shape[2])
        result = np.empty((len(mixed), len(columns)), np.float32)
        for band, used, part in column_bands:
            np.matmul(mixed[:, used], part.T, out=result[:, band])
        yield target, result.reshape(len(mixing), len(rows), len(columns))


def resize(array: Array, shape: Sequence[int], limits: tuple[float, float] | None = None) -> Array:
    """`array` on a grid of another shape over the same extent, as float32."""
    result = np.empty(shape, np.float32)
    weights = [axis_weights(source, target) for source, target in zip(array.shape, shape, strict=True)]
    for target, block in resized_blocks(array, weights, limits):
        result[target] = block
    return result


def bounding_box(region: Array, margin: int = 0) -> Box | None:
    """The box around the true voxels, widened by `margin`; None if there are none.

    scipy's `find_objects` takes over ten times as long, and is slow to import.
    """
    box: list[slice] = []
    for axis, length in enumerate(region.shape):
        used = np.flatnonzero(region[tuple(box)].any(axis=tuple(set(range(region.ndim)) - {axis})))
        if not used.size:
            return None
        box.append(slice(max(int(used[0]) - margin, 0), min(int(used[-1]) + 1 + margin, length)))
    return tuple(box)


def resized_region(field: Array, weights: Sequence[Array]) -> Iterator[tuple[Box, Array]]:
    """Yield (box, block) of the resized `field`, only around the voxels where it is positive."""
    positive = bounding_box(field > 0)
    if positive is None:
        return
    targets = [reach(matrix[:, span].T) for matrix, span in zip(weights, positive, strict=True)]
    sources = tuple(reach(matrix[span]) for matrix, span in zip(weights, targets, strict=True))
    local = [matrix[to, of] for matrix, to, of in zip(weights, targets, sources, strict=True)]
    for part, block in resized_blocks(field[sources], local):
        start = targets[0].start
        yield (slice(start + part.start, start + part.stop), *targets[1:]), block
