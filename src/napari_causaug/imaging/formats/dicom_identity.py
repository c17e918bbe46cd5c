"""The identity of a DICOM series, and of the series that a DICOM mask was drawn on."""

import re
from collections.abc import Iterable, Sequence

import pydicom
from pydicom.datadict import tag_for_keyword

from napari_causaug.hashing import digest
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import DicomIdentity

PATIENT_AND_STUDY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID"),
    *("AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator"),
)
"""What a DICOM mask repeats of its series. Each must be there, but may be empty."""
_PLAIN = re.compile(rb"[\w .^-]+\0?")


def text_of(header: pydicom.Dataset, keyword: str) -> str:
    """An element's text. Plain ASCII is taken unparsed, since this is asked of every slice."""
    element = header.get_item(tag_for_keyword(keyword) or 0)
    if element is None or not element.value:
        return ""
    if isinstance(element.value, bytes) and _PLAIN.fullmatch(element.value):
        return element.value.decode().strip(" \0")
    return str(header.get(keyword) or "").strip()


def patient_of(header: pydicom.Dataset) -> str:
    """The id, or else the name."""
    return text_of(header, "PatientID") or text_of(header, "PatientName").strip("^ ").casefold()


def _shared(values: Iterable[str]) -> str:
    """Empty if they differ: an id that an anonymiser drew anew for each slice says nothing."""
    found = set(values) - {""}
    return found.pop() if len(found) == 1 else ""


def _identity(frame: str, study: str, series: Iterable[str], patient: str) -> DicomIdentity:
    salts, uids = [salt for salt in (frame, study) if salt] or [""], sorted(set(series) - {""})
    return DicomIdentity(
        frame and digest(frame),
        study and digest(study),
        digest(*uids) if uids else "",
        patient and " ".join(digest("patient", salt, patient) for salt in salts),
    )


def of_images(headers: Sequence[pydicom.Dataset]) -> DicomIdentity:
    """That of the slices of one scan."""
    return _identity(
        _shared(text_of(each, "FrameOfReferenceUID") for each in headers),
        _shared(text_of(each, "StudyInstanceUID") for each in headers),
        (text_of(each, "SeriesInstanceUID") for each in headers),
        _shared(map(patient_of, headers)),
    )


def referenced_series(header: pydicom.Dataset) -> list[pydicom.Dataset]:
    """The items in which a SEG or an RTSTRUCT names its images."""
    outlined = [
        series
        for frame in header.get("ReferencedFrameOfReferenceSequence") or ()
        for study in frame.get("RTReferencedStudySequence") or ()
        for series in study.get("RTReferencedSeriesSequence") or ()
    ]
    return outlined or list(header.get("ReferencedSeriesSequence") or ())


def of_mask(header: pydicom.Dataset) -> DicomIdentity:
    """That of the scan which a SEG or an RTSTRUCT was drawn on."""
    rois, frames = (
        header.get(each) or () for each in ("StructureSetROISequence", "ReferencedFrameOfReferenceSequence")
    )
    frame = (
        _shared(text_of(each, "ReferencedFrameOfReferenceUID") for each in rois)
        or _shared(text_of(each, "FrameOfReferenceUID") for each in frames)
        or text_of(header, "FrameOfReferenceUID")
    )
    series = (text_of(each, "SeriesInstanceUID") for each in referenced_series(header))
    return _identity(frame, text_of(header, "StudyInstanceUID"), series, patient_of(header))


def is_drawn_on(header: pydicom.Dataset, grid: Geometry) -> bool:
    """Whether a SEG or an RTSTRUCT refers to the very series of `grid`."""
    identity = grid.dicom_source and grid.dicom_source.identity
    return bool(identity and identity.series and identity.series == of_mask(header).series)
