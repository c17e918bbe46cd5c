"""A DICOM series as one volume, placed by its slices' own positions."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from napari_causaug.errors import CausaugError, Progress, reading
from napari_causaug.imaging.formats.dicom_codecs import plugin_for
from napari_causaug.imaging.formats.dicom_frames import DicomFrame, is_magnified
from napari_causaug.imaging.formats.dicom_series import DicomSeries, heights
from napari_causaug.imaging.formats.dicom_source import series_at
from napari_causaug.imaging.formats.stored import ReadOptions, StoredImage, check_size, grey, pick
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.identity import DicomSource
from napari_causaug.imaging.terms import Modality
from napari_causaug.threads import cores

_MODALITIES: dict[str, Modality] = {"CT": "CT", "MR": "MRI", "CR": "X-ray", "DX": "X-ray", "RF": "X-ray"}
_LETTERS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "H": (0, 0, 1), "F": (0, 0, -1)}
_BELOW_AIR_HU, _AIR_HU, _BONE_HU = -1024, -1000, 1000
_DECODED_AT_ONCE = 32
_ON_GRID_STEPS = 0.1
"""A slice this near to a grid plane lies on it: scanners round positions."""


def place_series(path: Path, series: DicomSeries, number: int | None = None) -> tuple[Geometry, Array]:
    """The series' grid, and each slice's place along its first axis. `number` is which of those at `path` it is."""
    first = series.frames[0]
    geometry, places = (_unplaced_geometry(first), np.zeros(1)) if first.position is None else _geometry(path, series)
    check_size(path, geometry.shape)
    planes = tuple(places.round().astype(int).tolist()) if len(places) != geometry.shape[0] else ()
    source = DicomSource(path.absolute(), number, series.identity)
    return replace(geometry, dicom_source=source, acquired_planes=planes), places


def read(path: Path, options: ReadOptions) -> StoredImage:
    """The series that `options` picks, in its physical unit, with a note on whatever had to be assumed."""
    with series_at(path, options.progress) as (candidates, count):
        series = candidates[pick(path, "series", options.series, [each.describe() for each in candidates])]
        geometry, places = place_series(path, series, options.series)
        voxels = voxels_of(series, geometry, places, options.progress)
    notes = [f"Took {series.describe()} from {path.name}, and left {count - 1} other series."] if count > 1 else []
    if len(voxels) != len(places) or np.abs(places - np.arange(len(places))).max() > 0:
        steps = np.diff(heights(series.frames))
        widest = int(steps.argmax())
        notes.append(
            f"The slices of {path.name} are unevenly spaced, with a gap of {steps[widest]:.3g} mm after slice "
            f"{widest + 1}; it was put on a {geometry.spacing[0]:.3g} mm grid, and the gaps are interpolated."
        )
    if series.frames[0].assumed:
        notes.append(f"{path.name} has no position or orientation, and is taken as axial slices from the feet up.")
    if is_magnified(series.header):
        sizes = "sizes are magnified" if geometry.has_size else "sizes are in pixels"
        notes.append(f"{path.name} gives its pixel size on the detector, and no magnification, so {sizes}.")
    return StoredImage(voxels, geometry, notes=tuple(notes), modality=_MODALITIES.get(series.header.get("Modality")))


def slice_affine(frame: DicomFrame, directions: Array, origin: Array, step: Array | None = None) -> Array:
    """From (slice, row, column) to LPS mm. Without a `step`, slices lie 1 mm apart along their normal."""
    along_row, down_column = directions
    between_rows, between_columns = frame.spacing or (1.0, 1.0)
    affine = np.eye(4)
    affine[:3, 0] = np.cross(along_row, down_column) if step is None else step
    affine[:3, 1:] = np.transpose([down_column * between_rows, along_row * between_columns, origin])
    return affine


def _unplaced_geometry(frame: DicomFrame) -> Geometry:
    """An X-ray says at most which way the patient faces. Without that, it is taken as it shows."""
    header = frame.header
    letters = [str(side)[:1] for side in header.get("PatientOrientation") or ()]
    directions = np.array([_LETTERS[letter] for letter in letters if letter in _LETTERS], float)
    has_sides = len(directions) == 2 and bool(np.cross(*directions).any())
    affine = slice_affine(frame, directions if has_sides else np.eye(3)[:2], np.zeros(3))
    shape = (1, *frame.shape)
    return Geometry(shape, affine, has_size=frame.spacing is not None, has_position=False, has_sides=has_sides)


def _geometry(path: Path, series: DicomSeries) -> tuple[Geometry, Array]:
    """A regular grid through the slices, sheared if the gantry was tilted, and each slice's place on it."""
    first = series.frames[0]
    assert first.directions is not None
    positions = np.array([frame.position for frame in series.frames])
    places, step = np.zeros(1), None
    if len(positions) > 1:
        height = heights(series.frames)
        share = (height - height[0]) / (height[-1] - height[0])
        span = positions[-1] - positions[0]
        if np.abs(positions - positions[0] - share[:, None] * span).max() > max(first.spacing or (1.0,)):
            raise CausaugError(f"The slices of {path} do not lie in one stack; export one scan per series.")
        places = _places(share)
        step = span / places[-1]
    shape = (round(places[-1]) + 1, *first.shape)
    affine = slice_affine(first, first.directions, positions[0], step)
    placed = not first.assumed
    return Geometry(shape, affine, first.spacing is not None, has_position=placed, has_sides=placed), places


def _places(share: Array) -> Array:
    """Slice positions in steps of the coarsest grid that has every slice on one of its planes."""
    gaps = np.diff(share)
    finest = max(gaps.min(), np.median(gaps) / 5)
    usual = gaps[gaps < 1.2 * finest].mean()
    for steps in (len(gaps), *(round(parts / usual) for parts in (1, 2, 3, 4))):
        places = share * steps
        if np.abs(places - places.round()).max() < _ON_GRID_STEPS and np.diff(places.round()).all():
            return np.asarray(places.round())
    return np.asarray(share * round(1 / usual))


def _padding(header: pydicom.Dataset, dtype: np.dtype[np.generic]) -> list[int]:
    """The lowest and the highest stored value that is no part of the image. Headers mix up signed and unsigned."""
    if header.get("PixelPaddingValue") is None:
        return []
    ends = [header.PixelPaddingValue, header.get("PixelPaddingRangeLimit")]
    numbers = [int.from_bytes(end, "little") if isinstance(end, bytes) else end for end in ends if end is not None]
    return sorted(np.array([numbers[0], numbers[-1]]).astype(dtype).tolist())


def _without_padding(values: Array, stored: Array, ends: list[int], *, is_ct: bool) -> Array:
    """Padding becomes air, or the image's own black, so that it looks like no tissue and sets no brightness."""
    padded = (stored >= ends[0]) & (stored <= ends[1])
    if not padded.any() or (is_ct and values[padded].max() <= _AIR_HU):
        return values
    real = values[~padded]
    if real.size and real.min() < values[padded].min() and values[padded].max() < max(real.max(), is_ct * _BONE_HU):
        from scipy import ndimage  # The header names a value that tissue has too, so only the surround is padding.

        padded = ~ndimage.binary_fill_holes(~padded)
    black = real.min() if real.size else 0
    if not is_ct and values[padded].min(initial=0) >= 0 and values[padded].max(initial=0) <= black:
        return values
    values[padded] = _BELOW_AIR_HU if is_ct else black
    return values


def _pixels(frame: DicomFrame) -> Array:
    """One frame in its physical unit, with dense tissue bright."""
    header = frame.header
    with reading(frame.path, "a DICOM image that can be decoded"):
        pixels = pixel_array(header, index=frame.index, decoding_plugin=plugin_for(header))[frame.tile or ...]
        if header.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, header)
        if pixels.ndim == 3:
            return _physical(frame, grey(frame.path, pixels))
        values, ends = _physical(frame, pixels), _padding(header, pixels.dtype)
    return _without_padding(values, pixels, ends, is_ct=header.get("Modality") == "CT") if ends else values


def _physical(frame: DicomFrame, pixels: Array) -> Array:
    header = frame.header
    inverted = header.PhotometricInterpretation == "MONOCHROME1"
    if tables := header.get("ModalityLUTSequence"):
        values: Array = apply_modality_lut(pixels, header).astype(np.float32)
        return 2 ** int(tables[0].LUTDescriptor[2]) - 1 - values if inverted else values
    if inverted:
        pixels = (0 if header.PixelRepresentation else 2**header.BitsStored) - 1 - pixels.astype(np.int32)
    if frame.slope == 1 and frame.intercept.is_integer() and pixels.dtype.kind in "ui":
        low, high = int(pixels.min()) + frame.intercept, int(pixels.max()) + frame.intercept
        if low >= -(2**15) and high < 2**15 and abs(frame.intercept) <= 2**15 - 1:
            return pixels.astype(np.int16) + np.int16(frame.intercept)
    return pixels.astype(np.float32) * frame.slope + frame.intercept


def _decoded(series: DicomSeries) -> Iterator[Array]:
    if not plugin_for(series.header):
        yield from map(_pixels, series.frames)
        return
    with ThreadPoolExecutor(min(cores(), _DECODED_AT_ONCE)) as pool:
        for start in range(0, len(series.frames), _DECODED_AT_ONCE):
            yield from pool.map(_pixels, series.frames[start : start + _DECODED_AT_ONCE])


def voxels_of(series: DicomSeries, geometry: Geometry, places: Array, progress: Progress) -> Array:
    """Decode each frame into its plane; planes between frames are interpolated."""
    voxels: Array = np.empty(geometry.shape, np.int16)
    previous, plane = None, 0
    for done, (frame, pixels, place) in enumerate(zip(series.frames, _decoded(series), places, strict=True)):
        progress(0.5 + done / len(places) / 2, "Reading the scan")
        if not (frame.header.get("NumberOfFrames") or frame.tile):
            del frame.header.PixelData  # Or the headers would hold a second copy of the scan.
        if pixels.dtype.kind == "f" and voxels.dtype.kind != "f":
            voxels = voxels.astype(np.float32)
        while plane < len(voxels) and plane <= place + 1e-6:
            if previous is None or plane == place:
                voxels[plane] = pixels
            else:
                weight = (plane - places[done - 1]) / (place - places[done - 1])
                voxels[plane] = previous * (1 - weight) + pixels * weight
            plane += 1
        previous = pixels
    return voxels
