"""Which scans a tree of DICOM files holds, from their headers alone."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from napari_causaug.errors import reading

_MIN_VOLUME_SLICES = 3
_RADIOGRAPHS = ("CR", "DX", "MG", "RF", "XA", "RG")
T = TypeVar("T")


@dataclass(frozen=True)
class DicomFile:
    """What one file is part of. A `picture` has no position, and a `slice` may be a whole multi-frame volume."""

    path: Path
    kind: Literal["slice", "localiser", "radiograph", "picture", "mask", "other"]
    study: tuple[str, str]
    series: str
    frames: int


def describe(path: Path) -> DicomFile | None:
    """None if the file is not DICOM."""
    from napari_causaug.imaging.formats.dicom_series import read_header  # Slow to import.

    with warnings.catch_warnings(action="ignore", category=UserWarning), reading(path, "a DICOM file"):
        if (header := read_header(path)) is None:
            return None
        modality, stored_as = header.get("Modality"), header.file_meta.get("MediaStorageSOPClassUID")
        placed = header.get("ImagePositionPatient") or "PerFrameFunctionalGroupsSequence" in header
        kind: Literal["slice", "localiser", "radiograph", "picture", "mask", "other"]
        if modality in ("SEG", "RTSTRUCT"):
            kind = "mask"
        elif modality == "RTDOSE" or "PixelData" not in header:
            if modality != "RTDOSE" and (stored_as is None or "Image Storage" in stored_as.name):
                raise EOFError
            kind = "other"
        elif modality in _RADIOGRAPHS:
            kind = "radiograph"
        else:
            kind = "localiser" if "LOCALIZER" in (header.get("ImageType") or ()) else "slice" if placed else "picture"
        study = str(header.get("PatientID")), str(header.get("StudyInstanceUID"))
        return DicomFile(
            path, kind, study, str(header.get("SeriesInstanceUID")), int(header.get("NumberOfFrames") or 1)
        )


def grouped(things: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The things that share a key, in the order of their first."""
    groups = defaultdict(list)
    for each in things:
        groups[key(each)].append(each)
    return list(groups.values())


def _volumes(files: Iterable[DicomFile]) -> list[list[DicomFile]]:
    series = grouped((each for each in files if each.kind == "slice"), lambda each: each.series)
    return [own for own in series if sum(each.frames for each in own) >= _MIN_VOLUME_SLICES]


def _wanted(files: Sequence[DicomFile], notes: list[str]) -> list[DicomFile]:
    """Without the localisers and screenshots that come with slices."""
    sliced = {each.study for each in files if each.kind == "slice"}
    left = {
        each.path: each
        for each in files
        if (each.kind == "localiser" and sliced)
        or (each.kind == "picture" and each.frames == 1 and each.study in sliced)
    }
    if left:
        notes.append(f"Left out {len(left)} localisers or screenshots, such as {next(iter(left))}.")
    return [each for each in files if each.kind not in ("mask", "other") and each.path not in left]


def _by_file(files: Sequence[DicomFile]) -> list[list[DicomFile]]:
    """The scans among files of one folder. Any one file of a series opens all of it."""
    scans = [[each] for each in files if each.kind != "slice"]
    for study in grouped((each for each in files if each.kind == "slice"), lambda each: each.study):
        series = grouped(study, lambda each: each.path if each.frames > 1 else each.series)
        # Some anonymisers give every slice a series of its own.
        scans += [study] if len(study) >= _MIN_VOLUME_SLICES and not _volumes(study) else series
    return scans


def loose_scans(files: Sequence[DicomFile], notes: list[str]) -> list[list[DicomFile]]:
    """The files of each scan, among files that were named one by one."""
    return [scan for own in grouped(_wanted(files, notes), lambda each: each.path.parent) for scan in _by_file(own)]


def scans_under(
    root: Path, files: Sequence[DicomFile], notes: list[str], *, alone: bool, whole_studies: bool
) -> list[Path]:
    """For each scan, the highest folder that holds no other, or else one of its files.

    A lone study stays whole, for the user to pick from. Among several, each folder of a volume is a scan, unless
    `whole_studies`. `alone` says that `root` holds nothing but DICOM, so that it can stand for a lone study.
    """
    left: list[str] = []
    parts: list[list[DicomFile]] = []
    singles: list[DicomFile] = []
    folders: list[list[DicomFile]] = []
    for own in grouped(_wanted(files, left), lambda each: each.path.parent):
        if all(each.kind == "slice" and each.study == own[0].study for each in own):
            folders.append(own)
        else:
            singles += [scan[0] for scan in _by_file(own)]
    studies = grouped(folders, lambda own: own[0].study)
    lone = len(studies) + len(singles) == 1
    if lone and alone:
        return [root]  # The reader says what it leaves.
    notes += left
    held = _holders(root, [[each] for each in singles] + [[own[0] for own in study] for study in studies])
    for study in studies:
        volumes = [{series[0].series for series in _volumes(own)} for own in study]
        apart = sum(map(bool, volumes)) > 1 and sum(map(len, volumes)) == len(set.union(*volumes))
        firsts = [own[0] for own in study]
        if len(held[_around(firsts)]) > 1 or (apart and not (lone or whole_studies)):
            parts += [[first] for first in firsts]
        else:
            parts.append(firsts)
    held = _holders(root, [[each] for each in singles] + parts)
    scans = [each.path for each in singles]
    for part in parts:
        folder = _around(part)
        if len(held[folder]) > 1:
            scans.append(part[0].path)
            continue
        while root not in (folder, folder.parent) and len(held[folder.parent]) == 1:
            folder = folder.parent
        scans.append(folder)
    return scans


def _holders(root: Path, scans: Sequence[Sequence[DicomFile]]) -> dict[Path, set[int]]:
    """For each folder down from `root`, the numbers of the scans in it."""
    held = defaultdict(set)
    for number, files in enumerate(scans):
        for each in files:
            for folder in each.path.parents[: len(each.path.parts) - len(root.parts)]:
                held[folder].add(number)
    return held


def _around(files: Sequence[DicomFile]) -> Path:
    """The deepest folder that holds them all."""
    return next(folder for folder in files[0].path.parents if all(each.path.is_relative_to(folder) for each in files))
