"""Scoring a segmenter on the source subjects that were set aside, and drawing its preview."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from napari_causaug.data.sample import IGNORED
from napari_causaug.data.slices import Slices
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.overlay import overlay, write_sheet
from napari_causaug.inference.card import Card
from napari_causaug.inference.network import Logits
from napari_causaug.inference.pipeline import infer
from napari_causaug.segmenter.methods.base import Method

_PREVIEW_TILES = 3


def logits_of(method: Method) -> Logits:
    """The network in training, as the pipeline calls a trained one."""
    device = next(method.parameters()).device

    @torch.no_grad()
    def logits(slices: Array) -> Array:
        return method.predict(torch.from_numpy(slices).to(device)).float().cpu().numpy()

    return logits


def validate(logits: Logits, card: Card, cases: Sequence[Slices], preview: Path) -> dict[str, float]:
    """Dice from 0 to 100 by structure, as the mean over subjects, on the model's own grid."""
    counts: dict[str, dict[str, Array]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    tiles: list[Array] = []
    for case in cases:
        sample = infer(case.read(), card.plan, card.structures, logits)
        assert sample.probabilities is not None
        assert sample.classes is not None
        images, truth, classes = sample.images, sample.classes, sample.probabilities.ranking().classes
        for index, structure in enumerate(card.structures, 1):
            known = case.known[:, index - 1]
            true, claimed = truth[known] == index, (classes[known] == index) & (truth[known] != IGNORED)
            counts[structure.name][case.case.subject] += (2 * np.sum(true & claimed), true.sum() + claimed.sum())
        if len(tiles) < _PREVIEW_TILES:
            fullest = int(case.present.sum(axis=1).argmax())
            tiles.append(overlay(images[fullest], classes[fullest], card.structures))
    write_sheet(preview, [tiles])
    dice = {
        name: [100 * both / either for both, either in subjects.values() if either] for name, subjects in counts.items()
    }
    return {name: round(float(np.mean(scores)), 2) for name, scores in dice.items() if scores}
