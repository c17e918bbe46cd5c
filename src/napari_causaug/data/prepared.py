"""From a dataset to the slices that a stage learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from napari_causaug.data.case import Dataset
from napari_causaug.data.fingerprint import choose_slicing, fingerprint, gather_structures
from napari_causaug.data.slices import Slices, prepare, share_within_subjects
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.hashing import digest
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.naming import counterpart
from napari_causaug.imaging.slicing import Slicing
from napari_causaug.imaging.terms import Plane

FIELD = 160
"""Pixels across the anatomy with its surroundings. Every stage slices for it, so all share the same slices."""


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


def prepare_dataset(
    dataset: Dataset, cache: Path, progress: Progress, *, plane: Plane, slicing: Slicing | None = None, detail: int = 1
) -> PreparedDataset:
    """Slice the training and validation cases. Test cases are not opened.

    Without `slicing`, it is chosen from the training masks, for `plane`.
    """
    cases = [case for case in dataset.cases if case.is_ground_truth and case.split != "test"]
    fingerprints, flagged = [], {"empty": list[str](), "only a filled rectangle": list[str]()}
    for done, case in enumerate(cases):
        progress(0, f"Reading mask {done + 1} of {len(cases)}")
        if case.mask and case.split == "train":
            fingerprints.append(fingerprint(case, dataset.structures, dataset.ignore, cache))
            if fingerprints[-1].is_rectangle or not fingerprints[-1].structures:
                flagged["only a filled rectangle" if fingerprints[-1].structures else "empty"].append(case.name)
    notes = [f"Check these masks, which are {flaw}: {', '.join(names)}." for flaw, names in flagged.items() if names]
    if not any(each.structures for each in fingerprints):
        raise CausaugError("No training case has a drawn or approved mask; draw or approve at least one.")
    # A structure that no training mask shows cannot be learned, so the model does not claim it.
    drawn = {
        counterpart(each, dataset.structures, alone=len(mask.structures) == 1)
        for mask in fingerprints
        for each in mask.structures
    }
    listed = dataset.structures or gather_structures(fingerprints)
    slicing = replace(slicing or choose_slicing(fingerprints, plane, FIELD), detail=detail)
    structures = tuple(each for each in listed if each in drawn) or listed
    sliced = []
    for done, case in enumerate(cases):
        progress(0, f"Preparing scan {done + 1} of {len(cases)}")
        sliced.append(prepare(case, structures, dataset.ignore, slicing, cache))
    sliced = share_within_subjects(sliced)
    training, validation = ([each for each in sliced if each.case.split == split] for split in ("train", "validate"))
    if not any(each.present.any() for each in training):
        raise CausaugError(
            f"The drawn structures are too thin to show in the {slicing.plane} plane; train in the plane they were "
            "drawn in."
        )
    return PreparedDataset(structures, slicing, training, validation, notes)
