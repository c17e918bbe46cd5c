"""Learning from scans without masks, by the model's own masks of them (Xie et al. 2020, "noisy student").

A teacher, which is the network with its weights averaged, segments them a few times in a run, with the whole pipeline.
What its quality estimate trusts is then trained on like any mask: restyled, and with InfoNCE between the views.
"""

import logging
from bisect import bisect
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from napari_causaug.data.case import Case
from napari_causaug.data.sample import IGNORED, Sample
from napari_causaug.data.slices import Slices, present_in
from napari_causaug.data.unlabelled import KnownSlices, LeftOut, distinct_scans, slice_key
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.hashing import digest
from napari_causaug.imaging.geometry import Array
from napari_causaug.inference.card import Card
from napari_causaug.inference.network import Logits
from napari_causaug.inference.oblique import best_turn, is_oblique_stack
from napari_causaug.inference.pipeline import infer, refine
from napari_causaug.inference.quality import estimate_quality
from napari_causaug.inference.segment import grid_for
from napari_causaug.inference.views import seconds_for
from napari_causaug.plan.plan import Plan
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter.methods.base import Method
from napari_causaug.segmenter.sampler import SliceSampler
from napari_causaug.segmenter.validation import logits_of

_log = logging.getLogger(__name__)

ROUNDS = (0.55, 0.75)
"""The shares of the budget at which the teacher segments."""
_BUDGET_SHARE = 0.12
"""At most this goes on reading and segmenting."""
_SECONDS_PER_STEP = 0.18
_VOXELS_READ_PER_SECOND = 5e7
_MIN_SCANS = 4
_MAX_PIXELS = 2.5e8
_AVERAGED_STEPS, _AVERAGE_EVERY = 100, 4
_SAMPLE_SHARE = 0.5
"""Of the samples, if there are many such scans. A few would be learned by heart, with their errors."""
_SCANS_FOR_HALF_OF_IT = 4
_MIN_QUALITY = 60
_MIN_MEAN_QUALITY = 65
_MIN_ORGANS = 2
"""If the model knows as many. A thigh can pass for a liver, but hardly for two organs."""
_QUALITY_POWER = 2
_MIN_PROBABILITY = 215
"""Of 255. Less sure voxels are left out, so that borders are learned from the true masks."""


@dataclass(frozen=True, eq=False)
class Unlabelled:
    """A scan without a mask, on the model's grid."""

    case: Case
    id: str
    sample: Sample
    is_oblique: bool


@dataclass(frozen=True, eq=False)
class ModelLabelled(Slices):
    """Held in memory, since the next round replaces it."""

    sample: Sample = field(repr=False)

    @classmethod
    def of(cls, case: Case, sample: Sample, classes: Array, known: Array) -> "ModelLabelled":
        """`known` has an entry for each structure, which holds on all slices."""
        own, present = Sample(sample.images, sample.spacing, classes=classes), present_in(classes, len(known))
        return cls(case, "", "", Path(), classes.shape, sample.spacing, np.tile(known, (len(classes), 1)), present, own)

    def read(self, start: int = 0, count: int | None = None) -> Sample:
        """As that of `Slices`."""
        part, sample = slice(start, start + (count or len(self))), self.sample
        assert sample.classes is not None
        return Sample(sample.images[part], self.spacing, classes=sample.classes[part], known=self.known[part])


def read_unlabelled(
    cases: Sequence[Case], labelled: Sequence[Slices], plan: Plan, settings: TrainSettings, progress: Progress
) -> tuple[list[Unlabelled], LeftOut]:
    """As many as the budget can segment. Their cost is reckoned and not timed, so that a resumed run takes the same."""
    if cases and any(row.step_pixels for row in plan.rows):
        # Their quality does not tell a wrong count, and the network would learn it by heart.
        _log.info("The scans without masks are not used: a row such as vertebrae is too often numbered one off.")
        return [], LeftOut()
    seconds = _BUDGET_SHARE * (settings.seconds or (settings.steps or 0) * _SECONDS_PER_STEP)
    taken, left_out, pixels = list[Unlabelled](), LeftOut(), 0
    with_masks = KnownSlices(each.read(len(each) // 2, 1).images[0] for each in (labelled if cases else ()))
    for case, scan in distinct_scans(cases, settings.seed, left_out, progress):
        try:
            sample = Sample.of(scan, grid_for(scan, plan))
        except CausaugError as error:
            left_out.causes.append(str(error))
            continue
        if sample.images[len(sample.images) // 2] in with_masks:
            left_out.add(case, "is a copy of a scan with a mask")
            continue
        taken.append(Unlabelled(case, scan.id, sample, is_oblique_stack(scan.geometry, plan)))
        seconds -= scan.voxels.size / _VOXELS_READ_PER_SECOND
        seconds -= len(ROUNDS) * seconds_for(sample.images.shape, sample.spacing, plan)
        pixels += sample.images.size
        if (seconds < 0 and len(taken) >= _MIN_SCANS) or pixels > _MAX_PIXELS:
            break
    if unread := len(cases) - len(taken) - len(left_out.causes):
        _log.info(
            f"This budget has time for {len(taken)} scans without masks, picked at random; {unread} are not read."
        )
    return taken, left_out


def _unbiased(plan: Plan) -> Plan:
    """Without its bias towards the foreground, by which every round would make the structures larger."""
    refinement = plan.refinement and plan.refinement.model_copy(update={"foreground_bias": 0})
    return plan.model_copy(update={"correction": None, "refinement": refinement})


def label(scan: Unlabelled, card: Card, logits: Logits) -> tuple[Slices, dict[str, int]] | str:
    """The scan with the masks that can be trusted, and the quality of each by name; or else why it has none."""
    plan, sample = _unbiased(card.plan), scan.sample
    sample = best_turn(sample, plan, logits).apply(sample) if scan.is_oblique else sample
    sample = refine(infer(sample, plan, logits), plan, card.structures)
    assert sample.probabilities is not None
    ranking = sample.probabilities.ranking()
    estimate = estimate_quality(sample, ranking.classes, card, logits, upright=not scan.is_oblique)
    if estimate.turn:
        return f"seems to be {estimate.turn}"
    trusted = [index for index, own in estimate.dice.items() if own >= _MIN_QUALITY]
    needed = np.clip(sum(not plan.prior(each.name).lesion for each in card.structures), 1, _MIN_ORGANS)
    if len(trusted) < needed or np.mean([*estimate.dice.values()]) < _MIN_MEAN_QUALITY:
        return "does not show these structures clearly enough"
    is_known = np.isin(np.arange(256), [0, *trusted])
    is_sure = is_known[ranking.classes] & (ranking.best >= _MIN_PROBABILITY)
    classes = np.where(is_sure, ranking.classes, np.uint8(IGNORED))
    slices = ModelLabelled.of(scan.case, sample, classes, is_known[1 : len(card.structures) + 1])
    return slices, {card.structures[index - 1].name: estimate.dice[index] for index in trusted}


class Teacher:
    """A `Companion` of the loop, which adds its masks to what `sampler` draws from."""

    def __init__(self, method: Method, card: Card, scans: Sequence[Unlabelled], sampler: SliceSampler) -> None:
        self.card, self.scans, self.sampler = card, scans, sampler
        self.average, self.frozen = deepcopy(method).eval(), deepcopy(method).eval()
        self._means, self._weights = (
            [each for each in module.state_dict().values() if each.is_floating_point()]
            for module in (self.average, method)
        )
        self.round, self.used, self.doubted = 0, 0, LeftOut()
        self.ceilings: dict[str, dict[str, int]] = {}
        """As `Card.quality_ceilings`."""
        self._is_labelled = True

    @property
    def key(self) -> str:
        """Changes with the scans."""
        return digest([slice_key(each.sample.images) for each in self.scans])

    def advance(self, step: int, share: float) -> None:
        """Average the weights, and freeze that average if a round is due."""
        if step % _AVERAGE_EVERY == 0:
            torch._foreach_lerp_(
                self._means, self._weights, _AVERAGE_EVERY / min(_AVERAGE_EVERY + step / 8, _AVERAGED_STEPS)
            )
        if (due := bisect(ROUNDS, share)) > self.round:
            self.frozen.load_state_dict(self.average.state_dict())
            self.round, self._is_labelled = due, False

    def catch_up(self, share: float, progress: Progress) -> None:
        """Segment the scans with the frozen weights."""
        if self._is_labelled:
            return
        weights, doubted, logits = dict[Slices, float](), LeftOut(), logits_of(self.frozen)
        for done, scan in enumerate(self.scans):
            progress(share, f"Segmenting scan {done + 1} of {len(self.scans)} without a mask")
            if isinstance(found := label(scan, self.card, logits), str):
                doubted.add(scan.case, found)
            else:
                first = self.ceilings[scan.id] = found[1] | self.ceilings.get(scan.id, {})
                weights[found[0]] = fmean(first[name] / 100 for name in found[1]) ** _QUALITY_POWER
        self.sampler.add(weights, _SAMPLE_SHARE * len(weights) / (len(weights) + _SCANS_FOR_HALF_OF_IT))
        self.used, self.doubted, self._is_labelled = len(weights), doubted, True

    def state_dict(self) -> dict[str, Any]:
        """The masks follow from the frozen weights, and are made again on resuming."""
        networks = {"average": self.average.state_dict(), "frozen": self.frozen.state_dict()}
        return networks | {"round": self.round, "ceilings": self.ceilings}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The inverse of `state_dict`."""
        self.average.load_state_dict(state["average"])
        self.frozen.load_state_dict(state["frozen"])
        self.round, self.ceilings, self._is_labelled = state["round"], state["ceilings"], not state["round"]
