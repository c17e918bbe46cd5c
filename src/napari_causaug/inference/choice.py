"""Which model segments a scan."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError, NoModelFits, Progress, part_of, silent
from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.imaging.mask import Mask, Structure, name_key, unsided
from napari_causaug.imaging.naming import relabel
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.model import Model, ready_models
from napari_causaug.inference.segment import Prediction, predict
from napari_causaug.plan.plan import Plan

_TRIED = {
    "CT": ("abdomen", "lungs", "spine"),
    "MRI": ("abdomen", "heart", "spine"),
    "X-ray": ("lungs",),
    "other": ("abdomen", "heart", "lungs", "spine"),
}
"""By modality: the ready models that may fit, the likeliest first."""
_TRIED_ON_PICTURES = ("lungs", "heart-ultrasound", "abdomen", "heart", "spine")
"""For a 2D image of no known modality."""
_LAST_RESORT = "spine"
"""Every abdomen shows a spine too."""
_LONE_QUALITY = 88
"""A model fits if it finds one structure as well as this."""
_MEAN_QUALITY = 65
"""Or if it finds two well, and all that it finds is this good on the whole."""
_CLEAR_FIT = 70
"""No further model is tried after one that scores this, or that finds all its structures well."""


def _as_predicted(mask: Mask) -> dict[str, tuple[int, int]]:
    """The quality and voxels of each structure that was found. A fresh mask need not be counted again."""
    authors = {each.name: mask.provenance.authors[each.value] for each in mask.structures}
    return {name: (own.quality, own.voxels) for name, own in authors.items() if own.quality is not None and own.voxels}


def fit(mask: Mask, plan: Plan) -> float:
    """From 0 to 100: the mean quality over all of the model's structures, or 0 if the scan is not of its anatomy.

    A structure counts only as far as it is in view, so that the bases of the lungs do not make an abdomen a chest.
    """
    found = _as_predicted(mask)
    quality = [own for own, _ in found.values()]
    good = [each for each in quality if each >= LOW_QUALITY]
    is_plausible = len(good) > 1 and np.mean(quality) >= _MEAN_QUALITY
    if not is_plausible and max(good, default=0) < _LONE_QUALITY:
        return 0
    size, unit = mask.geometry.voxel_size
    smallest = {name: prior.smallest_ml for name, prior in plan.shape_priors.items() if unit == "mL"}
    sizes = {name: voxels * size for name, (_, voxels) in found.items()}
    in_view = [min(own / (smallest.get(name) or own), 1) for name, own in sizes.items()]
    return float(np.dot(quality, in_view)) / len(mask.structures)


class Models:
    """The model that the user named, or else the ready one that fits each scan. Each loads once."""

    def __init__(self, name: Model | str | Path | None = None, structures: Sequence[str] = ()) -> None:
        """With `structures`, masks hold only those, and only the models that know them all are tried."""
        self.structures = structures
        self.named: Model | None = name if name is None or isinstance(name, Model) else Model.load(name)
        if structures and not self.candidates:
            known = ", ".join({each.name: None for model in self._loaded() for each in model.card.structures})
            owner = self.named.path.stem if self.named else "one ready model"
            raise CausaugError(f"Not all of {', '.join(structures)} are structures of {owner}; there are {known}.")

    def _loaded(self) -> Iterable[Model]:
        return (self.named,) if self.named else map(Model.load, ready_models())

    def _wanted(self, model: Model) -> list[list[Structure]]:
        """For each name, the structure of that name, or both of a pair."""
        own = model.card.structures
        return [
            [each for each in own if name_key(name) in (name_key(each.name), unsided(each.name))]
            for name in self.structures
        ]

    @cached_property
    def candidates(self) -> tuple[Model, ...]:
        """Every model that `predict` might use."""
        return tuple(model for model in self._loaded() if all(self._wanted(model)))

    def _tried_on(self, scan: Scan) -> list[Model]:
        loaded = {each.path.stem: each for each in self.candidates}
        is_picture = scan.modality == "other" and scan.geometry.is_flat
        return [
            loaded[name] for name in (_TRIED_ON_PICTURES if is_picture else _TRIED[scan.modality]) if name in loaded
        ]

    def predict(self, scan: Scan, progress: Progress = silent) -> Prediction:
        """Segment `scan`. The mask's `model` is the stem of the file of the candidate that made it."""
        found = predict(scan, self.named, progress) if self.named else self._best(scan, progress)
        if not self.structures:
            return found
        model = next(each for each in self.candidates if each.path.stem == found.mask.model)
        wanted = sorted({each for own in self._wanted(model) for each in own}, key=lambda each: each.value)
        return replace(found, mask=relabel(found.mask, {each.value: each for each in wanted}))

    def _best(self, scan: Scan, progress: Progress) -> Prediction:
        best, best_fit, turn = None, 0.0, ""
        for done, model in enumerate(self._tried_on(scan)):
            if best and model.path.stem == _LAST_RESORT:
                break
            if turn and not model.card.plan.network_input.any_orientation:
                continue  # It would take the wrong side for the left, and might not notice.
            found = predict(scan, model, part_of(progress, 1 - 0.3**done, 1 - 0.3 ** (done + 1)))
            turn = turn or found.turn
            if (own := fit(found.mask, model.card.plan)) > best_fit:
                best, best_fit = found, own
            good = sum(quality >= LOW_QUALITY for quality, _ in _as_predicted(found.mask).values())
            if own >= _CLEAR_FIT or good == len(model.card.structures):
                break
        if best:
            return best
        scanned = scan.path or "this scan"
        if turn:
            raise NoModelFits(f"No ready model fits {scanned}, which seems to be {turn}; check its orientation.")
        names = ", ".join(each.path.stem for each in self.candidates)
        raise NoModelFits(f"No ready model ({names}) fits {scanned}; train one, or name one to run it anyway.")
