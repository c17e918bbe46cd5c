"""Sorting DICOM files into scans, from their headers alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.errors import InvalidDicomError

from napari_causaug.errors import CausaugError, Progress, reading
from napari_causaug.imaging.formats.dicom_identity import of_images
from napari_causaug.imaging.formats.stored import MAX_FILES, check_size, starts_like_dicom
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import DicomIdentity

SAME_SLICE_MM = 0.01
_SAME_DIRECTION = 1e-3
_NOT_SCANS = {"RTDOSE", "RTSTRUCT", "RTPLAN", "SEG", "SR", "PR", "KO", "DOC", "REG"}
_TELLING_APART = ("EchoNumbers", "EchoTime", "ImageType", "TemporalPositionIdentifier", "AcquisitionNumber")
_MIN_VOLUME_SLICES = 3


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice: a single-frame file, or one frame of a multi-frame file."""

    path: Path
    header: pydicom.Dataset
    index: int
    position: Array | None
    """LPS mm of the first pixel; None for X-rays and secondary captures."""
    directions: Array | None
    """The LPS directions along a row and down a column."""
    spacing: tuple[float, float] | None
    """mm between rows, and between columns."""
    slope: float
    intercept: float


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices of one scan, each at its own position, in order along their normal."""

    frames: Sequence[Frame]
    part: str = ""

    @property
    def header(self) -> pydicom.Dataset:
        return self.frames[0].header

    @cached_property
    def identity(self) -> DicomIdentity:
        return of_images(list({frame.path: frame.header for frame in self.frames}.values()))

    @property
    def is_localiser(self) -> bool:
        return "LOCALIZER" in (self.header.get("ImageType") or ())

    def describe(self) -> str:
        header = self.header
        words = [header.get("Modality"), header.get("SeriesDescription"), self.part]
        size = f"{len(self.frames)} x {header.Rows} x {header.Columns}"
        return " ".join(str(word) for word in [*words, size] if word)


def read_header(path: Path) -> pydicom.Dataset | None:
    """The header, or None if the file is not DICOM. Pixels stay on disk until they are asked for."""
    with reading(path, "a DICOM file"):
        try:
            return pydicom.dcmread(path, defer_size=4096)
        except InvalidDicomError:
            with path.open("rb") as stream:
                if not starts_like_dicom(stream.read(2)):
                    if path.suffix.lower() == ".dcm":
                        raise
                    return None
            header = pydicom.dcmread(path, defer_size=4096, force=True)
            header.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
            return header


def frames_of(path: Path, header: pydicom.Dataset) -> Iterator[Frame]:
    shared = header.get("SharedFunctionalGroupsSequence") or []
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    count = int(header.get("NumberOfFrames") or 1)
    check_size(path, (header.Rows, header.Columns))
    if count > MAX_FILES:
        raise CausaugError(f"{path} claims {count:,} frames, over the limit of {MAX_FILES:,}; export it again.")
    for index in range(count):
        groups = [*per_frame[index : index + 1], *shared]

        def value(sequence: str, keyword: str, groups: Sequence[Any] = groups) -> Any:
            holders = [item for group in groups for item in group.get(sequence) or ()]
            return next((holder.get(keyword) for holder in [*holders, header] if keyword in holder), None)

        position = value("PlanePositionSequence", "ImagePositionPatient")
        directions = value("PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = value("PixelMeasuresSequence", "PixelSpacing") or header.get("ImagerPixelSpacing")
        placed = position and directions and (count == 1 or per_frame)
        yield Frame(
            path,
            header,
            index,
            np.array(position, float) if placed else None,
            np.array(directions, float).reshape(2, 3) if placed else None,
            (float(spacing[0]), float(spacing[1])) if spacing and min(spacing) > 0 else None,
            float(value("PixelValueTransformationSequence", "RescaleSlope") or 1),
            float(value("PixelValueTransformationSequence", "RescaleIntercept") or 0),
        )


def read_frames(files: Sequence[Path], progress: Progress) -> list[Frame]:
    """Every image frame in `files`. Copies of one image count once."""
    frames: dict[object, Frame] = {}
    for done, path in enumerate(files):
        progress(done / len(files), "Reading DICOM headers")
        header = read_header(path)
        if header is None or header.get("Modality") in _NOT_SCANS:
            continue
        with reading(path, "a DICOM image"):
            if "PixelData" not in header:
                kind = header.file_meta.get("MediaStorageSOPClassUID")
                if kind is None or "Image Storage" in kind.name:
                    raise EOFError
                continue
            for frame in frames_of(path, header):
                # Some anonymisers give every slice the same id, so the position counts too.
                place = None if frame.position is None else frame.position.tobytes()
                identity = (
                    header.get("SOPInstanceUID", path),
                    header.get("SeriesInstanceUID"),
                    header.get("InstanceNumber"),
                )
                frames.setdefault((*identity, frame.index, place), frame)
    return list(frames.values())


def heights(frames: Sequence[Frame]) -> Array:
    """Each frame's distance along the slice normal, in mm."""
    assert frames[0].directions is not None
    return np.asarray(np.array([frame.position for frame in frames]) @ np.cross(*frames[0].directions))


def _stacks(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Frames of one series, size and direction."""
    stacks: dict[object, list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        header = frame.header
        spacing = frame.spacing and (round(frame.spacing[0], 3), round(frame.spacing[1], 3))
        alike = stacks[header.get("SeriesInstanceUID"), header.Rows, header.Columns, spacing]
        for stack in alike if frame.directions is not None else ():
            directions = stack[0].directions
            if directions is not None and np.abs(directions - frame.directions).max() < _SAME_DIRECTION:
                stack.append(frame)
                break
        else:
            alike.append([frame])
    return [stack for alike in stacks.values() for stack in alike]


def _repeats(frames: Sequence[Frame]) -> bool:
    return bool((np.diff(np.sort(heights(frames))) < SAME_SLICE_MM).any())


def _split(stack: list[Frame]) -> list[Series]:
    """One series per echo or time point, wherever slices share a position."""
    if len(stack) == 1:
        return [Series(stack)]
    stack = [stack[index] for index in np.argsort(heights(stack), kind="stable")]
    if not _repeats(stack):
        return [Series(stack)]
    for keyword in _TELLING_APART:
        parts: dict[str, list[Frame]] = defaultdict(list)
        for frame in stack:
            parts[str(frame.header.get(keyword))].append(frame)
        if not any(_repeats(part) for part in parts.values()) and min(map(len, parts.values())) > 1:
            ordered = sorted(parts.items(), key=lambda item: (len(item[0]), item[0]))
            return [Series(part, f"{keyword} {label}") for label, part in ordered]
    place = np.concatenate([[0], np.cumsum(np.diff(heights(stack)) >= SAME_SLICE_MM)])
    passes: dict[int, list[Frame]] = defaultdict(list)
    for at in range(place[-1] + 1):
        same = [stack[index] for index in np.flatnonzero(place == at)]
        same.sort(key=lambda frame: (int(frame.header.get("InstanceNumber") or 0), frame.index))
        for number, frame in enumerate(same, 1):
            passes[number].append(frame)
    return [Series(part, f"pass {number}") for number, part in passes.items()]


def sort_into_series(frames: Iterable[Frame]) -> list[Series]:
    series = [part for stack in _stacks(frames) for part in _split(stack)]
    return sorted(series, key=lambda each: int(each.header.get("SeriesNumber") or 0))


def plausible(series: Sequence[Series]) -> list[Series]:
    """The series that a user may have meant: volumes if there are any, and localisers last of all."""
    proper = [each for each in series if not each.is_localiser] or list(series)
    return [each for each in proper if len(each.frames) >= _MIN_VOLUME_SLICES] or proper
