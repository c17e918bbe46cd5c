"""Scoring a segmenter on the source subjects that were set aside, and drawing its preview."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from napari_causaug.data.sample import IGNORED
from napari_causaug.data.slices import Slices
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.overlay import overlay, write_sheet
from napari_causaug.inference.network import Logits
from napari_causaug.inference.pipeline import infer, refine
from napari_causaug.plan.plan import Plan
from napari_causaug.segmenter.methods.base import Method

_PREVIEW_TILES = 3


def logits_of(method: Method) -> Logits:
    """The network in training, as the pipeline calls a trained one."""
    device = next(method.parameters()).device

    @torch.no_grad()
    def logits(slices: Array) -> Array:
        return method.predict(torch.from_numpy(slices).to(device)).float().cpu().numpy()

    return logits


def validate(
    logits: Logits, plans: Sequence[Plan], structures: Sequence[Structure], cases: Sequence[Slices], preview: Path
) -> list[dict[str, float]]:
    """For each plan, Dice from 0 to 100 by structure, as the mean over subjects, on the model's own grid.

    The plans may differ only in what follows the network, which runs once.
    """
    counts: dict[str, Array] = defaultdict(lambda: np.zeros((len(plans), 2, len(structures))))
    tiles: list[Array] = []
    for case in cases:
        sample = infer(case.read(), plans[0], logits)
        assert sample.classes is not None
        for number, plan in enumerate(plans):
            found = refine(sample, plan, structures).probabilities
            assert found is not None
            classes = found.ranking().classes
            counts[case.case.subject][number] += _overlaps(classes, sample.classes, case.known)
            if not number and len(tiles) < _PREVIEW_TILES:
                fullest = int(case.present.sum(axis=1).argmax())
                tiles.append(overlay(sample.images[fullest], classes[fullest], structures))
    write_sheet(preview, [tiles])
    return [
        {
            each.name: round(float(np.mean(100 * both[either > 0] / either[either > 0])), 2)
            for each, (both, either) in zip(structures, own, strict=True)
            if either.any()
        }
        for own in np.transpose(list(counts.values()), (1, 3, 2, 0))
    ]


def _overlaps(claimed: Array, truth: Array, known: Array) -> Array:
    """(2, structure): Dice's numerator and denominator, over the slices on which each structure is `known`."""
    total = np.zeros((2, known.shape[1]))
    for own, true, counted in zip(claimed, truth, known, strict=True):
        parts = (true[own == true], true.ravel(), own[true != IGNORED])
        both, first, second = (np.bincount(each, minlength=256)[1 : len(counted) + 1] for each in parts)
        total += counted * np.stack([2 * both, first + second])
    return total
