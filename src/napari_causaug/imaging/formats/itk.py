"""NRRD and MetaImage. SimpleITK reads their voxels."""

import locale
import math
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_causaug.imaging.formats import itk_text, label_tables, mask_info, own_grid, slicer
from napari_causaug.imaging.formats.mask_info import MaskInfo, joined
from napari_causaug.imaging.formats.stored import (
    DEFLATE_MAX_RATIO,
    ReadOptions,
    StoredImage,
    check_size,
    mm_per,
    no_sides_note,
)
from napari_causaug.imaging.geometry import Array, Geometry

_DETACHED_HEADERS = (".mhd", ".nhdr")
_DIRECTIONS = {"TransformMatrix", "Orientation", "Rotation"}
_ORIGINS = {"space directions", "Offset", "Position", "Origin"}
_SIZES = {"space directions", "spacings", "ElementSpacing", "ElementSize"}
_SCANNER_SFORM = 1


def _geometry(shape: tuple[int, ...], affine: Array, header: dict[str, str], dimension: int) -> Geometry:
    """ITK takes every unit for mm, and fills in whatever is missing as if the file had said it."""
    in_space, by_axis = (
        [mm_per(unit) or 1 for unit in re.findall(r'"([^"]+)"', header.get(key, ""))[-3:]]
        for key in ("space units", "units")
    )
    affine[: len(in_space)] *= np.reshape(in_space, (-1, 1))
    affine[:, : len(by_axis)] *= by_axis if not in_space else 1
    affine[:3] *= mm_per(header.get("DistanceUnits", "")) or 1
    anatomical = re.match(r"right-|left-|ras|las|lps", header.get("space", "").strip(), re.IGNORECASE)
    return Geometry(
        shape,
        affine[:, [2, 1, 0, 3]],
        has_size=bool(header.keys() & _SIZES),
        has_position=bool(header.keys() & (_ORIGINS | _DIRECTIONS)),
        has_sides=dimension > 2 and bool(anatomical or header.keys() & _DIRECTIONS),
    )


def read(path: Path, options: ReadOptions) -> StoredImage:
    """One volume of the file, or all layers of a Slicer segmentation."""
    import SimpleITK as sitk  # Slow to import, and needed for nothing else.

    if sys.platform == "win32" and not str(path).isascii():
        locale.setlocale(locale.LC_CTYPE, ".UTF8")  # ITK hands UTF-8 to C's `fopen`, which goes by this.
    header, reader = itk_text.read_fields(path), sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("MetaImageIO" if itk_text.is_metaimage(path) else "NrrdImageIO")
    reader.ReadImageInformation()
    size, dimension = reader.GetSize(), reader.GetDimension()
    frames = math.prod(size[3:]) * reader.GetNumberOfComponents()
    claimed = 0 if path.suffix.lower() in _DETACHED_HEADERS else math.prod(size[:3]) * frames
    check_size(path, [*size[:3], frames] if frames > 1 else size, claimed, path.stat().st_size * DEFLATE_MAX_RATIO)
    segmented = slicer.has_segments(header)
    frame = 0 if segmented else options.pick_frame(path, frames)
    image = reader.Execute()
    shape = (*size[:3], 1)[:3][::-1]
    voxels = sitk.GetArrayFromImage(image)
    voxels = voxels.reshape(*shape, frames) if dimension <= 3 else np.moveaxis(voxels.reshape(-1, *shape), 0, -1)

    axes = min(dimension, 3)
    affine = np.eye(4)
    steps = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    affine[:axes, :axes] = steps[:axes, :axes]
    affine[:axes, 3] = image.GetOrigin()[:axes]
    geometry = _geometry(shape, affine, header, dimension)
    if segmented:
        stored = StoredImage.of(slicer.read_segments(path, header, voxels, geometry))
    else:
        stored = StoredImage(np.ascontiguousarray(voxels[..., frame]), geometry, _info(header))
    if dimension > 2 and not geometry.has_sides:
        stored = replace(stored, notes=(*stored.notes, no_sides_note(path)))
    return own_grid.restored(header.get(own_grid.KEY), stored)


def _info(header: dict[str, str]) -> MaskInfo:
    if slicer.has_segments(header):
        return joined(list(slicer.segments(header)))
    return mask_info.decode(header[mask_info.KEY]) if mask_info.KEY in header else label_tables.of_mitk(header)


def read_info(path: Path) -> MaskInfo:
    """From the text header, without loading SimpleITK."""
    return _info(itk_text.read_fields(path))


def write(path: Path, stored: StoredImage) -> None:
    """Compressed, in the format of the suffix. Only `.seg.nrrd` keeps structures that overlap."""
    written = geometry = stored.geometry
    if geometry.second_affine is not None and geometry.nifti_fields.get("sform_code") != _SCANNER_SFORM:
        written = replace(geometry, affine=geometry.second_affine)  # That is where ITK's programs put the scan.
    voxels, keys = stored.voxels, {own_grid.KEY: own_grid.encode(geometry, written)}
    if path.name.lower().endswith(".seg.nrrd"):
        voxels = np.stack(stored.layers, axis=3) if stored.layers else voxels
        keys |= slicer.segment_fields(stored)
    elif own := mask_info.encode(stored.info):
        keys[mask_info.KEY] = own
    (itk_text.write_metaimage if itk_text.is_metaimage(path) else itk_text.write_nrrd)(path, voxels, written, keys)
