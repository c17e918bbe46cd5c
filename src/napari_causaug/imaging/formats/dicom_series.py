"""Sorting DICOM files into scans, from their headers alone.

SimpleITK's series reader goes by SeriesInstanceUID, which anonymisers reuse or redraw, and stacks echoes and
contrast phases into one volume.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pydicom

from napari_causaug.errors import Progress, reading
from napari_causaug.grouping import group_by
from napari_causaug.imaging.formats.dicom_files import MIN_VOLUME_SLICES, holds_image, is_localiser, read_header
from napari_causaug.imaging.formats.dicom_frames import DicomFrame, frames_of
from napari_causaug.imaging.formats.dicom_identity import of_images, patient_of, text_of
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import DicomIdentity

SAME_SLICE_MM = 0.01
_SAME_DIRECTION = 1e-3
_TELLING_APART = ("EchoNumbers", "EchoTime", "ImageType", "TemporalPositionIdentifier", "AcquisitionNumber")
_ALIKE_IN_ONE_SCAN = (
    *("Modality", "SeriesDescription", "ImageType", "ConvolutionKernel", "ContrastBolusAgent", "SliceThickness"),
    *("ScanningSequence", "EchoTime", "RepetitionTime", "InversionTime", "FlipAngle"),
)


@dataclass(frozen=True, eq=False)
class DicomSeries:
    """Parallel slices of one scan, each at its own position, in order along their normal."""

    frames: Sequence[DicomFrame]
    part: str = ""

    @property
    def header(self) -> pydicom.Dataset:
        """That of the first slice."""
        return self.frames[0].header

    @property
    def headers(self) -> list[pydicom.Dataset]:
        """One for each of its files."""
        return list({frame.path: frame.header for frame in self.frames}.values())

    @cached_property
    def identity(self) -> DicomIdentity:
        """Hashes of the ids that all its files share."""
        return of_images(self.headers)

    @property
    def by_uid(self) -> dict[str, list[DicomFrame]]:
        """Its frames by their DICOM series, of which there may be several."""
        return _grouped(self.frames, lambda frame: _series_uid(frame.header))

    def describe(self) -> str:
        """A line for the user to pick it by. It does not name the patient."""
        header = self.header
        words = [header.get("Modality"), header.get("SeriesDescription"), self.part]
        size = f"{len(self.frames)} x {self.frames[0].shape[0]} x {self.frames[0].shape[1]}"
        return " ".join(str(word) for word in [*words, size] if word)


def _series_uid(header: pydicom.Dataset) -> str:
    return text_of(header, "SeriesInstanceUID")


def read_frames(files: Sequence[Path], progress: Progress) -> list[DicomFrame]:
    """Every image frame in `files`. Copies of one image count once."""
    frames: dict[object, DicomFrame] = {}
    for done, path in enumerate(files):
        progress(done / len(files), "Reading DICOM headers")
        header = read_header(path)
        with reading(path, "a DICOM image"):
            if header is None or not holds_image(header):
                continue
            for frame in frames_of(path, header):
                # Some anonymisers give every slice the same id, so the position counts too.
                place = None if frame.position is None else frame.position.tobytes()
                ids = (text_of(header, "SOPInstanceUID") or path, _series_uid(header), patient_of(header))
                frames.setdefault((*ids, text_of(header, "InstanceNumber"), frame.index, place), frame)
    return list(frames.values())


def heights(frames: Sequence[DicomFrame]) -> Array:
    """Each frame's distance along the slice normal, in mm."""
    assert frames[0].directions is not None
    return np.asarray(np.array([frame.position for frame in frames]) @ np.cross(*frames[0].directions))


def _sorted(frames: Sequence[DicomFrame]) -> list[DicomFrame]:
    return [frames[index] for index in np.argsort(heights(frames), kind="stable")]


def _as_acquired(frames: Iterable[DicomFrame]) -> list[DicomFrame]:
    return sorted(frames, key=lambda frame: (int(frame.header.get("InstanceNumber") or 0), frame.index))


def _stacks(frames: Iterable[DicomFrame], origin: Callable[[pydicom.Dataset], object]) -> list[list[DicomFrame]]:
    """Frames of one `origin`, size and direction."""
    stacks: dict[object, list[list[DicomFrame]]] = defaultdict(list)
    for frame in frames:
        spacing = frame.spacing and (round(frame.spacing[0], 3), round(frame.spacing[1], 3))
        alike = stacks[origin(frame.header), frame.shape, spacing, frame.is_derived and frame.path]
        for stack in alike if frame.directions is not None else ():
            directions = stack[0].directions
            if directions is not None and np.abs(directions - frame.directions).max() < _SAME_DIRECTION:
                stack.append(frame)
                break
        else:
            alike.append([frame])
    return [stack for alike in stacks.values() for stack in alike]


def _grouped(frames: Iterable[DicomFrame], label: Callable[[DicomFrame], str]) -> dict[str, list[DicomFrame]]:
    """In the order of their labels, with 9 before 10."""
    return dict(sorted(group_by(frames, label).items(), key=lambda item: (len(item[0]), item[0])))


def _by_patient(stack: list[DicomFrame]) -> list[list[DicomFrame]]:
    """Anonymisers may give all patients one series id, or each slice of a series a patient of its own."""
    parts = group_by(stack, lambda frame: patient_of(frame.header) or text_of(frame.header, "StudyInstanceUID"))
    return [stack] if len(parts) == len(stack) and _is_even(stack) else list(parts.values())


def _repeats(frames: Sequence[DicomFrame]) -> bool:
    """Whether two of them lie at one height."""
    return bool((np.diff(np.sort(heights(frames))) < SAME_SLICE_MM).any())


def _is_even(frames: Sequence[DicomFrame]) -> bool:
    """Whether these are a volume's worth of slices in one line, at one step."""
    if len(frames) < MIN_VOLUME_SLICES or _repeats(frames):
        return False
    steps = np.diff([frame.position for frame in _sorted(frames)], axis=0)
    return bool(np.abs(steps - steps.mean(axis=0)).max() < 0.1 * np.linalg.norm(steps.mean(axis=0)))


def _continued(run: list[DicomFrame], later: list[DicomFrame]) -> list[DicomFrame] | None:
    """Both as one run, if `later` starts where `run` ends. A few slices that it repeats are dropped."""
    own, next_ = np.split(heights(run + later), [len(run)])
    step = max(np.median(np.diff(each)) if len(each) > 1 else 0 for each in (own, next_))
    repeated = int(np.count_nonzero(next_ < own[-1] + SAME_SLICE_MM))
    if next_[0] - own[-1] > 1.5 * step or repeated > min(3, len(run) // 3, len(later) // 3):
        return None
    return run + later[repeated:]


def _chained(runs: dict[str, list[DicomFrame]], *, evenly: bool = False) -> dict[str, list[DicomFrame]]:
    """Runs that continue each other as one, under the first one's label."""
    chains: dict[str, list[DicomFrame]] = {}
    for label, run in sorted(runs.items(), key=lambda item: heights([next(iter(runs.values()))[0], item[1][0]])[1]):
        fits = [
            (len(chain) + len(run) - len(whole), abs(np.diff(heights([*chain[-2:], run[0]]), 2)).sum(), first, whole)
            for first, chain in chains.items()
            if (whole := _continued(chain, run)) and (not evenly or _is_even(whole))
        ]
        first, whole = min(fits, key=lambda fit: fit[:2])[2:] if fits else (label, run)
        chains[first] = whole
    return {label: chains[label] for label in runs if label in chains}


def _sweeps(stack: list[DicomFrame]) -> dict[str, list[DicomFrame]]:
    """In the order that they were taken in, cut wherever the table went back."""
    order = _as_acquired(stack)
    rising = np.diff(heights(order)) > 0
    parts = np.split(np.arange(len(order)), np.flatnonzero(rising != (rising.mean() > 0.5)) + 1)
    return {str(number): _sorted([order[index] for index in part]) for number, part in enumerate(parts, 1)}


def _fill_each_others_gaps(stack: list[DicomFrame]) -> bool:
    """MRI takes the odd and the even slices of one volume in two passes. Together they do not overlap."""
    header, step = stack[0].header, float(np.median(np.diff(heights(stack))))
    thickness = float(header.get("SliceThickness") or 0)
    return not _repeats(stack) and 0.9 * thickness < step < 1.6 * thickness


def _passes(stack: list[DicomFrame]) -> list[DicomSeries] | None:
    """Echoes, time points or contrast phases whose slices share positions or lie between each other."""
    repeats = _repeats(stack)
    if _fill_each_others_gaps(stack):
        return None
    for keyword in (*_TELLING_APART, "pass"):
        if keyword == "pass":
            parts = _sweeps(stack)
            if not all(map(_is_even, parts.values())) or not (repeats or stack[0].header.get("SliceThickness")):
                continue
        else:
            parts = _grouped(stack, lambda frame: str(frame.header.get(keyword)))  # noqa: B023
        if len(parts) < 2 or min(map(len, parts.values())) < 2 or any(map(_repeats, parts.values())):
            continue
        spans = np.array(sorted(tuple(heights([stack[0], part[0], part[-1]])[1:]) for part in parts.values()))
        if (spans[1:, 0] < spans[:-1, 1] + SAME_SLICE_MM).any():
            parts = _chained(parts) if keyword in ("AcquisitionNumber", "pass") else parts
            return [DicomSeries(part, f"{keyword} {label}" * (len(parts) > 1)) for label, part in parts.items()]
    return None


def _split(stack: list[DicomFrame]) -> list[DicomSeries]:
    """One series for each pass over the same place."""
    if len(stack) == 1:
        return [DicomSeries(stack)]
    stack = _sorted(stack)
    if passes := _passes(stack):
        return passes
    if not _repeats(stack):
        return [DicomSeries(stack)]
    places = np.split(np.array(stack, object), np.flatnonzero(np.diff(heights(stack)) >= SAME_SLICE_MM) + 1)
    turns = zip_longest(*map(_as_acquired, places))
    return [DicomSeries(list(filter(None, turn)), f"pass {number}") for number, turn in enumerate(turns, 1)]


def _protocol(header: pydicom.Dataset) -> tuple[str, ...]:
    return patient_of(header), *(str(header.get(keyword) or "") for keyword in _ALIKE_IN_ONE_SCAN)


def _rejoined(stacks: list[list[DicomFrame]]) -> list[list[DicomFrame]]:
    """Slices that an anonymiser gave a series each, and perhaps a study and a frame of reference too."""
    single = [stack[0] for stack in stacks if len(stack) == 1 and stack[0].position is not None]
    places = ("StudyInstanceUID", "FrameOfReferenceUID")
    uses = Counter((keyword, text_of(frame.header, keyword)) for frame in single for keyword in places)

    def shared(header: pydicom.Dataset) -> tuple[str, ...]:
        return tuple(text * (uses[keyword, text] > 1) for keyword in places for text in [text_of(header, keyword)])

    result = [stack for stack in stacks if len(stack) > 1 or stack[0].position is None]
    for stack in _stacks(single, lambda header: (_protocol(header), shared(header))):
        numbers = _grouped(stack, lambda frame: text_of(frame.header, "SeriesNumber"))
        for part in [stack] if len(numbers) == len(stack) and _is_even(stack) else numbers.values():
            one_visit = any(shared(part[0].header)) and len(part) >= MIN_VOLUME_SLICES
            result += [part] if one_visit or _is_even(part) else [[frame] for frame in part]
    return result


def _across_series(series: list[DicomSeries]) -> list[DicomSeries]:
    """Series of one patient, frame of reference and protocol that continue each other, as stations of a scan do."""
    runs = {
        id(each.frames[0]): each for each in series if len(each.frames) > 1 and each.identity.frame and not each.part
    }
    result = [each for each in series if id(each.frames[0]) not in runs]
    for firsts in _stacks(
        (each.frames[0] for each in runs.values()),
        lambda header: (_protocol(header), header.get("StudyInstanceUID"), header.get("FrameOfReferenceUID")),
    ):
        own = {str(number): list(runs[id(first)].frames) for number, first in enumerate(firsts)}
        result += map(DicomSeries, _chained(own, evenly=True).values())
    return result


def sort_into_series(frames: Sequence[DicomFrame]) -> list[DicomSeries]:
    """The scans that these frames form. Ids only hint at that: positions decide, and two patients are never joined."""
    stacks = [part for stack in _stacks(frames, _series_uid) for part in _by_patient(stack)]
    series = [part for stack in _rejoined(stacks) for part in _split(stack)]
    series = _across_series(series) if len(series) > 1 else series
    # Users pick by number, so the order depends on the files alone.
    order = {uid: at for at, uid in enumerate(dict.fromkeys(_series_uid(frame.header) for frame in frames))}
    return sorted(series, key=lambda each: (int(each.header.get("SeriesNumber") or 0), order[_series_uid(each.header)]))


def plausible(series: Sequence[DicomSeries]) -> list[DicomSeries]:
    """The series that a user may have meant: volumes if there are any, and localisers last of all."""
    proper = [each for each in series if not is_localiser(each.header)] or list(series)
    return [each for each in proper if len(each.frames) >= MIN_VOLUME_SLICES] or proper
