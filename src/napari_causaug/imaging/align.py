"""Putting a mask on another grid, by position in the patient."""

from dataclasses import replace
from itertools import product

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import SAME_POSITION_VOXELS, Geometry
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.resampling import resampled

_MIN_SHARE_INSIDE = 0.5


def align(mask: Mask, grid: Geometry, owner: str = "its scan") -> Mask:
    """`mask` on `grid`, whatever its own voxel order, extent and spacing. Each structure keeps its volume.

    A mask that is not of this place is refused; `owner` names the grid in that message.
    """
    own, name = mask.geometry, mask.path or "The mask"
    if not (own.has_position and (grid.has_position or _is_cut_from(own, grid))):
        moved = _pixel_by_pixel(mask, grid, owner)
        return moved if own.acquired_plane == grid.acquired_plane else _without_slices(moved)
    if grid.second_affine is not None:
        second = replace(grid, affine=grid.second_affine, second_affine=None)
        if _kinship(own, second) > _kinship(own, grid):
            return replace(align(mask, second, owner), geometry=grid)
    if own.matches(grid):
        return replace(mask, geometry=grid)
    if _is_placeholder(own) and not _is_placeholder(grid) and not _contains(grid, own):
        raise CausaugError(
            f"{name} has lost its position, so it does not overlap {owner}; save it with the scan's header."
        )
    moved = resampled(mask, grid)
    drawn = np.count_nonzero(mask.labels) * abs(np.linalg.det(own.affine))
    kept = np.count_nonzero(moved.labels) * abs(np.linalg.det(grid.affine))
    if kept < _MIN_SHARE_INSIDE * drawn and not _contains(own, grid):
        raise CausaugError(f"{name} does not overlap {owner}, or only in part; check that they belong together.")
    return moved if _kinship(own, grid) == 2 else _without_slices(moved)


def _without_slices(mask: Mask) -> Mask:
    return replace(mask, provenance=mask.provenance.without_slices())


def _kinship(own: Geometry, grid: Geometry) -> int:
    """2 for the same voxels in any order, 1 for a cropped or padded grid, and 0 for any other."""
    index = own.index_map_to(grid)
    whole = index.round()
    drift = np.abs(index - whole)[:3] @ [*(np.array(own.shape) - 1), 1]
    if drift.max() > SAME_POSITION_VOXELS or (np.abs(whole[:3, :3]).sum(axis=0) != 1).any():
        return 0
    return 1 + (_contains(own, grid) and _contains(grid, own))


def _is_cut_from(own: Geometry, grid: Geometry) -> bool:
    """Whether a viewer has cropped or reordered the mask of an unplaced scan, and kept track with an origin."""
    return bool(own.index_map_to(grid)[:3, 3].round().any() and _kinship(own, grid) and _contains(grid, own))


def _is_placeholder(geometry: Geometry) -> bool:
    """The identity matrix that scripts write when they have dropped the header."""
    return bool(np.allclose(geometry.spacing, 1) and not geometry.affine[:3, 3].any())


def _contains(outer: Geometry, inner: Geometry) -> bool:
    corners = np.array(list(product(*((0, length - 1) for length in inner.shape), [1])))
    index = (corners @ inner.index_map_to(outer).T)[:, :3]
    return bool((index > -0.99).all() and (index < np.array(outer.shape) - 0.01).all())


def _pixel_by_pixel(mask: Mask, grid: Geometry, owner: str) -> Mask:
    own, name = mask.geometry, mask.path or "The mask"
    sides, grid_sides = ([length for length in each.shape if length > 1] for each in (own, grid))
    if sides == grid_sides and grid.has_position and not grid.is_flat:
        raise CausaugError(
            f"{name} has no position, so it may not lie as {owner} does; save it with the scan's header."
        )
    if sides != grid_sides:
        sizes = [" x ".join(map(str, lengths[::-1])) for lengths in (sides, grid_sides)]
        raise CausaugError(f"{name} is {sizes[0]} pixels but {owner} is {sizes[1]}; save the mask at the same size.")
    if own.has_position:
        # Viewers give a picture the axes of LPS. Any other axes leave open which way the mask lies.
        used = slice(grid.is_flat, 3)
        axes, grid_axes = (each.affine[:3, used] / each.spacing[used] for each in (own, grid))
        if not (np.allclose(axes, grid_axes) or np.allclose(axes, np.eye(3)[:, ::-1][:, used])):
            raise CausaugError(f"{name} has an orientation that {owner} lacks; save the mask as a PNG.")
    return mask.mapped(lambda labels: labels.reshape(grid.shape), grid)
