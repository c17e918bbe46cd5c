"""Fitting a plan's post-processing to the source scans, so that it does no harm there."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.data.slices import Slices
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.probabilities import Probabilities
from napari_causaug.inference.rows import number_row
from napari_causaug.plan.plan import Plan, Row

_TOLERATED_LOSS = 0.8
"""In Dice on the source, for steps that gain several points on other modalities."""
_CASES = 5
_MIN_KEPT_SHARE = 0.9
"""Of a true mask's voxels, which renumbering must leave as they are."""


def _fullest(cases: Sequence[Slices], count: int) -> list[Slices]:
    return sorted(cases, key=lambda case: (not case.is_whole, -case.present.any(axis=0).sum()))[:count]


def _fit_row(row: Row, classes: list[int], samples: Sequence[Sample]) -> Row:
    steps = []
    for sample in samples:
        centres = [own.mean(axis=0) if len(own := np.argwhere(sample.classes == i)) else None for i in classes]
        steps += [
            float(np.linalg.norm((one - other) * sample.spacing) / sample.spacing[1])
            for one, other in pairwise(centres)
            if one is not None and other is not None
        ]
    if not steps or not np.median(steps):
        return row
    fitted, kept = row.model_copy(update={"step_pixels": round(float(np.median(steps)), 1)}), []
    for sample in samples:
        truth = sample.annotated
        renumbered = number_row(replace(sample, probabilities=Probabilities.certain(truth)), fitted, classes)
        kept.append((renumbered.ranking().classes == truth)[truth > 0].mean() if truth.any() else 1)
    return fitted if np.median(kept) >= _MIN_KEPT_SHARE else row


def with_row_steps(plan: Plan, structures: Sequence[Structure], cases: Sequence[Slices]) -> Plan:
    """A row is renumbered if it is all that the model segments, and if that leaves the true masks as they are."""
    if len(plan.rows) != 1 or len(plan.rows[0].names) != len(structures):
        return plan
    names, samples = [each.name for each in structures], [case.read() for case in _fullest(cases, _CASES)]
    row = _fit_row(plan.rows[0], [names.index(name) + 1 for name in plan.rows[0].names], samples)
    return plan.model_copy(update={"rows": (row,)})


def plainer_plans(plan: Plan) -> list[Plan]:
    """`plan`, and then without one more of the steps that are meant for other modalities."""
    plans = [plan]
    for step in ("refinement", "correction"):
        if getattr(plan, step):
            plans.append(plans[-1].model_copy(update={step: None}))
    return plans


def fullest_harmless(dice: Sequence[float]) -> int:
    """Which of the `plainer_plans` to keep, by the Dice of each on the validation scans."""
    return next(index for index, own in enumerate(dice) if own >= max(dice) - _TOLERATED_LOSS)
