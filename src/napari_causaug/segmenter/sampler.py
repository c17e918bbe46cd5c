"""Picking slices at random and reading them from the cache."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.data.sample import Sample, context_slices
from napari_causaug.data.slices import Slices
from napari_causaug.data.style_set import StyleSet
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure, unsided
from napari_causaug.plan.plan import Plan
from napari_causaug.segmenter.augment import CANVAS_PER_WINDOW, Deformation
from napari_causaug.segmenter.batch import PIXEL_FIELDS, Batch
from napari_causaug.training.randomness import StepRandom

_AIMED_SHARE = 0.6
"""This share of the samples is aimed at a structure, so that small ones are seen often enough."""
_SHIFT_WINDOWS = 0.12
_LONE_SHARE = 0.15
_STACKED = ("images", "classes", "known")
_SLICES_FOR_FULL_WEIGHT = 16


def kinds_of(structures: Sequence[Structure], rows: Sequence[Sequence[str]] = ()) -> torch.Tensor:
    """The same number for structures of one tissue: a left and a right, or a row such as L1 to L5."""
    names = ["", *(re.sub(r"\d+", "#", unsided(each.name)) if each.has_name else each.name for each in structures)]
    kinds, index = [names.index(name) for name in names], {each.name: i for i, each in enumerate(structures, 1)}
    for row in rows:
        for name in row:
            kinds[index[name]] = kinds[index[row[0]]]
    return torch.tensor(kinds)


@dataclass(frozen=True)
class _Odds:
    """Each annotated slice's cumulative chance: among all, and among those that show each structure."""

    places: list[tuple[Slices, int]]
    aims: Array
    cumulative: dict[int | None, Array]

    @classmethod
    def of(cls, groups: Sequence[tuple[Mapping[Slices, float], float]]) -> "_Odds":
        """From groups of weighted cases, each with its share of the samples."""
        places, parts = list[tuple[Slices, int]](), []
        for cases, share in groups:
            annotated = {case: np.flatnonzero(case.known.any(axis=1)).tolist() for case in cases}
            own = [(case, index) for case in cases for index in annotated[case]]
            # A long scan counts no more than a short one, and a lone slice for less than a scan.
            part = np.array([cases[case] / max(len(annotated[case]), _SLICES_FOR_FULL_WEIGHT) for case, _ in own])
            places += own
            parts.append(part * share / (part.sum() or 1))
        weights, present = np.concatenate(parts), np.array([case.present[index] for case, index in places])
        aims = np.flatnonzero(present.any(axis=0))
        sums = {aim: np.cumsum(weights if aim is None else weights * present[:, aim]) for aim in (None, *aims.tolist())}
        return cls(places, aims, {aim: each / each[-1] for aim, each in sums.items()})

    def draw(self, aim: int | None, random: np.random.Generator) -> tuple[Slices, int]:
        """A slice that shows the structure `aim`, or any."""
        return self.places[int(np.searchsorted(self.cumulative[aim], random.random(), "right"))]


class SliceSampler:
    """Draws batches of patches, with every structure seen often enough."""

    def __init__(
        self,
        cases: Sequence[Slices],
        structures: Sequence[Structure],
        plan: Plan,
        styles: StyleSet | None = None,
        min_score: float = 0,
    ) -> None:
        self.styles, self.styled_views = styles, styles.styled_views(cases, min_score) if styles else {}
        self.window, self.context_mm = plan.network_input.window, plan.network_input.context_mm
        self.kinds, self.deform = (
            kinds_of(structures, [row.names for row in plan.rows]),
            Deformation(any_orientation=plan.network_input.any_orientation),
        )
        self.is_row = sum(len(row.names) for row in plan.rows) == len(structures)
        self.lesions = frozenset(index for index, each in enumerate(structures, 1) if plan.prior(each.name).lesion)
        self.cases = cases
        self.add({}, 0)

    def add(self, weighted: Mapping[Slices, float], share: float) -> None:
        """Let these cases make up `share` of the samples, in the place of any that were added before."""
        self._odds = _Odds.of([(dict.fromkeys(self.cases, 1.0), 1 - share), (weighted, share)])

    def read(self, rng: StepRandom) -> dict[str, Tensor]:
        """This rank's rows of one step's batch, as canvases on its device."""
        seeds, odds = rng.shared.integers(2**62, size=rng.batch)[rng.rows], self._odds
        patches = [self._pick(odds, np.random.default_rng(seed)) for seed in seeds]
        names = [name for name in (*PIXEL_FIELDS, "known") if getattr(patches[0], name) is not None]
        read = {name: torch.from_numpy(np.concatenate([getattr(each, name) for each in patches])) for name in names}
        return {name: each.to(rng.device, non_blocking=True) for name, each in (read | {"kinds": self.kinds}).items()}

    def __call__(self, rng: StepRandom) -> Batch:
        """This rank's rows of one step's batch, deformed."""
        read = self.read(rng)
        canvases = {name: each[:, None] for name, each in read.items() if name in PIXEL_FIELDS}
        known = functional.pad(read["known"], (1, 0), value=True)
        rng.depth = 1 + len(self.context_mm)
        moved: dict[str, Any] = self.deform(canvases, self.window, rng)
        return Batch(
            known=known, kinds=read["kinds"], lesions=self.lesions, is_row=self.is_row, depth=rng.depth, **moved
        )

    def _pick(self, odds: _Odds, random: np.random.Generator) -> Sample:
        """One slice, cut to a canvas around its patch."""
        aim = random.choice(odds.aims) if random.random() < _AIMED_SHARE else None
        case, index = odds.draw(aim, random)
        sample = case.read(index, 1)
        if aim is not None:
            # The fuller of two, or a structure's tips would outnumber its middle.
            rival = odds.draw(aim, random)
            other = rival[0].read(rival[1], 1)
            if np.count_nonzero(other.classes == aim + 1) > np.count_nonzero(sample.classes == aim + 1):
                (case, index), sample = rival, other
        shape = sample.images.shape[1:]
        if self.styles:
            sample = replace(sample, styled=np.zeros_like(sample.images))
            if choices := self.styled_views.get((case, index)):
                chosen = choices[random.integers(len(choices))]
                sample = replace(sample, styled=chosen.frame.paste(self.styles.image(chosen), shape)[None])
        sides = np.array(shape)
        centre = random.random(2) * sides
        if aim is not None:
            centre = np.array(np.unravel_index(random.choice(np.flatnonzero(sample.classes == aim + 1)), shape))
        slack = np.maximum(sides - self.window, 0) / 2
        centre = (
            np.clip(centre, sides / 2 - slack, sides / 2 + slack)
            + random.uniform(-1, 1, 2) * _SHIFT_WINDOWS * self.window
        )
        if self.context_mm:
            # Now and then without them, as a 2D image has none.
            step = case.spacing[0] if random.random() > _LONE_SHARE else np.inf
            around = context_slices(np.array([index]), len(case), step, self.context_mm)[0]
            stack = [sample, *(case.read(each, 1) for each in around[1:])]
            joined: dict[str, Any] = {
                name: np.concatenate([getattr(each, name) for each in stack]) for name in _STACKED
            }
            sample = replace(sample, **joined)
        side, fields = round(self.window * CANVAS_PER_WINDOW), {name: getattr(sample, name) for name in PIXEL_FIELDS}
        cut: dict[str, Any] = {name: _cut_out(each, centre, side) for name, each in fields.items() if each is not None}
        return replace(sample, **cut)


def _cut_out(slices: Array, centre: Array, side: int) -> Array:
    """A square around the (row, column) `centre`, with 0 where it overhangs."""
    canvas = np.zeros((len(slices), side, side), np.uint8)
    top, left = (centre - side / 2).round().astype(int)
    part = slices[:, max(top, 0) : top + side, max(left, 0) : left + side]
    canvas[:, max(-top, 0) :, max(-left, 0) :][:, : part.shape[1], : part.shape[2]] = part
    return canvas
