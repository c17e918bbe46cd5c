"""From a dataset to the slices that a stage learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_causaug.data.anatomy import shapes_of
from napari_causaug.data.case import Dataset
from napari_causaug.data.fingerprint import fingerprint, gather_structures
from napari_causaug.data.planning import Anatomy
from napari_causaug.data.slices import Slices, prepare, share_within_subjects
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.hashing import digest
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.slicing import Slicing


@dataclass(frozen=True)
class PreparedDataset:
    """The training and the validation set, as slices."""

    structures: tuple[Structure, ...]
    slicing: Slicing
    training: Sequence[Slices]
    validation: Sequence[Slices]
    notes: Sequence[str]
    """The paper's quality control: masks that are empty, or only a rectangle."""

    @property
    def key(self) -> str:
        """Changes with the training slices."""
        return digest([each.key for each in self.training])


def read_anatomy(dataset: Dataset, cache: Path, progress: Progress, kind: str = "auto") -> Anatomy:
    """The fingerprint of the training masks. `kind` is as in `TrainSettings`."""
    cases = [case for case in dataset.cases if case.trains]
    fingerprints = []
    for done, case in enumerate(cases):
        progress(0, f"Reading mask {done + 1} of {len(cases)}")
        fingerprints.append(fingerprint(case, dataset.structures, dataset.ignore, cache))
    if not any(each.structures for each in fingerprints):
        raise CausaugError("No training case has a drawn or approved mask; draw or approve at least one.")
    # A structure that no training mask shows cannot be learned, so the model does not claim it.
    drawn = {each for mask in shapes_of(fingerprints, dataset.structures) for each in mask}
    listed = dataset.structures or gather_structures(fingerprints)
    structures = tuple(each for each in listed if each in drawn) or listed
    return Anatomy.of(fingerprints, [case.subject for case in cases], structures, kind)


def prepare_dataset(
    dataset: Dataset, anatomy: Anatomy, slicing: Slicing, cache: Path, progress: Progress
) -> PreparedDataset:
    """Slice the training and validation cases. Test cases are not opened."""
    cases, structures = (
        [case for case in dataset.cases if case.is_ground_truth and case.split != "test"],
        anatomy.structures,
    )
    sliced = []
    for done, case in enumerate(cases):
        progress(0, f"Preparing scan {done + 1} of {len(cases)}")
        sliced.append(prepare(case, structures, dataset.ignore, slicing, cache))
    lesions = np.array([each in anatomy.lesions for each in structures])
    sliced = [_with_absent(each, lesions) for each in sliced]
    empty = [each.case.name for each in sliced if each.case.split == "train" and not each.known.any()]
    sliced = share_within_subjects(sliced)
    training, validation = ([each for each in sliced if each.case.split == split] for split in ("train", "validate"))
    if not any(each.present.any() for each in training):
        raise CausaugError(
            f"The drawn structures are too thin to show in the {slicing.plane} plane; train in the plane they were "
            "drawn in."
        )
    masks = list(zip(training, anatomy.fingerprints, strict=True))
    flagged = {
        "empty": empty,
        "only a filled rectangle": [each.case.name for each, mask in masks if mask.is_rectangle],
    }
    notes = [f"Check these masks, which are {flaw}: {', '.join(names)}." for flaw, names in flagged.items() if names]
    return PreparedDataset(structures, slicing, training, validation, notes)


def _with_absent(case: Slices, lesions: Array) -> Slices:
    """A mask without a lesion is that of a healthy scan. An organ that it lacks was just not drawn."""
    absent = lesions & ~case.present.any(axis=0) & (not case.case.records_absence)
    return replace(case, known=case.known | absent) if absent.any() else case
