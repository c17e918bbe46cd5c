"""The cases of a dataset folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_causaug.data.case import Case, Dataset, State
from napari_causaug.data.layouts import Layout, is_prediction, may_hold_masks, parallel_folders, read_layout, subjects
from napari_causaug.data.pairing import FIRST_CHANNEL, is_picture
from napari_causaug.errors import CausaugError
from napari_causaug.hashing import digest
from napari_causaug.imaging.case_names import distinct_names, folded, natural_order
from napari_causaug.imaging.dataset_json import dataset_json_in, read_dataset_json
from napari_causaug.imaging.io import stem

_COLOUR_CHANNELS = (3, 4)
_SUBJECTS_PER_VALIDATION_SUBJECT = 5
_MAX_VALIDATION_SUBJECTS = 10


def is_dataset(folder: Path) -> bool:
    """Whether a folder has a folder of scans and one of masks, or else several scans that each have a mask."""
    if not folder.is_dir() or parallel_folders(folder):
        return folder.is_dir()
    return may_hold_masks(folder) and sum(len(own) == 1 for own in read_layout(folder).pairing.masks.values()) > 1


def read_dataset(folder: Path, *, unlabelled: bool = False, seed: int | None = None) -> Dataset:
    """Pair the scans and masks of a dataset by their paths, and set validation subjects aside.

    Unless `unlabelled` cases are wanted, a scan without a mask is refused in an images folder, and else left out.
    """
    if not folder.is_dir():
        raise CausaugError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
    layout = read_layout(folder)
    if not (layout.parallel or layout.pairing.masks):
        raise CausaugError(
            f"{folder} is not a dataset: it needs images and labels folders, imagesTr and labelsTr, or beside each "
            "scan a mask with seg, mask or label in its name."
        )
    if not layout.scans:
        raise CausaugError(f"{folder} holds no scans.")
    info = read_dataset_json(dataset_json_in(folder))
    if info.channels > 1 and not _channels_are_colours(layout, info.channels):
        raise CausaugError(f"{folder} has {info.channels} channels per case; keep one, and say so in dataset.json.")
    names, cases, doubts = _names(layout), [], []
    for scan, name, subject in zip(layout.scans, names, subjects(layout.scans, names), strict=True):
        masks = [each.path for each in layout.pairing.masks.get(scan, ())]
        if len(masks) > 1:
            doubts.append(f"{masks[0]} and {masks[1].name} are masks of the same case; remove or rename one.")
        mask = masks[0].absolute() if len(masks) == 1 else None
        state: State = "unlabelled" if mask is None else "predicted" if is_prediction(mask) else "approved"
        cases.append(Case(name, scan.path.absolute(), mask, subject, info.modality, state=state))
    bare = [] if unlabelled else [case.scan for case in cases if not case.mask]
    if layout.parallel and doubts:
        raise CausaugError(doubts[0])
    if layout.parallel and bare:
        raise CausaugError(f"{bare[0]} has no mask of the same name; add one, or move the scan out of the dataset.")
    predicted = [case.mask for case in cases if case.mask and case.state == "predicted"]
    notes = (
        *_notes_on([each.path for each in layout.pairing.left], "has no scan that is clearly its own, and is left out"),
        *_notes_on(bare, "has no mask, and is left out"),
        *_notes_on(predicted, "is a prediction, and is left out of training until it is approved in a project"),
        *doubts,
        *layout.notes,
    )
    kept = [case for case in cases if case.mask or unlabelled]
    return Dataset(split_by_subject(kept, seed), info.structures, info.ignore, notes)


def _notes_on(paths: Sequence[Path], what: str, most: int = 5) -> list[str]:
    more = [f"So are {len(paths) - most} more files."] if len(paths) > most else []
    return [f"{path} {what}." for path in paths[:most]] + more


def _channels_are_colours(layout: Layout, channels: int) -> bool:
    """nnU-Net has an RGB picture declared as three channels, though it is one file."""
    paths = [each.path for each in layout.scans]
    return channels in _COLOUR_CHANNELS and all(is_picture(path) and not stem(path).endswith("_0001") for path in paths)


def _names(layout: Layout) -> list[str]:
    """Without nnU-Net's channel number, unless the mask has it too, or it numbers slices."""
    names = distinct_names([each.path for each in layout.scans])
    taken = set(map(folded, names))
    for index, (scan, name) in enumerate(zip(layout.scans, names, strict=True)):
        short, masks = name.removesuffix(FIRST_CHANNEL), layout.pairing.masks.get(scan)
        numbered = stem(masks[0].path).endswith(FIRST_CHANNEL) if masks else folded(f"{short}_0001") in taken
        if short and not numbered and folded(short) not in taken:
            names[index] = short
    return names


def split_by_subject(cases: Sequence[Case], seed: int | None = None) -> tuple[Case, ...]:
    """A fifth of the labelled subjects validate, ten at most: the last by name, or those that `seed` draws.

    With under five, all train.
    """
    subjects = sorted({case.subject for case in cases if case.is_ground_truth}, key=natural_order)
    if seed is not None:
        subjects.sort(key=lambda subject: digest(seed, subject))
    count = min(len(subjects) // _SUBJECTS_PER_VALIDATION_SUBJECT, _MAX_VALIDATION_SUBJECTS)
    aside = set(subjects[len(subjects) - count :])
    ordered = sorted(cases, key=lambda case: natural_order(case.name))
    return tuple(replace(case, split="validate" if case.subject in aside else "train") for case in ordered)


def fold_subjects(dataset: Dataset) -> set[str]:
    """Those that a cross-validation shares among its folds."""
    return {case.subject for case in dataset.cases if case.is_ground_truth and case.split != "test"}


def in_fold(dataset: Dataset, number: int, count: int) -> Dataset:
    """Every `count`-th labelled subject validates, from `number`, and the others train. Test subjects stay aside."""
    subjects = fold_subjects(dataset)
    aside = sorted(subjects, key=natural_order)[number::count]
    cases = (
        replace(case, split="validate" if case.subject in aside else "train") if case.subject in subjects else case
        for case in dataset.cases
    )
    return replace(dataset, cases=tuple(cases))
