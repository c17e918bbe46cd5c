"""The scans and masks in other tools' folders: parallel ones, one for each subject, BIDS, or all side by side."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_causaug.data.pairing import (
    FIRST_CHANNEL,
    DatasetEntry,
    Pairing,
    is_mask_folder,
    is_picture,
    pair,
    says_mask,
    without_modality,
    words,
)
from napari_causaug.errors import CausaugError
from napari_causaug.files import is_hidden
from napari_causaug.grouping import group_by
from napari_causaug.imaging.finding import FoundImage, find, is_companion
from napari_causaug.imaging.identity import Provenance
from napari_causaug.imaging.io import format_of, may_be_dicom, read_provenance, stem

_PARALLEL = (("images", "labels"), ("imagestr", "labelstr"), ("images", "masks"))
_SUBJECT = re.compile(r"sub-.+|(subject|patient|pat|case)[-_ ]?\d.*")
_GROUP = re.compile(r"(train(ing)?|test(ing)?|val(id|idation)?|fold|site|cent(er|re)|batch|part|dataset)[-_ ]?\d*")


@dataclass(frozen=True)
class Layout:
    """What a dataset's folder holds."""

    scans: list[DatasetEntry]
    pairing: Pairing
    notes: list[str]
    parallel: bool
    """Whether one folder has all scans and another all masks, so that a scan without a mask is an oversight."""


def parallel_folders(folder: Path) -> tuple[Path, Path] | None:
    """Its folder of scans and its folder of masks, if it has such."""
    inside = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    return next(((inside[one], inside[other]) for one, other in _PARALLEL if {one, other} <= inside.keys()), None)


def is_labels_folder(folder: Path) -> bool:
    """Whether a dataset keeps its true masks here."""
    own = folder.resolve()
    return is_mask_folder(own.name) and own.is_dir() and own in (parallel_folders(own.parent) or ())


def contents(folder: Path) -> list[Path]:
    """What in a folder may be a scan or a mask."""
    return sorted(path for path in folder.iterdir() if not (is_hidden(path) or (path.is_file() and is_companion(path))))


def provenance_of(path: Path) -> Provenance:
    """Empty for a broken file: reading it will say what is wrong."""
    with suppress(CausaugError):
        return read_provenance(path)
    return Provenance()


def is_prediction(mask: Path) -> bool:
    """Whether all its structures are predictions that nobody has approved."""
    made = provenance_of(mask)
    return bool(made.authors) and made.unapproved == made.authors.keys()


def _sorted_out(items: Iterable[FoundImage], root: Path) -> tuple[list[DatasetEntry], list[DatasetEntry], set[Path]]:
    """The scans, the masks, and those masks of which more than a word in their names says so."""
    scans, masks, sure = list[DatasetEntry](), list[DatasetEntry](), set[Path]()
    for item in items:
        entry = DatasetEntry(item.path, root)
        is_file = not may_be_dicom(item.path)
        if item.is_mask or (is_file and (entry.in_mask_folder or provenance_of(item.path).authors)):
            sure.add(item.path)
        (masks if item.path in sure or (is_file and says_mask(stem(item.path))) else scans).append(entry)
    return scans, masks, sure


def masks_among(items: Sequence[FoundImage], root: Path) -> set[Path]:
    """The masks that show as such without their voxels: by their header, their folder, or their scan's name."""
    scans, masks, sure = _sorted_out(items, root)
    return sure | ({each.path for each in masks} - {each.path for each in pair(scans, masks).left})


def read_layout(folder: Path) -> Layout:
    """Pair the scans and masks in `folder`, whichever way they are laid out."""
    if both := parallel_folders(folder):
        images, labels = (find(contents(each), whole_studies=True) for each in both)
        scans = [DatasetEntry(item.path, folder) for item in images.items if not item.is_mask]
        masks = [DatasetEntry(item.path, folder) for item in labels.items]
        return Layout(scans, pair(scans, masks), images.notes + labels.notes, parallel=True)
    found = find([folder])
    scans, masks, _ = _sorted_out(found.items, folder)
    return Layout(scans, pair(scans, masks), found.notes, parallel=False)


def may_hold_masks(folder: Path) -> bool:
    """A quick look at the names alone."""
    return any(
        any(map(is_mask_folder, folders)) or any(says_mask(name) and format_of(Path(name)) for name in files)
        for _, folders, files in os.walk(folder)
    )


def subjects(scans: Sequence[DatasetEntry], names: Sequence[str]) -> list[str]:
    """Whose each scan is, so that no subject is both trained and validated on."""
    nested = [each.folders[: -1 if each.path.is_dir() and len(each.folders) < 2 else None] for each in scans]
    shared = set.intersection(*map(set, nested)) if len(scans) > 1 else set()
    found = [
        _subject(scan, [part for part in folders if part not in shared or _SUBJECT.fullmatch(part)], name)
        for scan, folders, name in zip(scans, nested, names, strict=True)
    ]
    # nnU-Net's xray_001_0000.png and xray_002_0000.png are cases of a set, not slices of a subject.
    if len(set(found)) == 1 and all(stem(each.path).endswith(FIRST_CHANNEL) for each in scans):
        return list(names)
    return found


def _subject(scan: DatasetEntry, folders: Sequence[str], name: str) -> str:
    folders = [part for part in folders if not _GROUP.fullmatch(part)]
    own = stem(scan.path).removesuffix(FIRST_CHANNEL if not name.endswith(FIRST_CHANNEL) else "")
    telling = without_modality(words(own))
    if bids := re.match(r"sub-[^_]+", own):
        return bids[0]
    numbered = [part for part in folders if re.search(r"\d", "".join(without_modality(words(part))))]
    if marked := [*filter(_SUBJECT.fullmatch, folders), *numbered]:
        return marked[0]
    if folders and (scan.path.is_dir() or not re.search(r"\d", "".join(telling))):
        return "_".join(folders)
    if is_picture(scan.path):  # Slices saved as pictures share a subject up to their last `_`.
        return own.rpartition("_")[0] or own
    visit, _, last = own.rpartition("_")
    return visit if visit and words(last) and not without_modality(words(last)) else own


def true_masks_in(folder: Path) -> dict[tuple[str, ...], list[Path]]:
    """If it is a dataset's labels folder, its masks by the `words` of their names."""
    paths = [path for path in contents(folder) if path.is_dir() or format_of(path)] if is_labels_folder(folder) else []
    return group_by(paths, lambda path: words(stem(path)))
