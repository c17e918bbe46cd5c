"""How far each predicted structure can be trusted, without a true mask.

A mask that is right stays the same when the scan is shown in another style and at another scale, and the network is
sure of it. A scan that is the wrong way round is one of which the network is surer once it is turned.
"""

from dataclasses import dataclass

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.probabilities import Probabilities
from napari_causaug.inference.card import Card
from napari_causaug.inference.network import Logits
from napari_causaug.inference.views import telling_slices, through
from napari_causaug.plan.plan import QualityControl, View

_TURNS = {
    "mirrored from left to right": View(mirrored=True),
    "upside down": View(upside_down=True),
    "turned upside down": View(mirrored=True, upside_down=True),
}


@dataclass(frozen=True)
class Estimate:
    """What a model expects of its own mask."""

    dice: dict[int, int]
    """From 0 to 100, for each class that it found."""
    turn: str = ""
    """How the scan seems to be the wrong way round, if it does."""


def estimate_quality(sample: Sample, classes: Array, card: Card, logits: Logits, *, upright: bool) -> Estimate:
    """Of the final `classes` of a refined sample. Only an `upright` scan can be the wrong way round."""
    plan, structures = card.plan, card.structures
    if (step := plan.quality) is None:
        return Estimate({})
    assert sample.unrefined is not None
    assert sample.probabilities is not None
    count = np.clip(round(step.probe_share * len(classes)), *step.probe_slices)
    chosen = telling_slices(sample.probabilities, int(count))
    look = sample.look.model_copy(update={"gamma": sample.look.gamma * step.probe_gamma})

    def probe(view: View) -> Probabilities:
        return through(view.model_copy(update={"zoom": step.probe_zoom}), look, sample, plan, logits, chosen)

    again, turn = probe(View()), ""
    if upright and not plan.network_input.any_orientation and sample.unrefined.sureness() < step.turn_doubt:
        turn = _better_turn(again, {name: probe(view) for name, view in _TURNS.items()}, step)
    agreements, share = _agreements(classes[chosen], again.ranking().classes), step.turned_share if turn else 1
    expected = _expected(sample, classes)
    for row in (row for row in plan.rows if row.step_pixels):
        # They were numbered together, so their numbers are right or wrong together.
        members = [index for index in expected if structures[index - 1].name in row.names]
        expected |= dict.fromkeys(members, sum(expected[index] for index in members) / max(len(members), 1))
    evidence = {
        index: np.dot(step.weights, (sample.probabilities.regions[index].sureness(), own, agreements.get(index, own)))
        for index, own in expected.items()
    }
    return Estimate({i: round(share * np.interp(each, step.evidence, step.dice)) for i, each in evidence.items()}, turn)


def _expected(sample: Sample, classes: Array) -> dict[int, float]:
    """The Dice of each class that was found with the network's own probabilities, before any post-processing."""
    assert sample.unrefined is not None
    assert sample.probabilities is not None
    found = {}
    for index, final in sample.probabilities.regions.items():
        if count := np.count_nonzero(classes[final.box] == index):
            found[index] = 0.0
            if own := sample.unrefined.regions.get(index):
                overlap = own.values[classes[own.box] == index].sum(dtype=np.int64)
                found[index] = float(2 * overlap / (255 * count + own.values.sum(dtype=np.int64)))
    return found


def _agreements(first: Array, second: Array) -> dict[int, float]:
    """The Dice between two answers, of each class that the first shows."""
    parts = (first[first == second], first.ravel(), second.ravel())
    both, own, other = (np.bincount(each, minlength=256) for each in parts)
    return {int(index): 2 * both[index] / (own[index] + other[index]) for index in np.flatnonzero(own)}


def _better_turn(unturned: Probabilities, turned: dict[str, Probabilities], step: QualityControl) -> str:
    """The name of the answer that clearly beats the `unturned` one, if any does."""
    name, best = max(turned.items(), key=lambda item: item[1].findings())
    # A lone organ has no side to tell by.
    sure = sum(each.sureness() > step.turn_sureness for each in best.regions.values())
    gain = step.turn_gain if best.shape[0] > 1 else step.picture_turn_gain
    return name if sure > 1 and best.findings() > gain * unturned.findings() else ""
