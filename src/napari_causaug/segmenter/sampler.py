"""Picking slices at random and reading them from the cache."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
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
        self.places = [(case, int(index)) for case in cases for index in np.flatnonzero(case.known.any(axis=1))]
        # A long scan counts no more than a short one, and a lone slice for less than a scan.
        counts = {case: int(case.known.any(axis=1).sum()) for case in cases}
        weights = np.array([1 / max(counts[case], _SLICES_FOR_FULL_WEIGHT) for case, _ in self.places])
        present = np.array([case.present[index] for case, index in self.places])
        self.aims = np.flatnonzero(present.any(axis=0))
        self.anywhere = np.cumsum(weights) / weights.sum()
        self.showing = {aim: np.cumsum(weights * present[:, aim]) / (weights @ present[:, aim]) for aim in self.aims}

    def __call__(self, rng: StepRandom) -> Batch:
        """This rank's rows of one step's batch, deformed."""
        seeds = rng.shared.integers(2**62, size=rng.batch)[rng.rows]
        patches = [self._pick(np.random.default_rng(seed)) for seed in seeds]

        def stacked(name: str) -> torch.Tensor:
            return torch.from_numpy(np.concatenate([getattr(each, name) for each in patches])).to(
                rng.device, non_blocking=True
            )

        canvases = {name: stacked(name)[:, None] for name in PIXEL_FIELDS if getattr(patches[0], name) is not None}
        known = functional.pad(stacked("known"), (1, 0), value=True)
        kinds = self.kinds.to(rng.device, non_blocking=True)
        rng.depth = 1 + len(self.context_mm)
        moved: dict[str, Any] = self.deform(canvases, self.window, rng)
        return Batch(known=known, kinds=kinds, lesions=self.lesions, is_row=self.is_row, depth=rng.depth, **moved)

    def _place(self, cumulative: Array, random: np.random.Generator) -> tuple[Slices, int]:
        return self.places[min(int(np.searchsorted(cumulative, random.random(), "right")), len(cumulative) - 1)]

    def _pick(self, random: np.random.Generator) -> Sample:
        """One slice, cut to a canvas around its patch."""
        aim = random.choice(self.aims) if random.random() < _AIMED_SHARE else None
        cumulative = self.anywhere if aim is None else self.showing[aim]
        case, index = self._place(cumulative, random)
        sample = case.read(index, 1)
        if aim is not None:
            # The fuller of two, or a structure's tips would outnumber its middle.
            rival = self._place(cumulative, random)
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
