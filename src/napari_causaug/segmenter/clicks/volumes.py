"""Scans with their masks as the click model learns from them, and random windows of those."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cc3d
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.hashing import digest
from napari_causaug.imaging.coverage import coverage
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.regions import enclosing
from napari_causaug.imaging.resize import resize
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.click_window import Stack, clipped_cube, grid_of
from napari_causaug.segmenter.fields import smooth_field, unit_range
from napari_causaug.training.randomness import StepRandom, Uniform

MAX_VOXELS = 16e6
_MIN_VOXELS = 20
_MIN_PIECE_SHARE = 0.1
"""Of its structure's largest piece."""
_SURROUNDINGS = 1.5
"""Kept on each side of the masks, in their own length."""
_POINTS = 128
_SIZE_POWER = 0.2
_FITTED_SHARE = 0.65
"""Of the windows. The others are too wide or too narrow, as while the scale is being searched."""
_FITTED, _SEARCHING = (1.2, 2.0), (0.35, 9.0)
_THICKENED_SHARE, _THICK_SLICES = 0.3, (7, 30)
_SHORT_SHARE, _SHORT = 0.12, (0.3, 1.0)
"""Of the windows, as of a scan with few slices; and their depth, in that of the structure."""
_NEAR_CUBIC = 2.1
_WARP = Uniform(0, 0.05)


@dataclass(frozen=True)
class Piece:
    """One connected part of a structure: what a click asks for."""

    number: int
    size: int
    start: Array
    stop: Array
    points: Array
    """A few of its voxels."""


@dataclass(frozen=True, eq=False)
class Volume:
    """Its first axis is that of the slices."""

    image: Tensor = field(repr=False)
    numbers: Tensor = field(repr=False)
    """Each voxel's piece."""
    spacing: Array
    pieces: Sequence[Piece] = field(repr=False)

    @classmethod
    def of(cls, scan: Scan, mask: Mask, max_voxels: float = MAX_VOXELS) -> "Volume | None":
        """The surroundings of the structures that are drawn whole, on a coarser grid if need be. None without any."""
        values = [each.value for each in mask.drawn_only().structures]
        if partly := coverage(mask, values, by_shape=False):
            values = [value for value, slices in zip(values, partly.annotated, strict=True) if slices.all()]
        stack = Stack.of(scan)
        labels = stack.arrange(scan.geometry.upright(mask.labels))
        boxes = Mask(labels, mask.geometry, ()).boxes()
        if not (box := enclosing(boxes.get(value) for value in values)):
            return None
        reach = _SURROUNDINGS * max(
            (span.stop - span.start) * step for span, step in zip(box, stack.spacing, strict=True)
        )
        margins = np.ceil(reach / stack.spacing).astype(int)
        box = tuple(slice(max(span.start - more, 0), span.stop + more) for span, more in zip(box, margins, strict=True))
        labels, spacing = labels[box], stack.spacing
        extent = labels.shape * spacing
        while np.prod(np.round(extent / spacing)) > max_voxels:
            spacing = np.where(np.array(labels.shape) > 1, np.maximum(spacing, spacing[1:].min() * 1.1), spacing)
        shape = np.maximum(np.round(extent / spacing), 1).astype(int)
        image = stack.brightness(resize(stack.voxels[box], shape.tolist()))
        nearest = (
            ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(labels.shape, shape, strict=True)
        )
        labels = labels[np.ix_(*nearest)]
        numbers, pieces = _pieces(labels * np.isin(labels, values))
        if not pieces:
            return None
        return cls(unit_range(torch.from_numpy(image)[None])[0].half(), numbers, extent / shape, pieces)

    @property
    def key(self) -> str:
        """Changes with its voxels."""
        return digest(
            *(hashlib.sha256(each.contiguous().numpy().data).hexdigest() for each in (self.image, self.numbers))
        )

    def to(self, device: torch.device) -> "Volume":
        """With its voxels there."""
        return Volume(self.image.to(device), self.numbers.to(device), self.spacing, self.pieces)


def _pieces(labels: Array) -> tuple[Tensor, list[Piece]]:
    numbers = cc3d.connected_components(np.ascontiguousarray(labels))
    found, own = cc3d.statistics(numbers), dict[int, list[Piece]]()
    for number, (size, box) in enumerate(zip(found["voxel_counts"], found["bounding_boxes"], strict=True)):
        if number and size >= _MIN_VOXELS:
            start, stop = np.array([(span.start, span.stop) for span in box]).T
            points = np.argwhere(numbers[box] == number)[:: max(1, size // _POINTS)] + start
            own.setdefault(labels[*points[0]], []).append(Piece(number, int(size), start, stop, points))
    pieces = [
        piece for each in own.values() for piece in each if piece.size >= _MIN_PIECE_SHARE * max(it.size for it in each)
    ]
    return torch.from_numpy(numbers.clip(max=2**15 - 1).astype(np.int16)), pieces


@dataclass(frozen=True)
class Windows:
    """(sample, slice, row, column). Each slice repeats the scan's nearest, until `mixing` blends them."""

    image: Tensor
    target: Tensor
    numbers: Tensor
    mixing: Tensor
    """(sample, slice, slice): from one copy of each of the scan's slices to a linear interpolation between those."""
    same_slice: Tensor
    """The same shape: whether two slices are copies of one."""


@dataclass(frozen=True)
class _Place:
    volume: Volume
    piece: Piece
    axis: int
    slices: Array
    mixing: Array
    affine: Array
    """2 x 3, as for `affine_grid`."""


class WindowSampler:
    """Draws from groups of volumes, each with its share of the samples."""

    def __init__(self, groups: Sequence[tuple[Sequence[Volume], float]], slices: int) -> None:
        self.shape = grid_of(slices)
        self.targets, chances = list[tuple[Volume, Piece]](), []
        for volumes, share in groups:
            for volume in volumes:
                weights = np.array([each.size for each in volume.pieces]) ** _SIZE_POWER
                self.targets += [(volume, each) for each in volume.pieces]
                chances.append(weights / weights.sum() * share / len(volumes))
        self.cumulative = np.cumsum(np.concatenate(chances))

    def __call__(self, rng: StepRandom) -> Windows:
        """This rank's rows of one step's batch."""
        places = [
            self._place(np.random.default_rng(seed)) for seed in rng.shared.integers(2**62, size=rng.batch)[rng.rows]
        ]
        slices, mixing, affine = (
            torch.from_numpy(np.stack([getattr(each, name) for each in places])).to(rng.device, non_blocking=True)
            for name in ("slices", "mixing", "affine")
        )
        grids = functional.affine_grid(affine, [len(places), 1, *self.shape[1:]], align_corners=False)
        warp = smooth_field(rng, grids[..., 0], 6, 2) * _WARP(rng) * affine[..., :2].norm(dim=2)[..., None, None]
        parts = []
        for place, chosen, grid in zip(places, slices, grids + warp.permute(0, 2, 3, 1), strict=True):
            image, numbers = (
                each.movedim(place.axis, 0)[chosen][None].float() for each in (place.volume.image, place.volume.numbers)
            )
            both = torch.cat([image, numbers == place.piece.number], dim=1)
            both = functional.grid_sample(both, grid[None], "bilinear", "border", align_corners=False)
            parts.append((both, functional.grid_sample(numbers, grid[None], "nearest", "border", align_corners=False)))
        both, numbers = (torch.cat(each) for each in zip(*parts, strict=True))
        image, target = both.chunk(2, dim=1)
        return Windows(unit_range(image), target, numbers, mixing, (slices[:, None] == slices[..., None]).float())

    def _place(self, random: np.random.Generator) -> _Place:
        volume, piece = self.targets[np.searchsorted(self.cumulative, random.random() * self.cumulative[-1])]
        is_cubic = len(volume.image) > 1 and volume.spacing[0] < _NEAR_CUBIC * volume.spacing[1]
        axis = int(random.choice([0, 0, 1, 2])) if is_cubic else 0
        order = [axis, *(each for each in range(3) if each != axis)]
        shape, spacing = np.array(volume.image.shape)[order], volume.spacing[order]
        is_fitted = random.random() < _FITTED_SHARE
        length = ((piece.stop - piece.start) * volume.spacing)[np.array(volume.image.shape) > 1].max()
        side = length * math.exp(random.uniform(*np.log(_FITTED if is_fitted else _SEARCHING)))
        centre = ((piece.start + piece.stop - 1) / 2 if is_fitted else random.choice(piece.points))[order]
        centre = centre + random.uniform(-0.1, 0.1, 3) * side / spacing
        start, stop = clipped_cube(centre, side, shape, spacing)
        if random.random() < _SHORT_SHARE:
            half = random.uniform(*_SHORT) * (piece.stop - piece.start)[axis] / 2
            middle = np.clip(random.choice(piece.points)[axis], start[0], stop[0] - 1)
            start[0], stop[0] = max(start[0], round(middle - half)), min(stop[0], round(middle + half) + 1)

        along = start[0] - 0.5 + (np.arange(self.shape[0]) + 0.5) * (stop[0] - start[0]) / self.shape[0]
        step = 1
        if random.random() < _THICKENED_SHARE:
            depth = min(stop[0] - start[0], 2 * (piece.stop - piece.start)[axis])
            step = max(1, round(depth / random.uniform(*_THICK_SLICES)))
        slices = np.clip(np.round(along / step).astype(int) * step, 0, shape[0] - 1)
        distinct, first, copies = np.unique(slices, return_index=True, return_counts=True)
        mixing, counted = np.zeros((self.shape[0], self.shape[0]), np.float32), np.arange(len(distinct))
        mixing[:, first + copies // 2] = (1 - np.abs(np.interp(along, distinct, counted)[:, None] - counted)).clip(0)
        if random.random() < 0.5:
            slices, mixing = slices[::-1], mixing[::-1, ::-1]

        turn = random.uniform(-1, 1) * random.choice([0.2, math.pi / 4])
        rotation = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
        half = (
            ((stop - start) * spacing / 2)[:0:-1] * np.exp(random.uniform(-0.12, 0.12, 2)) * random.choice([-1, 1], 2)
        )
        matrix = (rotation * half)[:, :: random.choice([-1, 1])] / (shape * spacing / 2)[:0:-1, None]
        affine = np.column_stack([matrix, ((start + stop) / shape - 1)[:0:-1]]).astype(np.float32)
        return _Place(volume, piece, axis, slices, mixing, affine)
