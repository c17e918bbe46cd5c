"""Learning from the training masks which post-processing is safe for each structure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import cc3d
import numpy as np

from napari_causaug.data.slices import Slices
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.resize import bounding_box
from napari_causaug.plan.plan import ShapePrior

_SPECK_SHARE = 0.02
"""A piece this much smaller than the largest is a slip of the brush, not a second one."""
_SPECK_VOXELS = 20
_SLICE_SPECK_SHARE = 0.1
_SPLIT_SLICES_SHARE = 0.03
_WANDERING = 0.13
"""The most that an organ's centre deviates between scans, as a share of the body's width. Lesions wander more."""


def _two_largest(region: Array, cut_ends: tuple[bool, bool] = (False, False)) -> tuple[int, int]:
    """The voxels of the largest piece and of the next. Pieces that one end of the scan cuts may join beyond it."""
    lids = [np.full_like(region[:1], cut) for cut in cut_ends]
    pieces = cc3d.connected_components(np.concatenate([lids[0], region, lids[1]]))[1:-1]
    sizes = np.sort(np.bincount(pieces[region]))
    return int(sizes[-1]), int(sizes[-2])


def _is_split(sizes: Sequence[tuple[int, int]]) -> bool:
    """By each volume's `_two_largest`: one with a large second piece, or most with more than a slip of the brush."""
    habitual = sum(second >= _SPECK_VOXELS for _, second in sizes) > max(len(sizes) / 2, 1)
    return habitual or any(second > _SPECK_SHARE * first for first, second in sizes)


def learn_shape_priors(
    cases: Sequence[Slices], structures: Sequence[Structure], earlier: Mapping[str, ShapePrior] = {}
) -> dict[str, ShapePrior]:
    """The priors of `structures` in `cases`. Those of an `earlier` model count as more cases, and none is dropped."""
    split, split_slices, split_pictures, places, volumes = (defaultdict[str, list[Any]](list) for _ in range(5))
    gaps: dict[str, dict[str, float]] = defaultdict(dict)
    for case in cases:
        sample = case.read()
        classes = sample.annotated
        body = bounding_box(sample.images.max(axis=0) > 25) or tuple(slice(0, side) for side in case.shape[1:])
        spans = {}
        for index, structure in enumerate(structures, 1):
            name, region = structure.name, classes == index
            box = bounding_box(region)
            if box is None:
                continue
            region = region[box]
            (split_slices if len(case) > 1 else split_pictures)[name] += [
                second > _SLICE_SPECK_SHARE * first
                for first, second in (_two_largest(plane) for plane in region if plane.any())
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
                split[name].append(_two_largest(region, ends))
                if not any(ends):
                    volumes[name].append(float(region.sum() * case.spacing.prod() / 1000))
        for one, other in permutations(spans, 2):
            gap = max(spans[one].start - spans[other].stop, spans[other].start - spans[one].stop, 0) * case.spacing[0]
            gaps[one][other] = max(gaps[one].get(other, 0.0), round(float(gap), 1))

    def holds(name: str, trait: str, seen: Sequence[object], *, refuted: bool) -> bool:
        """It takes two cases to show that a structure has a place, and one to show that it can be split."""
        several, before = len(places[name]) > 1, earlier.get(name, ShapePrior())
        if refuted or before.lesion or (several and np.std(places[name], axis=0, ddof=1).max() >= _WANDERING):
            return False
        # A model that has seen one volume at most has no finding that would stand against these cases.
        return getattr(before, trait) or (several and bool(seen) and before.smallest_ml == before.largest_ml)

    priors = dict(earlier)
    for name in (each.name for each in structures):
        before, planes = earlier.get(name, ShapePrior()), split_pictures[name] or split_slices[name]
        sizes = [round(size, 3) for size in (*volumes[name], before.smallest_ml, before.largest_ml) if size is not None]
        priors[name] = ShapePrior(
            lesion=before.lesion,
            one_piece=holds(name, "one_piece", split[name], refuted=_is_split(split[name])),
            one_piece_in_2d=holds(
                name, "one_piece_in_2d", planes, refuted=bool(planes and np.mean(planes) >= _SPLIT_SLICES_SHARE)
            ),
            smallest_ml=min(sizes, default=None),
            largest_ml=max(sizes, default=None),
            neighbour_mm=before.neighbour_mm
            | {other: max(gap, before.neighbour_mm.get(other, 0)) for other, gap in gaps[name].items()},
        )
    single = {name for name, prior in priors.items() if prior.one_piece}
    return {
        name: prior.model_copy(
            update={
                "neighbour_mm": {other: gap for other, gap in prior.neighbour_mm.items() if {name, other} <= single}
            }
        )
        for name, prior in priors.items()
    }
