"""Learning from the training masks which clean-up is safe for each structure."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import cc3d
import numpy as np

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.resize import bounding_box
from napari_causaug.inference.card import Habit
from napari_causaug.project.slices import Slices

_SPECK_SHARE = 0.02
"""A piece this much smaller than the largest is a slip of the brush, not a second one."""
_SLICE_SPECK_SHARE = 0.1
_SPLIT_SLICES_SHARE = 0.03
_WANDERING = 0.13
"""The most that an organ's centre deviates between scans, as a share of the body's width. Lesions wander more."""


def _is_split(region: Array, speck_share: float, cut_ends: tuple[bool, bool] = (False, False)) -> bool:
    """Whether there is a second piece. Pieces that one end of the scan cuts may join beyond it."""
    lids = [np.full_like(region[:1], cut) for cut in cut_ends]
    pieces = cc3d.connected_components(np.concatenate([lids[0], region, lids[1]]))[1:-1]
    sizes = np.sort(np.bincount(pieces[region]))
    return len(sizes) > 2 and bool(sizes[-2] > speck_share * sizes[-1])


def learn_habits(cases: Sequence[Slices], structures: Sequence[Structure]) -> dict[str, Habit]:
    split, split_slices, split_pictures, places, volumes = (defaultdict[str, list[Any]](list) for _ in range(5))
    gaps: dict[str, dict[str, float]] = defaultdict(dict)
    for case in cases:
        layers = case.read()
        body = bounding_box(layers[:, 0].max(axis=0) > 25) or tuple(slice(0, side) for side in case.shape[1:])
        spans = {}
        for index, structure in enumerate(structures, 1):
            name, region = structure.name, layers[:, 1] == index
            box = bounding_box(region)
            if box is None:
                continue
            region = region[box]
            (split_slices if len(case) > 1 else split_pictures)[name] += [
                _is_split(plane, _SLICE_SPECK_SHARE) for plane in region if plane.any()
            ]
            places[name].append(
                np.array(
                    [
                        ((own.start + own.stop) / 2 - whole.start) / (whole.stop - whole.start)
                        for own, whole in zip(box[1:], body, strict=True)
                    ]
                )
            )
            if len(case) > 1 and case.is_whole:
                spans[name] = box[0]
                ends = (box[0].start == 0, box[0].stop == len(case))
                split[name].append(_is_split(region, _SPECK_SHARE, ends))
                if not any(ends):
                    volumes[name].append(float(region.sum() * case.spacing.prod() / 1000))
        for one, other in permutations(spans, 2):
            gap = max(spans[one].start - spans[other].stop, spans[other].start - spans[one].stop, 0) * case.spacing[0]
            gaps[one][other] = max(gaps[one].get(other, 0.0), round(float(gap), 1))

    def settled(name: str) -> bool:
        return len(places[name]) > 1 and bool(np.std(places[name], axis=0, ddof=1).max() < _WANDERING)

    single = {name for name in split if settled(name) and not any(split[name])}
    return {
        each.name: Habit(
            one_piece=each.name in single,
            one_piece_in_2d=settled(each.name)
            and bool(np.mean(split_pictures[each.name] or split_slices[each.name]) < _SPLIT_SLICES_SHARE),
            smallest_ml=round(float(np.min(volumes[each.name])), 3) if volumes[each.name] else None,
            largest_ml=round(float(np.max(volumes[each.name])), 3) if volumes[each.name] else None,
            neighbour_mm={other: gap for other, gap in gaps[each.name].items() if {each.name, other} <= single},
        )
        for each in structures
    }
