"""The slices in one DICOM file, and where each lies, from the header alone."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats.stored import MAX_FILES, check_size
from napari_causaug.imaging.geometry import Array

_CENTIMETRES = 3


@dataclass(frozen=True, eq=False)
class DicomFrame:
    """One slice: a single-frame file, one frame of a multi-frame file, or one tile of a mosaic."""

    path: Path
    header: pydicom.Dataset
    index: int
    shape: tuple[int, int]
    position: Array | None
    """LPS mm of the first pixel; None for X-rays and secondary captures."""
    directions: Array | None
    """The LPS directions along a row and down a column."""
    spacing: tuple[float, float] | None
    """mm in the patient between rows, and between columns."""
    slope: float
    intercept: float
    tile: tuple[slice, slice] | None = None
    is_derived: bool = False
    """Whether its position was worked out from a slice step."""
    assumed: bool = False
    """Whether the header has only that step, and no place for the stack."""


def _pair(values: Any) -> tuple[float, float] | None:
    return (float(values[0]), float(values[1])) if values and min(values) > 0 else None


def _magnification(header: pydicom.Dataset) -> float | None:
    detector, patient = (float(header.get(f"DistanceSourceTo{each}") or 0) for each in ("Detector", "Patient"))
    factor = float(header.get("EstimatedRadiographicMagnificationFactor") or (patient and detector / patient))
    return factor if factor >= 1 else None


def _on_detector(header: pydicom.Dataset) -> tuple[float, float] | None:
    """The pixel size on an X-ray's detector, unless the header has a calibrated one too."""
    imager = _pair(header.get("ImagerPixelSpacing"))
    own = imager and _pair(header.get("PixelSpacing"))
    return imager if own is None or (own == imager and not header.get("PixelSpacingCalibrationType")) else None


def is_magnified(header: pydicom.Dataset) -> bool:
    """Whether only the detector's pixel size is known, which is larger than the patient's."""
    return bool(_on_detector(header)) and not _magnification(header)


def _spacing(header: pydicom.Dataset, stated: Any) -> tuple[float, float] | None:
    if (detector := _on_detector(header)) and (factor := _magnification(header)):
        return detector[0] / factor, detector[1] / factor
    if spacing := _pair(stated):
        return spacing
    regions = {
        (10 * abs(each.PhysicalDeltaY), 10 * abs(each.PhysicalDeltaX))
        for each in header.get("SequenceOfUltrasoundRegions") or ()
        if each.get("PhysicalUnitsXDirection") == each.get("PhysicalUnitsYDirection") == _CENTIMETRES
    }
    return _pair(regions.pop()) if len(regions) == 1 else None


def _slice_offsets(header: pydicom.Dataset, count: int) -> Array | None:
    """mm along the normal for each frame, if they are the slices of a volume, and not a film."""
    for keyword in ("GridFrameOffsetVector", "SliceLocationVector"):
        if np.size(offsets := header.get(keyword)) == count:
            return np.array([float(each) - float(offsets[0]) for each in offsets])
    step = float(header.get("SpacingBetweenSlices") or header.get("SliceThickness") or 0)
    if np.size(numbers := header.get("SliceVector")) == count:
        return (np.array(numbers) - 1) * step if step else None
    if not step or any(each in header for each in ("FrameTime", "FrameTimeVector", "CineRate", "EnergyWindowVector")):
        return None
    return np.arange(count) * step


def _tiles(mosaic: DicomFrame) -> Iterator[DicomFrame]:
    """Siemens lays a volume's slices side by side, and gives the position as if that were one wide slice."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        from nibabel.nicom import csareader

    header = mosaic.header
    private = csareader.get_csa_header(header)
    count = csareader.get_n_mosaic(private) if private else None
    if not count and (0x0019, 0x100A) in header:
        count = header[0x0019, 0x100A].value
        count = int.from_bytes(count, "little") if isinstance(count, bytes) else count
    step = abs(float(header.get("SpacingBetweenSlices") or header.get("SliceThickness") or 0))
    stated = csareader.get_slice_normal(private) if private else None
    side = math.ceil(math.sqrt(count or 0))
    # Without the normal, the slices could run either way.
    if (
        not (count and step and mosaic.spacing)
        or stated is None
        or mosaic.position is None
        or mosaic.directions is None
    ):
        raise CausaugError(f"{mosaic.path} is a mosaic whose private header was removed; export it with that header.")
    rows, columns = (length // side for length in mosaic.shape)
    check_size(mosaic.path, (count, rows, columns))
    normal = np.cross(*mosaic.directions)
    margins = np.multiply(mosaic.shape, mosaic.spacing) * (1 - 1 / side) / 2
    first = mosaic.position + margins @ mosaic.directions[::-1]
    for number in range(count):
        top, left = number // side * rows, number % side * columns
        yield replace(
            mosaic,
            shape=(rows, columns),
            position=first + number * step * np.sign(normal @ stated) * normal,
            tile=(slice(top, top + rows), slice(left, left + columns)),
            is_derived=True,
        )


def frames_of(path: Path, header: pydicom.Dataset) -> Iterator[DicomFrame]:
    """The slices of an image or a SEG, in the order of the file."""
    shared = header.get("SharedFunctionalGroupsSequence") or []
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    detectors = header.get("DetectorInformationSequence") or []
    count, shape = int(header.get("NumberOfFrames") or 1), (header.Rows, header.Columns)
    check_size(path, shape)
    if count > MAX_FILES:
        raise CausaugError(f"{path} claims {count:,} frames, over the limit of {MAX_FILES:,}; export it again.")
    offsets = _slice_offsets(header, count) if count > 1 and not per_frame else None
    for index in range(count):
        groups = [*per_frame[index : index + 1], *shared]

        def value(sequence: str, keyword: str, groups: Sequence[Any] = groups) -> Any:
            holders = [*(item for group in groups for item in group.get(sequence) or ()), header, *detectors[:1]]
            return next((holder.get(keyword) for holder in holders if keyword in holder), None)

        position = value("PlanePositionSequence", "ImagePositionPatient")
        directions = value("PlaneOrientationSequence", "ImageOrientationPatient")
        placed = position and directions and (count == 1 or per_frame)
        frame = DicomFrame(
            path,
            header,
            index,
            shape,
            np.array(position, float) if placed else None,
            np.array(directions, float).reshape(2, 3) if placed else None,
            _spacing(header, value("PixelMeasuresSequence", "PixelSpacing")),
            float(value("PixelValueTransformationSequence", "RescaleSlope") or 1),
            float(value("PixelValueTransformationSequence", "RescaleIntercept") or 0),
        )
        if offsets is not None:
            axes = np.array(directions, float).reshape(2, 3) if directions else np.eye(3)[:2]
            place = np.array(position or (0, 0, 0), float) + offsets[index] * np.cross(*axes)
            yield replace(
                frame, position=place, directions=axes, is_derived=True, assumed=not (position and directions)
            )
        elif count == 1 and "MOSAIC" in (header.get("ImageType") or ()):
            yield from _tiles(frame)
        else:
            yield frame
