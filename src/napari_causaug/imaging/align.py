"""Putting a mask on another grid, by position in the patient."""

from dataclasses import replace
from itertools import product

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import SAME_POSITION_VOXELS, Array, Geometry
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.resize import bounding_box

_MIN_SHARE_INSIDE = 0.5


def align(mask: Mask, grid: Geometry, owner: str = "its scan") -> Mask:
    """`mask` on `grid`, whatever its own voxel order, extent and spacing.

    A mask that is not of this place is refused; `owner` names the grid in that message.
    """
    own, name = mask.geometry, mask.path or "The mask"
    if not (own.has_position and grid.has_position):
        return _pixel_by_pixel(mask, grid, owner)
    if own.matches(grid):
        return replace(mask, geometry=grid)
    if _is_placeholder(own) and not _is_placeholder(grid) and not _contains(grid, own):
        raise CausaugError(
            f"{name} has lost its position, so it does not overlap {owner}; save it with the scan's header."
        )
    moved = mask.mapped(lambda labels: _resample(labels, grid.index_map_to(own), grid.shape), grid)
    drawn = np.count_nonzero(mask.labels) * abs(np.linalg.det(own.affine))
    kept = np.count_nonzero(moved.labels) * abs(np.linalg.det(grid.affine))
    if kept < _MIN_SHARE_INSIDE * drawn and not _contains(own, grid):
        raise CausaugError(f"{name} does not overlap {owner}, or only in part; check that they belong together.")
    return moved


def _is_placeholder(geometry: Geometry) -> bool:
    """The identity matrix that scripts write when they have dropped the header."""
    return bool(np.allclose(geometry.spacing, 1) and not geometry.affine[:3, 3].any())


def _contains(outer: Geometry, inner: Geometry) -> bool:
    corners = np.array(list(product(*((0, length - 1) for length in inner.shape), [1])))
    index = (corners @ inner.index_map_to(outer).T)[:, :3]
    return bool((index > -1).all() and (index < outer.shape).all())


def _pixel_by_pixel(mask: Mask, grid: Geometry, owner: str) -> Mask:
    own, name = mask.geometry, mask.path or "The mask"
    sides, grid_sides = ([length for length in each.shape if length > 1] for each in (own, grid))
    if sides != grid_sides or (grid.has_position and not grid.is_flat):
        sizes = [" x ".join(map(str, lengths[::-1])) for lengths in (sides, grid_sides)]
        raise CausaugError(f"{name} is {sizes[0]} pixels but {owner} is {sizes[1]}; save the mask at the same size.")
    if own.has_position:
        # Viewers give a picture the axes of LPS. Any other axes leave open which way the mask lies.
        used = slice(grid.is_flat, 3)
        axes, grid_axes = (each.affine[:3, used] / each.spacing[used] for each in (own, grid))
        if not (np.allclose(axes, grid_axes) or np.allclose(axes, np.eye(3)[:, ::-1][:, used])):
            raise CausaugError(f"{name} has an orientation that {owner} lacks; save the mask as a PNG.")
    return mask.mapped(lambda labels: labels.reshape(grid.shape), grid)


def _resample(labels: Array, to_source: Array, shape: tuple[int, ...]) -> Array:
    """The nearest label for each voxel of the new grid, and 0 outside the old one."""
    result = np.zeros(shape, labels.dtype)
    box = bounding_box(labels != 0)
    if box is None:
        return result
    matrix, offset = to_source[:3, :3], to_source[:3, 3] - [span.start for span in box]
    labels = labels[box]
    order = np.abs(matrix).argmax(axis=0)
    steps = matrix[order, range(3)]
    if (np.abs(matrix).sum(axis=0) - np.abs(steps)) @ shape < SAME_POSITION_VOXELS:
        # Parallel axes: one index list per axis does it.
        index = [
            np.floor(offset[of] + step * np.arange(n) + 0.5).astype(int)
            for of, step, n in zip(order, steps, shape, strict=True)
        ]
        inside = [np.flatnonzero((at >= 0) & (at < labels.shape[of])) for at, of in zip(index, order, strict=True)]
        result[np.ix_(*inside)] = labels.transpose(order)[
            np.ix_(*(at[ok] for at, ok in zip(index, inside, strict=True)))
        ]
        return result
    from scipy import ndimage  # Slow to import, and rarely needed.

    ndimage.affine_transform(labels, matrix, offset, output=result, order=0, mode="grid-constant")
    return result
