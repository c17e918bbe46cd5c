"""RTSTRUCT: the outlines of a planning system."""

from collections import defaultdict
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
from napari_causaug.imaging.formats.dicom import slice_affine
from napari_causaug.imaging.formats.dicom_series import Frame, Series
from napari_causaug.imaging.formats.layers import Layers
from napari_causaug.imaging.formats.listing import Listing
from napari_causaug.imaging.formats.stored import Stored
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.outlines import filled, outlines

SUFFIXES = (".rtstruct.dcm", ".rt.dcm")
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_FROM_SOURCE = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName", "FrameOfReferenceUID", "PositionReferenceIndicator"),
)


def _points(contour: pydicom.Dataset) -> Array:
    # pydicom would make a checked object of each number, which takes a hundred times as long.
    raw = contour.get_item("ContourData").value
    return np.array(raw.rstrip(b" \0").split(b"\\") if isinstance(raw, bytes) else raw, float).reshape(-1, 3)


def _rois(header: pydicom.Dataset) -> Iterator[tuple[Listing, pydicom.Dataset, bool]]:
    """Each ROI, the item with its contours, and whether the product wrote it."""
    described = {each.ROINumber: each for each in header.StructureSetROISequence}
    for value, roi in enumerate(header.ROIContourSequence, 1):
        item = described.get(roi.ReferencedROINumber, pydicom.Dataset())
        structure = Structure.named(value, item.get("ROIName"))
        if color := roi.get("ROIDisplayColor"):
            structure = replace(structure, color="#" + bytes(map(int, color)).hex())
        yield dicom_own.noted_structure(item, structure), roi, dicom_own.is_own(item)


def parts(header: pydicom.Dataset) -> list[Listing]:
    return [part for part, _, _ in _rois(header)]


def read(path: Path, header: pydicom.Dataset, grid: Geometry) -> Stored:
    layers, to_index = Layers(path, grid), np.linalg.inv(grid.affine)
    total = inside = 0
    for part, roi, own in _rois(header):
        closed = [
            _points(each) for each in roi.get("ContourSequence", ()) if each.ContourGeometricType.startswith("CLOSED")
        ]
        polygons = [points @ to_index[:3, :3].T + to_index[:3, 3] for points in closed if len(points) > 2]
        if polygons or own:
            number = layers.declare(part)
        if not polygons:
            continue
        depth = np.max([np.ptp(each, axis=0) for each in polygons], axis=0)
        axis = int(depth.argmin())
        if depth[axis] > 0.5 or not grid.has_position:
            raise CausaugError(
                f"{path} was drawn on slices that lie at an angle to this scan's; open it with its own series."
            )
        planes = defaultdict(list)
        for polygon in polygons:
            planes[round(polygon[:, axis].mean())].append(np.delete(polygon, axis, axis=1))
        total += len(planes)
        for plane in (plane for plane in planes if 0 <= plane < grid.shape[axis]):
            region = filled(planes[plane], np.delete(grid.shape, axis).tolist())
            inside += bool(region.any())
            layers.draw(number, np.expand_dims(region, axis), [plane * (each == axis) for each in range(3)])
    if total and not inside:
        raise CausaugError(f"{path} does not overlap its scan; check that they belong together.")
    stored = layers.merged()
    return replace(
        stored,
        notes=stored.notes + ((f"{path.name} reaches beyond the scan, and was cut to it.",) if inside < total else ()),
    )


def _item(**fields: Any) -> pydicom.Dataset:
    item = pydicom.Dataset()
    for keyword, value in fields.items():
        setattr(item, keyword, value)
    return item


def _reference(frame: Frame) -> pydicom.Dataset:
    part = {"ReferencedFrameNumber": frame.index + 1} if frame.header.get("PerFrameFunctionalGroupsSequence") else {}
    return _item(
        ReferencedSOPClassUID=frame.header.SOPClassUID, ReferencedSOPInstanceUID=frame.header.SOPInstanceUID, **part
    )


def _contours(frame: Frame, region: Array) -> list[pydicom.Dataset]:
    if frame.directions is None or frame.position is None:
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


def build(series: Series, mask: Mask) -> pydicom.Dataset:
    source, now = series.header, datetime.now()
    rois, contours, observations = [], [], []
    for number, each in enumerate(mask.structures, 1):
        drawn = [
            contour
            for frame, region in zip(series.frames, mask.region(each.value), strict=True)
            for contour in _contours(frame, region)
        ]
        made, by = dicom_own.algorithm(mask.provenance.authors.get(each.value))
        rois.append(
            _item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=source.FrameOfReferenceUID,
                ROIName=dicom_own.long_string(each.name),
                ROIGenerationAlgorithm=made,
                **({"ROIGenerationDescription": by} if by else {}),
            )
        )
        dicom_own.note_structure(rois[-1], mask, each)
        contours.append(
            _item(
                ReferencedROINumber=number,
                ROIDisplayColor=list(bytes.fromhex(each.color[1:])),
                **({"ContourSequence": drawn} if drawn else {}),
            )
        )
        observations.append(
            _item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="ORGAN", ROIInterpreter="")
        )
    images = _item(
        SeriesInstanceUID=source.SeriesInstanceUID, ContourImageSequence=[_reference(frame) for frame in series.frames]
    )
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=source.StudyInstanceUID,
        RTReferencedSeriesSequence=[images],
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
    dataset.file_meta.TransferSyntaxUID = (
        ImplicitVRLittleEndian  # Explicit lengths end at 64 kB, short of a long outline.
    )
    return dataset
