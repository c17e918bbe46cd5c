"""Looking into a prediction: where the model is unsure, and how it differs from a reference mask."""

from dataclasses import dataclass

import numpy as np

from napari_causaug.evaluation.metrics import Agreement, compare, pair_up, paired_regions
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask
from napari_causaug.inference.model import Model
from napari_causaug.inference.segment import Prediction

_UNSURE = 128
DIFFERENCES = {
    1: ("only predicted", "#ff4040"),
    2: ("only in the reference", "#30a0ff"),
    3: ("another structure", "#ffe030"),
}


@dataclass(frozen=True)
class Review:
    """A prediction, with its uncertainty on the model's own grid, which is far smaller than the scan's."""

    model: Model
    prediction: Prediction
    uncertainty: Array
    worst_slice: int

    @classmethod
    def of(cls, model: Model, prediction: Prediction) -> "Review":
        """Work out the uncertainty, and find the slice with the most uncertain pixels."""
        values = prediction.uncertainty()
        return cls(model, prediction, values, int((values > _UNSURE).sum(axis=(1, 2)).argmax()))


@dataclass(frozen=True)
class Difference:
    """A mask against a reference."""

    scores: list[Agreement]
    labels: Array
    """Upright, in the values of `DIFFERENCES`."""

    @classmethod
    def between(cls, mask: Mask, reference: Mask) -> "Difference":
        """Of two masks on one grid, whose structures are paired by name."""
        kinds = np.zeros(mask.labels.shape, np.uint8)
        for _, box, claimed, true in paired_regions(mask, reference, pair_up(mask, reference)):
            kinds[box][claimed & ~true] |= 1
            kinds[box][true & ~claimed] |= 2
        return cls(compare(mask, reference), mask.geometry.upright(kinds))
