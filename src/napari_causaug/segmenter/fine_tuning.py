"""Keeping what a model knows of the structures that the cases it is improved on do not annotate.

Leaving them out of the loss is not enough: nothing then holds their outputs in place while the rest of the network
moves. So the new model is held to what the parent finds of them in the training scans, and in the demo scan, which
stands in when those show another part of the body.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path

import numpy as np

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.prepared import PreparedDataset
from napari_causaug.data.sample import Sample
from napari_causaug.data.slices import Slices, cached, slicing_key
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.hashing import content_key, digest
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.labels import MAX_STRUCTURES
from napari_causaug.imaging.mask import Structure, name_key
from napari_causaug.imaging.naming import counterpart
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.inference.model import Model
from napari_causaug.inference.segment import predict
from napari_causaug.plan.plan import ShapePrior

_VERSION = 1
_MAX_CASES = 64
"""The parent segments no more, so that a large dataset does not spend its budget here."""


class Inheritance:
    """How the structures of a parent model go on in a new one, which has `own` and then those that are kept."""

    def __init__(self, parent: Model, own: Sequence[Structure], dataset: Dataset) -> None:
        self.parent = parent
        known = parent.card.structures
        self.origins = {each: match for each in own if (match := counterpart(each, known))}
        """For each structure of the new model that the parent has, the parent's."""
        self.kept: list[Structure] = []
        undrawn = [each for each in dataset.structures if each not in own]
        for old in known:
            if old not in self.origins.values():
                listed = counterpart(old, [each for each in undrawn if each.has_name and each not in self.kept])
                self.kept.append(listed or _beside(old, [*own, *undrawn, *self.kept], known, dataset.ignore))
                self.origins[self.kept[-1]] = old
        self._values = [self.origins[each].value for each in self.kept]
        self.structures = (*own, *self.kept)
        if len(self.structures) > MAX_STRUCTURES:
            raise CausaugError(f"With those of {parent.path}, the model would have over {MAX_STRUCTURES} structures.")

    @property
    def notes(self) -> list[str]:
        """What to tell the user."""
        kept = ", ".join(each.name for each in self.kept)
        return [
            *([f"Keeping from {self.parent.path.stem} what these masks do not show: {kept}."] if kept else []),
            *(
                f"{new.name} takes the place of {old.name}; give it a name if it is something else."
                for new, old in self.origins.items()
                if old.has_name and not new.has_name
            ),
        ]

    @property
    def priors(self) -> dict[str, ShapePrior]:
        """The parent's, under the new names."""
        names, priors = {old.name: new.name for new, old in self.origins.items()}, self.parent.card.plan.shape_priors
        return {
            names[name]: prior.model_copy(
                update={
                    "neighbour_mm": {names[other]: gap for other, gap in prior.neighbour_mm.items() if other in names}
                }
            )
            for name, prior in priors.items()
            if name in names
        }

    def complete(self, prepared: PreparedDataset, cache: Path, progress: Progress) -> PreparedDataset:
        """`prepared` with the kept structures. They are not annotated, but where the parent finds them in training."""
        if not self.kept:
            return prepared
        training, key = list(map(self._widened, prepared.training)), content_key(self.parent.path)
        chosen = range(0, len(training), -(-len(training) // _MAX_CASES))
        for done, index in enumerate(chosen):
            progress(0, f"Finding the kept structures in scan {done + 1} of {len(chosen)}")
            case = training[index]
            name = digest(_VERSION, case.key, case.known.tobytes(), key, self._values)
            make = partial(self._with_found, case, prepared.slicing)
            training[index] = cached(case.case, name, case.content, cache, make)
        demo = Case("demo scan", SAMPLE_CT, subject="demo scan")
        name = digest(_VERSION, *slicing_key(prepared.slicing), len(self.structures), key, self._values)
        replay = cached(demo, name, name, cache, partial(self._replay, demo, prepared.slicing))
        training += [replay] * bool(replay.present.any())
        shown = np.any([case.present.any(axis=0) for case in training], axis=0)
        notes = list(prepared.notes)
        if unseen := [
            each.name for each, shows in zip(self.structures, shown, strict=True) if each in self.kept and not shows
        ]:
            notes.append(
                f"No scan here shows {', '.join(unseen)}, so the new model may forget that; add one that does."
            )
        validation = list(map(self._widened, prepared.validation))
        return replace(prepared, structures=self.structures, training=training, validation=validation, notes=notes)

    def _widened(self, case: Slices) -> Slices:
        columns = ((0, 0), (0, len(self.kept)))
        return replace(case, known=np.pad(case.known, columns), present=np.pad(case.present, columns))

    def _with_found(self, case: Slices, slicing: Slicing) -> Sample:
        scan = case.case.read()
        grids = (SliceGrid.of(scan, slicing, slabs=slabs) for slabs in (True, False))
        return self._add_found(scan, next(grid for grid in grids if grid.shape == case.shape), case.read())

    def _replay(self, case: Case, slicing: Slicing) -> Sample:
        scan = case.read()
        grid = SliceGrid.of(scan, slicing)
        classes, known = np.zeros(grid.shape, np.uint8), np.zeros((grid.shape[0], len(self.structures)), bool)
        return self._add_found(scan, grid, replace(Sample.of(scan, grid), classes=classes, known=known))

    def _add_found(self, scan: Scan, grid: SliceGrid, sample: Sample) -> Sample:
        first = len(self.structures) - len(self.kept)
        found = grid.classes(predict(scan, self.parent).mask.labels, self._values)
        assert sample.classes is not None
        classes = np.where((sample.classes == 0) & (found > 0), found + first, sample.classes)
        known = np.array(sample.known)
        # Finding nothing may be the parent's failure, so it is not taught as absence.
        known[:, first:] = np.isin(np.arange(first, len(self.structures)) + 1, np.unique(classes))
        return replace(sample, classes=classes, known=known)


def _beside(old: Structure, others: Sequence[Structure], known: Sequence[Structure], ignore: int | None) -> Structure:
    """`old` with a value and a name that none of `others` has, and its own where they are free."""
    taken = {ignore, *(each.value for each in others)}
    spare = (value for value in count(1) if value not in {each.value for each in known})
    value = next(value for value in chain([old.value], spare) if value not in taken)
    names = chain([old.name if old.has_name else f"label {value}"], (f"{old.name} {number}" for number in count(2)))
    used = {name_key(each.name) for each in others}
    return replace(old, value=value, name=next(name for name in names if name_key(name) not in used))
