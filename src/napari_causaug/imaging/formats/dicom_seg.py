"""DICOM-SEG, written through highdicom.

It is read with pydicom, since highdicom's `get_volume` takes only frames that lie at regular steps.
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import iter_pixels

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats import dicom_own, slabs
from napari_causaug.imaging.formats.dicom import place_series, slice_affine
from napari_causaug.imaging.formats.dicom_frames import DicomFrame, frames_of
from napari_causaug.imaging.formats.dicom_identity import is_drawn_on
from napari_causaug.imaging.formats.dicom_series import SAME_SLICE_MM, DicomSeries
from napari_causaug.imaging.formats.mask_info import MaskInfo
from napari_causaug.imaging.formats.merging import StructureMerger
from napari_causaug.imaging.formats.stored import check_size
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.mask import Mask, Structure, name_key
from napari_causaug.imaging.resampling import ON_PLANE_STEPS, restacked

_SNOMED = {
    "liver": ("10200004", "Liver"),
    "kidney right": ("9846003", "Right kidney"),
    "kidney left": ("18639004", "Left kidney"),
    "spleen": ("78961009", "Spleen"),
    "lung right": ("3341006", "Right lung"),
    "lung left": ("44029006", "Left lung"),
}
_TISSUE = ("85756007", "Tissue")
_ANATOMY = ("123037004", "Anatomical Structure")
_PARALLEL_MM = 0.5


def _group(header: pydicom.Dataset, frame: int, sequence: str) -> Any:
    groups = [header.PerFrameFunctionalGroupsSequence[frame], *header.get("SharedFunctionalGroupsSequence", ())]
    return next((group[sequence][0] for group in groups if group.get(sequence)), pydicom.Dataset())


def _slabs(header: pydicom.Dataset, heights: Array, normal: Array, grid: Geometry | None) -> tuple[Array, float, float]:
    """The edges of the frames at `heights`, and a height and the step of regular planes that suit them.

    Empty frames are often left out of the file. `grid` is the scan's, if it is parallel and its slices come first.
    """
    measures = _group(header, 0, "PixelMeasuresSequence")
    stated = abs(float(measures.get("SpacingBetweenSlices") or 0))
    step = abs(float(normal @ grid.affine[:3, 0])) if grid else 1.0
    if grid and is_drawn_on(header, grid) and (grid.acquired_planes or stated < 1.05 * step):
        edges = slabs.on_own_slices(heights, grid, normal, loosely=bool(grid.acquired_planes))
        if edges is not None:
            return edges, float(normal @ grid.affine[:3, 3]), step
    edges = slabs.among(heights, dicom_own.noted_slices(header) @ normal, 10 * SAME_SLICE_MM)
    if edges is None:
        edges = slabs.guessed(heights, float(measures.get("SliceThickness") or step), stated)
    widths, span = np.diff(edges), heights[-1] - heights[0]
    step = float(max(widths.min(), np.median(widths) / 5))
    # Each gap is rounded by itself, or the error of a rounded step would add up.
    even = (gaps := np.diff(heights) / step).size and np.abs(gaps - gaps.round()).max() < ON_PLANE_STEPS
    return edges, float(heights[0]), float(span / gaps.round().sum()) if even else step


def _stack(
    path: Path, header: pydicom.Dataset, frames: Sequence[DicomFrame], grid: Geometry | None
) -> tuple[Geometry, Array, Array]:
    """A regular grid through the frames, each frame's slab, and the slabs' edges along that grid's first axis."""
    first = frames[0]
    if first.directions is None:
        flat = replace(place_series(path, DicomSeries([first]))[0], dicom_source=None)
        return flat, np.zeros(len(frames), int), np.array([[-0.5, 0.5]])
    normal = np.cross(*first.directions)
    normal /= np.linalg.norm(normal)
    positions = np.array([frame.position for frame in frames])
    heights, which = slabs.levels(positions @ normal, SAME_SLICE_MM)
    axis = slabs.axis_along(grid, normal, _PARALLEL_MM) if grid else None
    grid = None if grid is None or axis is None else grid.with_first(axis) if axis else grid
    edges, height, step = _slabs(header, heights, normal, grid)
    lowest, highest = positions[which.argmin()], positions[which.argmax()]
    # A tilted gantry shifts each slice against the last.
    along = highest - lowest if len(heights) > 1 else grid.affine[:3, 0] if grid else normal
    along = along / (along @ normal)
    off_line = positions - lowest - np.outer((positions - lowest) @ normal, along)
    if np.abs(off_line).max() > max(first.spacing or (1.0,)):
        raise CausaugError(f"The frames of {path} do not lie in one stack; export each segment to a file of its own.")
    edges = (edges - height) / step
    # The product's own files span their whole series, so that the slices keep their numbers.
    reach = np.append(edges, (dicom_own.noted_slices(header) @ normal - height) / step)
    start, stop = np.floor(reach.min() + 0.5 + ON_PLANE_STEPS), np.ceil(reach.max() + 0.5 - ON_PLANE_STEPS)
    shape = (max(1, int(stop - start)), *first.shape)
    check_size(path, shape)
    origin = lowest + along * (height + start * step - heights[0])
    return Geometry(shape, slice_affine(first, first.directions, origin, along * step)), which, edges - start


def _structure(segment: pydicom.Dataset) -> Structure:
    from highdicom.color import CIELabColor

    kind = segment.get("SegmentedPropertyTypeCodeSequence") or [pydicom.Dataset()]
    structure = Structure.named(int(segment.SegmentNumber), segment.get("SegmentLabel") or kind[0].get("CodeMeaning"))
    if lab := segment.get("RecommendedDisplayCIELabValue"):
        return structure.in_color(CIELabColor.from_dicom_value(lab).to_rgb(clip=True))
    return structure


def parts(header: pydicom.Dataset) -> list[MaskInfo]:
    """Each segment but a label map's background."""
    return [dicom_own.noted_structure(each, _structure(each)) for each in header.SegmentSequence if each.SegmentNumber]


def read(path: Path, header: pydicom.Dataset, grid: Geometry | None) -> Mask:
    """The segments on a regular grid through the frames. The scan's `grid` only tells how thick these are."""
    geometry, planes, edges = _stack(path, header, list(frames_of(path, header)), grid)
    merger = StructureMerger(path, replace(geometry, shape=(len(edges), *geometry.shape[1:])))
    numbers = {part.structures[0].value: merger.declare(part) for part in parts(header)}
    half = header.MaximumFractionalValue / 2 if header.SegmentationType == "FRACTIONAL" else 0
    for index, (plane, pixels) in enumerate(zip(planes, iter_pixels(header, raw=True), strict=True)):
        if header.SegmentationType == "LABELMAP":
            for value in numbers.keys() & np.unique(pixels).tolist():
                merger.draw(numbers[value], pixels[None] == value, (plane, 0, 0))
        else:
            value = _group(header, index, "SegmentIdentificationSequence").ReferencedSegmentNumber
            merger.draw(numbers[value], pixels[None] > half, (plane, 0, 0))
    return restacked(merger.merged(), edges, geometry)


def _state_measures(header: pydicom.Dataset, series: DicomSeries, grid: Geometry) -> None:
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


def _own_planes(series: DicomSeries, grid: Geometry) -> dict[str, Any]:
    """The slices' places, where the header does not list them: in a mosaic, or a file with only a slice step."""
    import highdicom

    first = series.frames[0]
    if first.directions is None or first.assumed:
        raise ValueError("its frames have no positions")
    step = round(float(grid.spacing[0]), 6)
    return {
        "plane_orientation": highdicom.PlaneOrientationSequence("PATIENT", first.directions.ravel().tolist()),
        "plane_positions": [
            highdicom.PlanePositionSequence("PATIENT", np.asarray(frame.position).tolist()) for frame in series.frames
        ],
        "pixel_measures": highdicom.PixelMeasuresSequence(grid.spacing[1:].tolist(), step, step),
    }


def _segment(number: int, structure: Structure, mask: Mask, release: str) -> Any:
    import highdicom
    from pydicom.sr.coding import Code

    code = _SNOMED.get(name_key(structure.name))
    category, kind = (Code(value, "SCT", text) for value, text in ((_ANATOMY, code) if code else (_TISSUE, _TISSUE)))
    made, by = dicom_own.algorithm(mask.provenance.authors.get(structure.value))
    family = Code("123110", "DCM", "Artificial Intelligence") if by else Code("261665006", "SCT", "Unknown")
    algorithm = highdicom.AlgorithmIdentificationSequence(by or "unknown", family, release if by else "unknown")
    segment = highdicom.seg.SegmentDescription(
        number,
        dicom_own.long_string(structure.name),
        category,
        kind,
        # The standard has no word for an unknown origin; this one claims neither a person nor a program alone.
        made or "SEMIAUTOMATIC",
        None if made == "MANUAL" else algorithm,
        display_color=highdicom.color.CIELabColor.from_rgb(*structure.rgb),
    )
    dicom_own.note_structure(segment, mask, structure)
    return segment


def build(series: DicomSeries, mask: Mask) -> pydicom.Dataset:
    """A binary SEG of `mask`, which has one slice for each frame of `series`."""
    import highdicom

    structures = mask.structures
    if not mask.labels.any():
        raise CausaugError("The mask is empty, and a DICOM-SEG cannot be; save it as .nii.gz.")
    release = version("napari-causaug")
    numbers = np.zeros(max(each.value for each in structures) + 1, np.uint8)
    numbers[[each.value for each in structures]] = range(1, len(structures) + 1)
    segments = [_segment(number, each, mask, release) for number, each in enumerate(structures, 1)]
    sources = series.headers
    pixels = np.stack([mask.region(each.value) for each in structures], axis=3) if mask.layers else numbers[mask.labels]
    placed = _own_planes(series, mask.geometry) if series.frames[0].is_derived else {}
    if len(sources) == 1 and not placed:
        ordered = np.zeros((int(sources[0].get("NumberOfFrames") or 1), *pixels.shape[1:]), np.uint8)
        ordered[[frame.index for frame in series.frames]] = pixels
        pixels = ordered
    uids = {frame.header.SOPInstanceUID: uid for uid, frames in series.by_uid.items() for frame in frames}
    for header in sources:
        if not header.get("SpecificCharacterSet"):
            header.SpecificCharacterSet = "ISO_IR 100"
        header.decode()
        header.SeriesInstanceUID = sources[0].SeriesInstanceUID  # highdicom takes one series only.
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
        **placed,
    )
    dataset.SpecificCharacterSet = "ISO_IR 192"
    _refer_to_true_series(dataset, uids)
    return dataset


def _refer_to_true_series(dataset: pydicom.Dataset, uids: dict[str, str]) -> None:
    """`uids` has the series of each image."""
    items: dict[str, pydicom.Dataset] = {}
    for image in dataset.ReferencedSeriesSequence[0].ReferencedInstanceSequence:
        item = items.setdefault(uid := uids[image.ReferencedSOPInstanceUID], pydicom.Dataset())
        item.SeriesInstanceUID = uid
        item.setdefault("ReferencedInstanceSequence", []).value.append(image)
    dataset.ReferencedSeriesSequence = list(items.values())
