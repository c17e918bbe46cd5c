"""Structures that could only be paired by their values: saying so, and refusing what is plainly mispaired."""

from collections import Counter

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.evaluation.metrics import pair_up
from napari_causaug.imaging.align import align
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.mask import Mask

_INSIDE_SHARE = 0.5
_COVERED_SHARE = 0.25
_REMEDY = 'name the values in a dataset.json beside the masks, such as {"labels": {"background": 0, "liver": 1}}'


class ValuePairs:
    """Pools the cases, since one poor prediction may lie on the wrong organ, but hardly all of them."""

    def __init__(self, *, merged: bool = False) -> None:
        self._merged = merged
        self._pairs: dict[int, str] = {}
        self._nameless_truth = False
        self._true, self._predicted, self._shared = Counter[int](), Counter[str](), Counter[tuple[int, str]]()

    def add(self, predicted: Mask, true: Mask, ignore: int | None) -> None:
        """Note how one case is paired, and which other named structures lie on its nameless ones."""
        pairs = {each: own for each, own in pair_up(predicted, true).items() if each.value != ignore}
        named = {each.value: each.name for each in predicted.structures if each.has_name}
        self._pairs |= {
            own[0]: each.name for each, (_, own) in pairs.items() if each.has_name and own and own[0] not in named
        }
        # One that its file names, as liver.nii.gz does, is paired by that name.
        guessed = {
            each: own
            for each, (name, own) in pairs.items()
            if not each.has_name and not (true.path and own and name == stem(true.path))
        }
        if not (named and guessed):
            return
        self._nameless_truth = True
        predicted = align(predicted, true.geometry)
        self._predicted.update(predicted.counts())
        boxes = true.boxes()
        for each, own in guessed.items():
            if self._merged and each.value == 255 and len(pairs) == 1:
                self._pairs[each.value] = "every structure"
                continue
            self._pairs[each.value] = named.get(own[0], "the same value") if own else "nothing"
            meant = {value for _, values in pairs.values() for value in values} if self._merged else set(own)
            box = boxes.get(each.value, (slice(0),))
            under = predicted.labels[box][true.region(each.value, box=box)]
            self._true[each.value] += under.size
            for value, count in zip(*np.unique(under, return_counts=True), strict=True):
                if value in named and value not in meant:
                    self._shared[each.value, named[value]] += int(count)

    def check(self, truth: str) -> list[str]:
        """The note on the pairs, if there were any. `truth` is what to call the true masks."""
        for (value, name), shared in self._shared.most_common():
            if shared > _INSIDE_SHARE * self._predicted[name] and shared > _COVERED_SHARE * self._true[value]:
                raise CausaugError(
                    f"{truth} has no names, and its value {value} would be scored as {self._pairs[value]} though it "
                    f"lies on the predicted {name}; {_REMEDY}."
                )
        listed = ", ".join(f"{value} as {name}" for value, name in sorted(self._pairs.items()))
        side = "true" if self._nameless_truth else "predicted"
        return [
            f"The {side} masks have no names, so they are paired by value ({listed}); to be sure, {_REMEDY}."
        ] * bool(listed)
