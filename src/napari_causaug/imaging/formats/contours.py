"""Closed outlines in the patient, as slabs on a grid."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.grouping import group_by
from napari_causaug.imaging.formats import slabs
from napari_causaug.imaging.formats.mask_info import MaskInfo
from napari_causaug.imaging.formats.merging import StructureMerger
from napari_causaug.imaging.formats.stored import check_size
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.outlines import filled, joined_up
from napari_causaug.imaging.resampling import resampled, restacked

_FLAT_MM = 0.2
_FINE_PIXEL_MM = 1.5
_MAX_FINE_SIDE = 1024
_MAX_DIRECTIONS = 16


@dataclass(frozen=True, eq=False)
class Contour:
    """One closed outline, as (points, 3) in LPS mm."""

    structure: int
    """Its place in the list of structures."""
    points: Array
    cancels: bool = False
    """Whether it takes away wherever it overlaps another, and not only as a hole."""
    thickness: float = 0


@dataclass(frozen=True, eq=False)
class DrawnOn:
    """What a file tells of the series that it was drawn on."""

    is_this_scan: bool
    images: int
    positions: Array


def _area(contour: Contour) -> Array:
    """Twice the area, along the normal."""
    points = contour.points - contour.points[0]
    return np.asarray(np.cross(points[:-1], points[1:]).sum(axis=0))


def _by_direction(path: Path, contours: Sequence[Contour], grid: Geometry) -> Iterator[tuple[Array, list[Contour]]]:
    """Parallel contours and their normal, which is the grid's if it can be."""
    rest, normals = list(contours), np.linalg.inv(grid.affine)[:3, :3]
    for _ in range(_MAX_DIRECTIONS):
        if not rest:
            return
        widest = max(rest, key=lambda each: float(np.ptp(each.points, axis=0).sum()))
        if not (area := _area(widest)).any():
            rest = [each for each in rest if _area(each).any()]
            continue
        *candidates, own = (each / np.linalg.norm(each) for each in (*normals, area))
        flat = max(_FLAT_MM, 2 * np.ptp(widest.points @ own))
        normal = max(candidates, key=lambda each: abs(each @ own))
        normal = normal if np.ptp(widest.points @ normal) <= flat else own
        fits = [np.ptp(each.points @ normal) <= flat for each in rest]
        yield normal, [each for each, fit in zip(rest, fits, strict=True) if fit]
        rest = [each for each, fit in zip(rest, fits, strict=True) if not fit]
    if rest:
        raise CausaugError(f"{path} has outlines that lie in no stack of slices; export it on a scan's slices.")


def _by_stack(contours: Sequence[Contour], normal: Array, tolerance: float) -> list[list[Contour]]:
    """Structures that were drawn between each other's planes come from different series."""
    stacks: list[tuple[Array, list[Contour]]] = []
    for own in sorted(group_by(contours, lambda each: each.structure).values(), key=len, reverse=True):
        heights = np.array([each.points.mean(axis=0) @ normal for each in own])
        for planes, stack in stacks:
            apart = np.abs(heights[:, None] - planes).min(axis=1)
            if len(planes) < 2 or not ((apart > tolerance) & (apart < 0.75 * np.diff(planes).min())).any():
                stack += own
                break
        else:
            stacks.append((slabs.levels(heights, tolerance)[0], own))
    return [stack for _, stack in stacks]


def _grid_along(path: Path, contours: Sequence[Contour], normal: Array, edges: Array, pixel: float) -> Geometry:
    """A grid of their own, for contours at an angle to the scan."""
    across = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    across /= np.linalg.norm(across)
    axes = np.array([normal, across, np.cross(normal, across)])
    points = np.concatenate([each.points for each in contours]) @ axes.T
    steps = np.array([np.median(np.diff(edges)), pixel, pixel])
    low, high = points.min(axis=0), points.max(axis=0)
    low[0], high[0] = edges.min(), edges.max()
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes.T * steps, (low + steps / 2) @ axes
    shape = tuple(np.ceil((high - low) / steps).clip(1).astype(int).tolist())
    check_size(path, shape)
    return Geometry(shape, affine)


def _edges(heights: Array, normal: Array, grid: Geometry | None, drawn_on: DrawnOn) -> Array | None:
    """Those of the slices that were drawn on, if they are known. `grid` is the scan's, if it is parallel."""
    edges = None
    if grid and (drawn_on.is_this_scan or drawn_on.images == len(grid.acquired_planes or range(grid.shape[0]))):
        edges = slabs.on_own_slices(heights, grid, normal, loosely=drawn_on.is_this_scan)
    return slabs.among(heights, drawn_on.positions @ normal, _FLAT_MM) if edges is None else edges


def _stack_on(
    path: Path, parts: Sequence[MaskInfo], contours: Sequence[Contour], normal: Array, grid: Geometry, drawn_on: DrawnOn
) -> tuple[Mask, bool]:
    """One stack of contours on `grid`, and whether some lie beyond it."""
    heights, which = slabs.levels(np.array([each.points.mean(axis=0) @ normal for each in contours]), _tolerance(grid))
    axis = slabs.axis_along(grid, normal, 1e-6)
    turned = grid if not axis else grid.with_first(axis)
    edges = _edges(heights, normal, None if axis is None else turned, drawn_on)
    if edges is None:
        stated = min((each.thickness for each in contours if each.thickness > 0), default=0)
        edges = slabs.guessed(heights, stated or float(np.abs(normal @ grid.affine[:3, :3]).max()), stated)
    if axis is None:
        turned = _grid_along(path, contours, normal, edges, float(grid.spacing.min()))
    points = np.concatenate([each.points for each in contours])
    coarse = turned
    if axis is None or not (drawn_on.is_this_scan or _follow_pixels(points, turned)):
        turned = _finer(turned)
    planes = np.sort((edges - normal @ turned.affine[:3, 3]) / (normal @ turned.affine[:3, 0]))
    inside = (planes[:, 1] > -0.49) & (planes[:, 0] < turned.shape[0] - 0.51)
    places, to_index = np.cumsum(inside) - 1, np.linalg.inv(turned.affine)
    merger = StructureMerger(path, replace(turned, shape=(max(1, int(inside.sum())), *turned.shape[1:])))
    for part in parts:
        merger.declare(part)
    drawn = defaultdict(list)
    for each, level in zip(contours, which, strict=True):
        if inside[level]:
            drawn[each.structure, places[level]].append(each)
    for (number, place), own in drawn.items():
        polygons = [each.points @ to_index[1:3, :3].T + to_index[1:3, 3] for each in own]
        fill = filled if any(each.cancels for each in own) else joined_up
        merger.draw(number, fill(polygons, turned.shape[1:])[None], (place, 0, 0))
    mask = restacked(merger.merged(), planes[inside] if inside.any() else planes[:1], turned)
    if axis is not None:
        mask = mask if turned is coarse else resampled(mask, coarse)
        mask = mask.mapped(lambda labels: labels.swapaxes(0, axis), grid)
        return mask, not inside.all()
    index = (points - grid.affine[:3, 3]) @ np.linalg.inv(grid.affine[:3, :3]).T
    return resampled(mask, grid), bool(((index < -1) | (index > grid.shape)).any())


def _follow_pixels(points: Array, grid: Geometry) -> bool:
    """Whether the outlines were traced around this grid's own pixels, which they then give back exactly."""
    halves = 2 * (points - grid.affine[:3, 3]) @ np.linalg.inv(grid.affine[:3, :3])[1:].T
    return bool(np.abs(halves - halves.round()).max() < 0.05)


def _finer(grid: Geometry) -> Geometry:
    """With large pixels divided, since their centres alone would miss or swell a small structure."""
    parts = np.ceil(grid.spacing / _FINE_PIXEL_MM).clip(1, 4).astype(int)
    parts[0] = 1
    if (parts == 1).all() or max(grid.shape[1:] * parts[1:]) > _MAX_FINE_SIDE:
        return grid
    to_coarse = np.diag([*1 / parts, 1])
    to_coarse[:3, 3] = (1 / parts - 1) / 2
    return Geometry(tuple((parts * grid.shape).tolist()), grid.affine @ to_coarse)


def _tolerance(grid: Geometry) -> float:
    return min(_FLAT_MM, 0.4 * float(grid.spacing.min()))


def on_grid(
    path: Path, parts: Sequence[MaskInfo], contours: Sequence[Contour], grid: Geometry, drawn_on: DrawnOn
) -> Mask:
    """The structures `parts` on `grid`. Each contour stands for the whole thickness of the slice that it lies in."""
    if not grid.has_position:
        raise CausaugError(f"{path} holds outlines in the patient, but this scan has no position; use its own series.")
    stacks = [
        _stack_on(path, parts, stack, normal, grid, drawn_on)
        for normal, parallel in _by_direction(path, contours, grid)
        for stack in _by_stack(parallel, normal, _tolerance(grid))
    ]
    if len(stacks) == 1:
        mask = stacks[0][0]
    else:
        merger = StructureMerger(path, grid)
        for number in map(merger.declare, parts):
            for each, _ in stacks:
                merger.draw(number, each.region(each.structures[number].value))
        mask = merger.merged()
    if stacks and not mask.labels.any():
        raise CausaugError(f"{path} does not overlap its scan; check that they belong together.")
    cut = (f"{path.name} reaches beyond the scan, and was cut to it.",) * any(beyond for _, beyond in stacks)
    return replace(mask, notes=mask.notes + cut)
