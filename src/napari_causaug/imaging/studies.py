"""Which paths in a tree of DICOM files each stand for one scan.

This goes by folders and ids, and keeps a few words of each header, so that a cohort of any size fits in memory.
When one of these paths is read, `formats.dicom_series` sorts its slices by position.
"""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_causaug.errors import reading
from napari_causaug.grouping import group_by
from napari_causaug.imaging.formats.dicom_files import MIN_VOLUME_SLICES, DicomKind, kind_of, read_header


@dataclass(frozen=True)
class DicomFile:
    """What one file is, and what it is part of. `study` has the ids of the patient and of the study."""

    path: Path
    kind: DicomKind
    study: tuple[str, str]
    series: str
    frames: int


def describe(path: Path) -> DicomFile | None:
    """None if the file is not DICOM."""
    with warnings.catch_warnings(action="ignore", category=UserWarning), reading(path, "a DICOM file"):
        if (header := read_header(path)) is None:
            return None
        study = str(header.get("PatientID")), str(header.get("StudyInstanceUID"))
        series, frames = str(header.get("SeriesInstanceUID")), int(header.get("NumberOfFrames") or 1)
        return DicomFile(path, kind_of(header), study, series, frames)


def _volumes(files: Iterable[DicomFile]) -> set[str]:
    """The ids of the series that have a volume's worth of these slices."""
    series = group_by(files, lambda each: each.series)
    return {uid for uid, own in series.items() if sum(each.frames for each in own) >= MIN_VOLUME_SLICES}


def _by_folder(files: Sequence[DicomFile], notes: list[str]) -> Iterable[list[DicomFile]]:
    """The images of each folder, without the localisers and screenshots that come with slices."""
    sliced = {each.study for each in files if each.kind == "slice"}
    left = dict.fromkeys(
        each.path
        for each in files
        if (each.kind == "localiser" and sliced)
        or (each.kind == "picture" and each.frames == 1 and each.study in sliced)
    )
    if left:
        notes.append(f"Left out {len(left)} localisers or screenshots, such as {next(iter(left))}.")
    images = (each for each in files if each.kind not in ("mask", "other") and each.path not in left)
    return group_by(images, lambda each: each.path.parent).values()


def _by_file(files: Sequence[DicomFile]) -> list[list[DicomFile]]:
    """The scans among files of one folder. Any one file of a series opens all of it."""
    scans = [[each] for each in files if each.kind != "slice"]
    for study in group_by((each for each in files if each.kind == "slice"), lambda each: each.study).values():
        series = group_by(study, lambda each: each.path if each.frames > 1 else each.series).values()
        # Some anonymisers give every slice a series of its own.
        scans += [study] if len(study) >= MIN_VOLUME_SLICES and not _volumes(study) else series
    return scans


def loose_scans(files: Sequence[DicomFile], notes: list[str]) -> list[list[DicomFile]]:
    """The files of each scan, among files that were named one by one."""
    return [scan for own in _by_folder(files, notes) for scan in _by_file(own)]


def scans_under(
    root: Path, files: Sequence[DicomFile], notes: list[str], *, alone: bool, whole_studies: bool
) -> list[Path]:
    """For each scan, the highest folder that holds no other, or else one of its files.

    A lone study stays whole, for the user to pick from. Among several, each folder of a volume is a scan, unless
    `whole_studies`. `alone` says that `root` holds nothing but DICOM, so that it can stand for a lone study.
    """
    left, singles, folders = list[str](), list[Path](), list[list[DicomFile]]()
    for own in _by_folder(files, left):
        if all(each.kind == "slice" and each.study == own[0].study for each in own):
            folders.append(own)
        else:
            singles += [scan[0].path for scan in _by_file(own)]
    studies = group_by(folders, lambda own: own[0].study).values()
    lone = len(studies) + len(singles) == 1
    if lone and alone:
        return [root]  # The reader says what it leaves.
    notes += left
    # From here on, a folder is known by its first file.
    firsts, parts = [[own[0].path for own in study] for study in studies], list[list[Path]]()
    held = _scans_held(root, singles, firsts)
    for study, paths in zip(studies, firsts, strict=True):
        volumes = list(map(_volumes, study))
        apart = sum(map(bool, volumes)) > 1 and sum(map(len, volumes)) == len(set.union(*volumes))
        split = held[_around(paths)] > 1 or (apart and not (lone or whole_studies))
        parts += [[path] for path in paths] if split else [paths]
    held, scans = _scans_held(root, singles, parts), list(singles)
    for part in parts:
        folder = _around(part)
        while root not in (folder, folder.parent) and held[folder.parent] == 1:
            folder = folder.parent
        scans.append(part[0] if held[folder] > 1 else folder)
    return scans


def _scans_held(root: Path, singles: Sequence[Path], parts: Sequence[Sequence[Path]]) -> Counter[Path]:
    """For each folder down from `root`, how many scans have a file in it."""
    held = Counter[Path]()
    for paths in (*([path] for path in singles), *parts):
        held.update({folder for path in paths for folder in path.parents[: len(path.parts) - len(root.parts)]})
    return held


def _around(files: Sequence[Path]) -> Path:
    """The deepest folder that holds them all."""
    return next(folder for folder in files[0].parents if all(each.is_relative_to(folder) for each in files))
