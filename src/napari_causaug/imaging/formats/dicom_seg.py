"""DICOM-SEG, written through highdicom."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import iter_pixels

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats import dicom_own
from napari_causaug.imaging.formats.dicom import place_series, slice_affine
from napari_causaug.imaging.formats.dicom_series import SAME_SLICE_MM, Frame, Series, frames_of, heights
from napari_causaug.imaging.formats.layers import Layers
from napari_causaug.imaging.formats.listing import Listing
from napari_causaug.imaging.formats.stored import Choice, Stored, check_size
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.mask import Mask, Structure, name_key

_SNOMED = {
    "liver": ("10200004", "Liver"),
    "kidney right": ("9846003", "Right kidney"),
    "kidney left": ("18639004", "Left kidney"),
    "spleen": ("78961009", "Spleen"),
    "lung right": ("3341006", "Right lung"),
    "lung left": ("44029006", "Left lung"),
}
_TISSUE = ("85756007", "Tissue")
_ANATOMICAL_STRUCTURE = ("123037004", "Anatomical Structure")
_ON_PLANE_STEPS = 0.15


def _group(header: pydicom.Dataset, frame: int, sequence: str) -> Any:
    groups = [header.PerFrameFunctionalGroupsSequence[frame], *header.get("SharedFunctionalGroupsSequence", ())]
    return next((group[sequence][0] for group in groups if group.get(sequence)), pydicom.Dataset())


def _stack(
    path: Path, header: pydicom.Dataset, frames: Sequence[Frame], grid: Geometry | None
) -> tuple[Geometry, Array]:
    """A regular grid through the frames, and each frame's plane. Empty frames are often left out of the file."""
    if frames[0].directions is None:
        return replace(place_series(path, Series(frames[:1]), Choice())[0], dicom_source=None), np.zeros(
            len(frames), int
        )
    height = heights(frames)
    first, last, rise = frames[int(height.argmin())], frames[int(height.argmax())], height - height.min()
    assert first.position is not None
    assert last.position is not None
    normal, measures = np.cross(*frames[0].directions), _group(header, 0, "PixelMeasuresSequence")
    gaps = np.diff(np.sort(rise))
    steps = [
        abs(float(measures.get("SpacingBetweenSlices") or 0)),
        *np.sort(gaps[gaps > SAME_SLICE_MM])[:1],
        float(measures.get("SliceThickness") or 1),
    ]
    if (
        grid
        and np.count_nonzero(np.abs(normal @ grid.affine[:3, :3]) > 1e-3 * grid.spacing) == 1
        and (grid.acquired_planes or not steps[0])
    ):
        steps.insert(0, float(np.abs(normal @ grid.affine[:3, :3]).max()))
    steps = [step for step in steps if step > 0]
    step = next(
        (step for step in steps if np.abs(rise / step - (rise / step).round()).max() < _ON_PLANE_STEPS), steps[0]
    )
    planes = (rise / step).round().astype(int)
    stride = (last.position - first.position) / planes.max() if planes.max() else normal * step
    shape = (int(planes.max()) + 1, header.Rows, header.Columns)
    check_size(path, shape)
    return Geometry(shape, slice_affine(first, frames[0].directions, first.position, stride)), planes


def _structure(segment: pydicom.Dataset) -> Structure:
    from highdicom.color import CIELabColor

    kind = segment.get("SegmentedPropertyTypeCodeSequence") or [pydicom.Dataset()]
    structure = Structure.named(int(segment.SegmentNumber), segment.get("SegmentLabel") or kind[0].get("CodeMeaning"))
    if lab := segment.get("RecommendedDisplayCIELabValue"):
        return replace(structure, color="#" + bytes(CIELabColor.from_dicom_value(lab).to_rgb(clip=True)).hex())
    return structure


def parts(header: pydicom.Dataset) -> list[Listing]:
    """Each segment but a label map's background."""
    return [dicom_own.noted_structure(each, _structure(each)) for each in header.SegmentSequence if each.SegmentNumber]


def read(path: Path, header: pydicom.Dataset, grid: Geometry | None) -> Stored:
    geometry, planes = _stack(path, header, list(frames_of(path, header)), grid)
    layers = Layers(path, geometry)
    numbers = {part.structures[0].value: layers.declare(part) for part in parts(header)}
    half = header.MaximumFractionalValue / 2 if header.SegmentationType == "FRACTIONAL" else 0
    for index, (plane, pixels) in enumerate(zip(planes, iter_pixels(header, raw=True), strict=True)):
        if header.SegmentationType == "LABELMAP":
            for value in numbers.keys() & np.unique(pixels).tolist():
                layers.draw(numbers[value], pixels[None] == value, (plane, 0, 0))
        else:
            value = _group(header, index, "SegmentIdentificationSequence").ReferencedSegmentNumber
            layers.draw(numbers[value], pixels[None] > half, (plane, 0, 0))
    return layers.merged()


def _state_measures(header: pydicom.Dataset, series: Series, grid: Geometry) -> None:
    """Put slice step and orientation where highdicom looks: headers omit them, or keep them for each frame."""
    first, holder = series.frames[0], header
    if first.position is None:
        return
    if header.get("PerFrameFunctionalGroupsSequence"):
        header.SharedFunctionalGroupsSequence = header.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()]
        shared, holder = header.SharedFunctionalGroupsSequence[0], pydicom.Dataset()
        shared.PixelMeasuresSequence = [holder]
        shared.PlaneOrientationSequence = [_group(header, first.index, "PlaneOrientationSequence")]
    step = round(abs(float(np.linalg.det(grid.affine))) / grid.spacing[1:].prod(), 6)
    holder.PixelSpacing = header.get("PixelSpacing") or [round(each, 8) for each in grid.spacing[1:]]
    holder.SliceThickness, holder.SpacingBetweenSlices = header.get("SliceThickness") or step, step


def build(series: Series, mask: Mask) -> pydicom.Dataset:
    import highdicom
    from pydicom.sr.coding import Code

    structures = mask.structures
    if not mask.labels.any():
        raise CausaugError("The mask is empty, and a DICOM-SEG cannot be; save it as .nii.gz.")
    release = version("napari-causaug")
    numbers = np.zeros(max(each.value for each in structures) + 1, np.uint8)
    segments = []
    for number, each in enumerate(structures, 1):
        numbers[each.value], code = number, _SNOMED.get(name_key(each.name))
        category, kind = (
            Code(value, "SCT", meaning)
            for value, meaning in ((_ANATOMICAL_STRUCTURE, code) if code else (_TISSUE, _TISSUE))
        )
        color = highdicom.color.CIELabColor.from_rgb(*bytes.fromhex(each.color[1:]))
        # The standard has no word for an unknown origin; this one claims neither a person nor a program alone.
        made, by = dicom_own.algorithm(mask.provenance.authors.get(each.value))
        family = Code("123110", "DCM", "Artificial Intelligence") if by else Code("261665006", "SCT", "Unknown")
        algorithm = highdicom.AlgorithmIdentificationSequence(by or "unknown", family, release if by else "unknown")
        segments.append(
            highdicom.seg.SegmentDescription(
                number,
                dicom_own.long_string(each.name),
                category,
                kind,
                made or "SEMIAUTOMATIC",
                None if made == "MANUAL" else algorithm,
                display_color=color,
            )
        )
        dicom_own.note_structure(segments[-1], mask, each)
    sources = list({frame.path: frame.header for frame in series.frames}.values())
    pixels = np.stack([mask.region(each.value) for each in structures], axis=3) if mask.layers else numbers[mask.labels]
    if len(sources) == 1:
        ordered = np.zeros((int(sources[0].get("NumberOfFrames") or 1), *pixels.shape[1:]), np.uint8)
        ordered[[frame.index for frame in series.frames]] = pixels
        pixels = ordered
    for header in sources:
        header.decode()
        _state_measures(header, series, mask.geometry)
    dataset = highdicom.seg.Segmentation(
        sources,
        pixels,
        "BINARY",
        segments,
        series_instance_uid=highdicom.UID(),
        series_number=900,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="napari-causaug",
        manufacturer_model_name="napari-causaug",
        software_versions=release,
        device_serial_number="0",
        series_description="Segmentation for research, not for diagnosis",
        content_label="SEGMENTATION",
    )
    dataset.SpecificCharacterSet = "ISO_IR 192"
    return dataset
