"""Tools that mend one structure. Each maps its region, cropped to its box, and the spacing to a new region."""

from collections.abc import Callable
from itertools import pairwise

import cc3d
import numpy as np
from scipy import ndimage

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.edit import Edit
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.resize import bounding_box

Tool = Callable[[Array, Array], Array]

_MARGIN = 6
_ISLAND_SHARE = 0.1
_SMOOTHING_PIXELS = 1.5


def _drawn_slices(region: Array, axis: int) -> Array:
    return np.asarray(region.any(axis=tuple({0, 1, 2} - {axis})))


def _depth(plane: Array, spacing: Array) -> Array:
    """Distance to the outline: positive inside."""
    padded = np.pad(plane, 1)
    signed = np.asarray(ndimage.distance_transform_edt(padded, spacing)) - np.asarray(
        ndimage.distance_transform_edt(~padded, spacing)
    )
    return np.asarray(signed[1:-1, 1:-1], np.float32)


def fill_between(region: Array, spacing: Array) -> Array:
    """Morph each drawn slice into the next, along the axis on which the most slices were skipped."""
    drawn = [np.flatnonzero(_drawn_slices(region, axis)) for axis in range(3)]
    axis = int(np.argmin([len(each) / (np.ptp(each) + 1) for each in drawn]))
    gaps = [(first, last) for first, last in pairwise(drawn[axis]) if last > first + 1]
    if not gaps:
        raise CausaugError("There is nothing to fill: draw the structure on two slices with empty ones between them.")
    result = region.copy()
    planes = np.moveaxis(result, axis, 0)
    for first, last in gaps:
        depths = [_depth(planes[end], np.delete(spacing, axis)) for end in (first, last)]
        drift = np.subtract(ndimage.center_of_mass(planes[last]), ndimage.center_of_mass(planes[first]))
        for index in range(first + 1, last):
            share = (index - first) / (last - first)
            # Both shapes move to where the centre should be, so that those that do not overlap still join.
            start, end = (
                ndimage.shift(depth, (drift * part).round(), order=0, mode="nearest")
                for depth, part in zip(depths, (share, share - 1), strict=True)
            )
            planes[index] = start + share * (end - start) > 0
    return result


def remove_islands(region: Array, spacing: Array) -> Array:
    """Drop the pieces that are under a tenth of the largest."""
    pieces = cc3d.connected_components(np.ascontiguousarray(region))
    sizes = np.bincount(pieces[region])
    return np.asarray(((sizes >= _ISLAND_SHARE * sizes.max()) & (sizes > 0))[pieces])


def fill_holes(region: Array, spacing: Array) -> Array:
    """Fill what is enclosed, in the volume or on a slice that was drawn alone."""
    result = _filled(region)
    for axis in range(3):
        drawn = np.pad(_drawn_slices(region, axis), 1)
        for index in np.flatnonzero(drawn[1:-1] & ~drawn[:-2] & ~drawn[2:]):
            plane = np.moveaxis(result, axis, 0)[index]
            plane[:] = _filled(plane)
    return result


def _filled(region: Array) -> Array:
    """Like scipy's `binary_fill_holes`, in a tenth of its time on 60 x 200 x 200 voxels."""
    outside = cc3d.connected_components(np.ascontiguousarray(~np.pad(region, 1)), connectivity=2 * region.ndim)
    return np.asarray(outside != outside.flat[0])[(slice(1, -1),) * region.ndim]


def smooth(region: Array, spacing: Array) -> Array:
    """Round the outline. Along an axis with skipped slices nothing is blended, so that no drawn slice is lost."""
    drawn = [np.flatnonzero(_drawn_slices(region, axis)) for axis in range(3)]
    solid = np.array([len(each) > 2 and len(each) > 0.7 * (np.ptp(each) + 1) for each in drawn])
    sigma = _SMOOTHING_PIXELS * spacing[solid].min(initial=spacing.max()) / spacing * solid
    return np.asarray(ndimage.gaussian_filter(region.astype(np.float32), sigma, mode="nearest", truncate=3) > 0.5)


def clear(region: Array, spacing: Array) -> Array:
    """Erase all of it."""
    return np.zeros_like(region)


def changes(labels: Array, value: int, spacing: Array, tool: Tool) -> Edit:
    """What `tool` does to the structure. It takes no voxel from another."""
    box = bounding_box(labels == value, _MARGIN)
    if box is None:
        raise CausaugError("This structure is not drawn yet; paint it first.")
    region = labels[box] == value
    new = tool(region, spacing)
    return Edit(value, box, new & (labels[box] == 0), region & ~new)


def without_piece(labels: Array, value: int, point: Array) -> Edit:
    """The deletion of that connected piece of the structure `value` which holds the voxel `point`."""
    box = bounding_box(labels == value) if value else None
    if box is None:
        raise CausaugError("There is no mask under the pointer, so nothing has changed.")
    pieces = cc3d.connected_components(np.ascontiguousarray(labels[box] == value))
    lost = pieces == pieces[*(point - [span.start for span in box])]
    return Edit(value, box, np.zeros_like(lost), lost)
