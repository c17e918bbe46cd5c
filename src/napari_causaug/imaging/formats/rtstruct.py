"""RTSTRUCT: the outlines of a planning system."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats import dicom_own
from napari_causaug.imaging.formats.contours import Contour, DrawnOn, on_grid
from napari_causaug.imaging.formats.dicom import slice_affine
from napari_causaug.imaging.formats.dicom_frames import DicomFrame
from napari_causaug.imaging.formats.dicom_identity import PATIENT_AND_STUDY, is_drawn_on, referenced_series
from napari_causaug.imaging.formats.dicom_series import DicomSeries
from napari_causaug.imaging.formats.mask_info import MaskInfo
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.outlines import outlines

SUFFIXES = (".rtstruct.dcm", ".rt.dcm")
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_FROM_SOURCE = (*PATIENT_AND_STUDY, "StudyInstanceUID", "FrameOfReferenceUID")


def _points(contour: pydicom.Dataset) -> Array:
    # pydicom would make a checked object of each number, which takes a hundred times as long.
    raw = contour.get_item("ContourData").value
    return np.array(raw.rstrip(b" \0").split(b"\\") if isinstance(raw, bytes) else raw, float).reshape(-1, 3)


def _rois(header: pydicom.Dataset) -> Iterator[tuple[MaskInfo, pydicom.Dataset, bool]]:
    """Each ROI, the item with its contours, and whether the product wrote it."""
    described = {each.ROINumber: each for each in header.StructureSetROISequence}
    for value, roi in enumerate(header.ROIContourSequence, 1):
        item = described.get(roi.ReferencedROINumber, pydicom.Dataset())
        structure = Structure.named(value, item.get("ROIName"))
        if color := roi.get("ROIDisplayColor"):
            structure = structure.in_color(map(int, color))
        yield dicom_own.noted_structure(item, structure), roi, dicom_own.is_own(item)


def parts(header: pydicom.Dataset) -> list[MaskInfo]:
    """Each ROI, also those that are only points or lines."""
    return [part for part, _, _ in _rois(header)]


def read(path: Path, header: pydicom.Dataset, grid: Geometry) -> Mask:
    """The ROIs that have closed outlines, filled on `grid`."""
    listed, contours = list[MaskInfo](), list[Contour]()
    for part, roi, own in _rois(header):
        closed = [
            Contour(len(listed), points, kind.endswith("XOR"), float(each.get("ContourSlabThickness") or 0))
            for each in roi.get("ContourSequence", ())
            if (kind := each.ContourGeometricType).startswith("CLOSED") and len(points := _points(each)) > 2
        ]
        if closed or own:
            listed.append(part)
            contours += closed
    images = sum(len(each.get("ContourImageSequence") or ()) for each in referenced_series(header))
    drawn_on = DrawnOn(is_drawn_on(header, grid), images, dicom_own.noted_slices(header))
    mask = on_grid(path, listed, contours, grid, drawn_on)
    same = _has_slices_at(grid, drawn_on.positions)
    return mask if same else replace(mask, provenance=mask.provenance.without_slices())


def _has_slices_at(grid: Geometry, positions: Array) -> bool:
    if not len(positions) or len(positions) != len(grid.acquired_planes or range(grid.shape[0])):
        return not len(positions) and grid.is_flat
    ends = np.outer((0, grid.shape[0] - 1), grid.affine[:3, 0]) + grid.affine[:3, 3]
    return np.allclose(ends, positions[[0, -1]], atol=0.1)


def _item(**fields: Any) -> pydicom.Dataset:
    """A dataset of these elements, but for those that are None."""
    item = pydicom.Dataset()
    for keyword, value in fields.items():
        if value is not None:
            setattr(item, keyword, value)
    return item


def _reference(frame: DicomFrame) -> pydicom.Dataset:
    part = {"ReferencedFrameNumber": frame.index + 1} if int(frame.header.get("NumberOfFrames") or 1) > 1 else {}
    return _item(
        ReferencedSOPClassUID=frame.header.SOPClassUID, ReferencedSOPInstanceUID=frame.header.SOPInstanceUID, **part
    )


def _contours(frame: DicomFrame, region: Array) -> list[pydicom.Dataset]:
    """The outlines of `region`, a (rows, columns) mask of `frame`, in LPS mm."""
    if frame.directions is None or frame.position is None or frame.assumed:
        raise CausaugError(
            "An RTSTRUCT needs slices with positions, which this image lacks; save it as DICOM-SEG or PNG."
        )
    affine = slice_affine(frame, frame.directions, frame.position)
    polygons = [(polygon @ affine[:3, 1:3].T + affine[:3, 3]).round(3) for polygon in outlines(region)]
    return [
        _item(
            ContourImageSequence=[_reference(frame)],
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(each),
            ContourData=each.ravel().tolist(),
        )
        for each in polygons
    ]


def _approval(mask: Mask) -> dict[str, str]:
    authors = [mask.provenance.authors.get(each.value) for each in mask.structures]
    if authors and all(each and each.approved for each in authors):
        return {"ApprovalStatus": "APPROVED", "ReviewDate": "", "ReviewTime": "", "ReviewerName": ""}
    return {"ApprovalStatus": "UNAPPROVED"}


def build(series: DicomSeries, mask: Mask) -> pydicom.Dataset:
    """An RTSTRUCT of `mask`, which has one slice for each frame of `series`."""
    source, now = series.header, datetime.now()
    rois, contours, observations, boxes = [], [], [], mask.boxes()
    for number, each in enumerate(mask.structures, 1):
        # An empty structure still has one frame checked for its position.
        frames = boxes[each.value][0] if each.value in boxes else slice(1)
        drawn = [
            contour
            for frame, region in zip(series.frames[frames], mask.region(each.value, box=(frames,)), strict=True)
            for contour in _contours(frame, region)
        ]
        made, by = dicom_own.algorithm(mask.provenance.authors.get(each.value))
        rois.append(
            _item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=source.FrameOfReferenceUID,
                ROIName=dicom_own.long_string(each.name),
                ROIGenerationAlgorithm=made,
                ROIGenerationDescription=by or None,
            )
        )
        dicom_own.note_structure(rois[-1], mask, each)
        contours.append(
            _item(ReferencedROINumber=number, ROIDisplayColor=list(each.rgb), ContourSequence=drawn or None)
        )
        observations.append(
            _item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="ORGAN", ROIInterpreter="")
        )
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=source.StudyInstanceUID,
        RTReferencedSeriesSequence=[
            _item(SeriesInstanceUID=uid, ContourImageSequence=[_reference(frame) for frame in frames])
            for uid, frames in series.by_uid.items()
        ],
    )
    dataset = _item(
        SpecificCharacterSet="ISO_IR 192",
        **{keyword: str(source[keyword].value or "") for keyword in _FROM_SOURCE},
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        Modality="RTSTRUCT",
        SeriesInstanceUID=generate_uid(),
        SeriesNumber=901,
        SeriesDescription="Outlines for research, not for diagnosis",
        OperatorsName="",
        Manufacturer="napari-causaug",
        InstanceNumber=1,
        StructureSetLabel="causaug",
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        **_approval(mask),
        ReferencedFrameOfReferenceSequence=[
            _item(FrameOfReferenceUID=source.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=rois,
        ROIContourSequence=contours,
        RTROIObservationsSequence=observations,
    )
    dataset.file_meta = pydicom.FileMetaDataset()
    # Explicit lengths end at 64 kB, short of a long outline.
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset
