"""How far an outline, or a frame of a SEG, reaches to either side of its plane. Heights are mm along the normal."""

import numpy as np

from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.resampling import ON_PLANE_STEPS

_THICKEST_MM = 10.0
_STEPS_IN_A_RUN = 3


def levels(heights: Array, tolerance: float) -> tuple[Array, Array]:
    """The distinct heights in rising order, and which of them each one is."""
    order = np.argsort(heights)
    which = np.empty(len(heights), int)
    which[order] = np.concatenate([[0], np.cumsum(np.diff(heights[order]) > tolerance)])
    return np.bincount(which, heights) / np.bincount(which), which


def axis_along(grid: Geometry, normal: Array, tolerance: float) -> int | None:
    """The axis of `grid` whose planes have this normal, to within `tolerance` mm across them."""
    rises = np.abs(normal @ grid.affine[:3, :3])
    axis = int((rises / grid.spacing).argmax())
    return axis if np.delete(rises * grid.shape, axis).sum() < tolerance else None


def between(slices: Array) -> Array:
    """The edges of slices that leave no gap."""
    gaps = np.diff(slices)
    middles = slices[:-1] + gaps / 2
    return np.stack([[slices[0] - gaps.min() / 2, *middles], [*middles, slices[-1] + gaps.min() / 2]], axis=1)


def among(heights: Array, slices: Array, tolerance: float) -> Array | None:
    """The edges of those of a series' `slices` that are at `heights`. None unless each height has one to itself."""
    slices = np.sort(slices)
    if len(slices) < 2 or np.diff(slices).min() <= 0:
        return None
    nearest = np.abs(heights[:, None] - slices).argmin(axis=1)
    fits = np.abs(heights - slices[nearest]).max() <= tolerance and np.diff(nearest).all()
    return between(slices)[nearest] if fits else None


def on_own_slices(heights: Array, grid: Geometry, normal: Array, *, loosely: bool) -> Array | None:
    """Like `among`, for the slices along the first axis of `grid`, which may be only some of those drawn on."""
    start, step = (normal @ grid.affine[:3, [3, 0]]).tolist()
    planes = (heights - start) / step
    beyond = planes.round()[(planes < -0.5) | (planes > grid.shape[0] - 0.5)]
    slices = np.unique([-1, *(grid.acquired_planes or range(grid.shape[0])), grid.shape[0], *beyond])
    return among(heights, start + step * slices, abs(step) * (0.501 if loosely else ON_PLANE_STEPS))


def guessed(heights: Array, thickness: float, stated_step: float = 0) -> Array:
    """The edges where the series is not known. A wide gap is a break in the drawing, unless the slices thicken there.

    Args:
        heights: Distinct, and rising.
        thickness: What to take where the heights tell nothing.
        stated_step: The file's own word, if it has one.
    """
    gaps = np.diff(heights)
    alike = np.abs(gaps[:, None] / gaps - 1) < 0.1
    step = float(gaps.min()) if gaps.size else np.inf
    if stated_step and (not gaps.size or _are_multiples(gaps, stated_step)[gaps.argmin()]):
        step = stated_step
    elif not gaps.size or (alike[gaps.argmin()].sum() < 2 and step > max(2.5 * thickness, _THICKEST_MM)):
        step = thickness
    joins = (gaps < 1.5 * step) | (~_are_multiples(gaps, step) & (gaps < 3 * step))
    for start in range(len(gaps) - _STEPS_IN_A_RUN + 1) if joins.any() else ():
        run = slice(start, start + _STEPS_IN_A_RUN)
        joins[run] |= alike[start, run].all() and gaps[start] < 5.1 * step
    below, above = (np.insert(np.where(joins, gaps, 0), place, 0) for place in (0, len(gaps)))
    below, above = (np.where(one, one, np.where(other, other, step)) for one, other in ((below, above), (above, below)))
    low, high = heights - below / 2, heights + above / 2
    middles = heights[:-1] + gaps / 2
    low[1:], high[:-1] = np.maximum(low[1:], middles), np.minimum(high[:-1], middles)
    return np.stack([low, high], axis=1)


def _are_multiples(gaps: Array, step: float) -> Array:
    return np.asarray(np.abs(gaps / step - (gaps / step).round().clip(1)) < ON_PLANE_STEPS)
