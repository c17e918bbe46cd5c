"""Cases, and finding them in a dataset folder."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.files import is_hidden
from napari_causaug.hashing import digest
from napari_causaug.imaging.dataset_json import dataset_json_in, read_dataset_json
from napari_causaug.imaging.io import format_of, stem
from napari_causaug.project.case import Case, Dataset, State

_LAYOUTS = (("images", "labels"), ("imagestr", "labelstr"), ("images", "masks"))
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_PAPER_LABEL_ENDING = "_labeltrainids"
_SUBJECTS_PER_VALIDATION_SUBJECT = 5
_MAX_VALIDATION_SUBJECTS = 10


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts case 9 before case 10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.casefold())]


def case_key(path: Path) -> str:
    """What a scan's name and its mask's name have in common."""
    return unicodedata.normalize("NFC", stem(path)).casefold().strip().removesuffix(_PAPER_LABEL_ENDING)


def by_case(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if (other := found.setdefault(case_key(path), path)) != path:
            raise CausaugError(f"{other} and {path.name} are the same case; remove or rename one.")
    return found


def entries(folder: Path) -> list[Path]:
    """The scans or masks in a folder: files of a known format, and folders."""
    return sorted(path for path in folder.iterdir() if not is_hidden(path) and (path.is_dir() or format_of(path)))


def _scans_and_masks(folder: Path) -> tuple[list[Path], list[Path]] | None:
    inside = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    for images, labels in _LAYOUTS:
        if images in inside and labels in inside:
            return entries(inside[images]), entries(inside[labels])
    files = [path for path in entries(folder) if path.is_file()]
    masks = [path for path in files if stem(path).lower().endswith(_PAPER_LABEL_ENDING)]
    return (sorted({*files} - {*masks}), masks) if masks else None


def is_dataset(folder: Path) -> bool:
    return folder.is_dir() and _scans_and_masks(folder) is not None


def read_dataset(folder: Path, *, unlabelled: bool = False, seed: int | None = None) -> Dataset:
    """Pair the scans and masks of a dataset by name, and set validation subjects aside.

    A scan without a mask is refused, unless `unlabelled` cases are wanted.
    """
    if not folder.is_dir():
        raise CausaugError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
    found = _scans_and_masks(folder)
    if found is None:
        raise CausaugError(f"{folder} is not a dataset: it needs images and labels folders, or imagesTr and labelsTr.")
    info = read_dataset_json(dataset_json_in(folder))
    if info.channels > 1:
        raise CausaugError(f"{folder} has {info.channels} channels per case; keep one, and say so in dataset.json.")
    masks, cases = by_case(found[1]), []
    for key, scan in by_case(found[0]).items():
        name = stem(scan) if key in masks else stem(scan).removesuffix("_0000")
        mask = masks.pop(key, None) or masks.pop(key.removesuffix("_0000"), None)
        if mask is None and not unlabelled:
            raise CausaugError(f"{scan} has no mask of the same name; add one, or move the scan out of the dataset.")
        state: State = "approved" if mask else "unlabelled"
        cases.append(Case(name, scan.absolute(), mask and mask.absolute(), name, info.modality, state=state))
    if not cases:
        raise CausaugError(f"{folder} holds no scans.")
    notes = tuple(f"{mask} has no scan of the same name, and is left out." for mask in masks.values())
    return Dataset(split_by_subject(_with_subjects(cases), seed), info.structures, info.ignore, notes)


def _with_subjects(cases: Sequence[Case]) -> list[Case]:
    """Slices saved as pictures share a subject up to their last `_`."""
    return [
        replace(case, subject=case.name.rpartition("_")[0] or case.name)
        if case.scan.suffix.lower() in _PICTURE_SUFFIXES
        else case
        for case in cases
    ]


def split_by_subject(cases: Sequence[Case], seed: int | None = None) -> tuple[Case, ...]:
    """A fifth of the labelled subjects validate, ten at most: the last by name, or those that `seed` draws.

    With under five, all train.
    """
    subjects = sorted({case.subject for case in cases if case.teaches}, key=natural_order)
    if seed is not None:
        subjects.sort(key=lambda subject: digest(seed, subject))
    count = min(len(subjects) // _SUBJECTS_PER_VALIDATION_SUBJECT, _MAX_VALIDATION_SUBJECTS)
    aside = set(subjects[len(subjects) - count :])
    ordered = sorted(cases, key=lambda case: natural_order(case.name))
    return tuple(replace(case, split="validate" if case.subject in aside else "train") for case in ordered)
