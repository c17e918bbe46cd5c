"""NIfTI-1 and NIfTI-2, through nibabel, which also opens slightly sheared grids."""

import io
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from napari_causaug.errors import CausaugError
from napari_causaug.hashing import analyze_pair
from napari_causaug.imaging.formats import label_tables, mask_info, own_grid
from napari_causaug.imaging.formats.mask_info import MaskInfo
from napari_causaug.imaging.formats.stored import (
    DEFLATE_MAX_RATIO,
    ReadOptions,
    StoredImage,
    check_size,
    grey,
    no_sides_note,
)
from napari_causaug.imaging.geometry import Array, Geometry

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSE_AXES = [2, 1, 0, 3]
_PLACING_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_NIFTI1_HEADER_BYTES, _NIFTI2_HEADER_BYTES = 348, 540
_RIGHT_ANGLE = 1e-5
"""ITK refuses a cosine between two axes that is much larger."""
_CHUNK_BYTES = 1 << 22


def _opened(path: Path) -> Any:
    return igzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb")


def _files(path: Path) -> tuple[Path, Path]:
    """Those of the header and of the voxels."""
    if path.name.lower().endswith((".nii", ".nii.gz")):
        return path, path
    if pair := analyze_pair(path):
        return pair
    path.stat()
    raise CausaugError(f"{path} is half of an Analyze pair; put its .hdr and its .img in one folder.")


def _header(path: Path) -> Any:
    with _opened(path) as stream:
        start = stream.read(_NIFTI1_HEADER_BYTES)
        stream.seek(0)
        if _NIFTI2_HEADER_BYTES in (int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")):
            kind: Any = nibabel.nifti2.Nifti2PairHeader if start[4:7] == b"ni2" else nibabel.Nifti2Header
        elif start[-4:-1] == b"ni1":
            kind = nibabel.nifti1.Nifti1PairHeader
        else:
            kind = (
                nibabel.Nifti1Header if start[-4:-1] == b"n+1" or not analyze_pair(path) else nibabel.Spm2AnalyzeHeader
            )
        return kind.from_fileobj(stream)


def _info(header: Any) -> MaskInfo:
    if own := _own_text(header, mask_info.KEY):
        return mask_info.decode(own)
    tables = [each.content for each in getattr(header, "extensions", ()) if b"<LabelTable" in each.content]
    return label_tables.of_caret(tables[0].decode(errors="replace")) if tables else MaskInfo()


def read_info(path: Path) -> MaskInfo:
    """From the header's extensions: the product's own, or else a Caret label table."""
    return _info(_header(_files(path)[0]))


def read(path: Path, options: ReadOptions) -> StoredImage:
    """One volume of the file, scaled by its slope and intercept, and placed by its sform or else its qform."""
    header_file, voxel_file = _files(path)
    header, packed = _header(header_file), voxel_file.name.lower().endswith(".gz")
    with _opened(voxel_file) as stream:
        lengths = (*header.get_data_shape(), 1, 1)
        shape, frames = lengths[:3], math.prod(lengths[3:])
        frame_bytes = math.prod(shape) * header.get_data_dtype().itemsize
        room = voxel_file.stat().st_size * (DEFLATE_MAX_RATIO if packed else 1)
        check_size(path, shape, frame_bytes * frames, room)
        stream.seek(header.get_data_offset() + frame_bytes * options.pick_frame(path, frames))
        voxels = _read_voxels(stream, shape[::-1], header.get_data_dtype(), options)
        stream.read(1)  # At the end of the stream, this checks gzip's checksum.
    if voxels.dtype.names:
        voxels = grey(path, voxels.view(np.uint8).reshape(*voxels.shape, -1))
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        voxels = voxels.astype(np.float32)
        voxels *= slope
        voxels += intercept
    is_nifti = isinstance(header, nibabel.Nifti1Header)
    geometry = _geometry(header, voxels.shape) if is_nifti else _analyze_geometry(header_file, header, voxels.shape)
    stored = StoredImage(voxels, geometry, _info(header), () if geometry.has_sides else (no_sides_note(path),))
    return own_grid.restored(_own_text(header, own_grid.KEY), stored)


def _read_voxels(stream: Any, shape: tuple[int, ...], dtype: np.dtype[Any], options: ReadOptions) -> Array:
    """Read in chunks, straight into the array: no second copy, and Cancel works midway."""
    voxels = np.empty(shape, dtype)
    raw = voxels.reshape(-1).view(np.uint8)
    for start in range(0, len(raw), _CHUNK_BYTES):
        options.progress(start / len(raw), "Reading the scan")
        chunk = raw[start : start + _CHUNK_BYTES]
        if stream.readinto(chunk.data) != len(chunk):
            raise EOFError
    return voxels


def _in_lps(affine: Array, shape: tuple[int, ...], unit_mm: float = 1) -> Array:
    """From nibabel's RAS affine, fastest axis first, to that of a `Geometry`."""
    affine = (_RAS_TO_LPS @ affine)[:, _REVERSE_AXES]
    if shape[0] == 1 and not affine[:3, 0].any():
        normal = np.cross(affine[:3, 2], affine[:3, 1])
        affine[:3, 0] = normal / np.linalg.norm(normal)
    affine[:3] *= unit_mm
    return affine


def _analyze_geometry(path: Path, header: Any, shape: tuple[int, ...]) -> Geometry:
    """Analyze 7.5 has a position only in the .mat that SPM puts beside it."""
    placed = Path(str(nibabel.Spm2AnalyzeImage.filespec_to_file_map(path)["mat"].filename)).is_file()
    affine = nibabel.Spm2AnalyzeImage.from_filename(path).affine if placed else header.get_best_affine()
    return Geometry(shape, _in_lps(affine, shape), has_position=placed, has_sides=placed)


def _geometry(header: Any, shape: tuple[int, ...]) -> Geometry:
    unit_mm = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    fields = {name: np.array(header[name]) for name in _PLACING_FIELDS}
    geometry = Geometry(
        shape,
        _in_lps(header.get_best_affine(), shape, unit_mm),
        has_sides=bool(header["qform_code"] or header["sform_code"]),
        nifti_fields=fields | {"dim": np.array(header["dim"])},
    )
    if header["qform_code"] and header["sform_code"]:
        with suppress(ValueError, nibabel.spatialimages.HeaderDataError):  # A broken qform does not matter.
            second = _in_lps(header.get_qform(), shape, unit_mm)
            if np.linalg.matrix_rank(second) == 4 and not geometry.matches(Geometry(shape, second)):
                return replace(geometry, second_affine=second)
    return geometry


def _own_text(header: Any, key: str) -> str:
    prefix = f"{key}=".encode()
    for extension in getattr(header, "extensions", ()):
        if extension.content.startswith(prefix):
            return str(extension.content.removeprefix(prefix).rstrip(b"\0").decode())
    return ""


def _is_sheared(geometry: Geometry) -> bool:
    axes = geometry.affine[:3, :3] / geometry.spacing
    return bool(np.abs(axes[:, 0] @ axes[:, 1:]).max() > _RIGHT_ANGLE)


def _place(header: Any, geometry: Geometry, *, has_size: bool) -> None:
    affine = _RAS_TO_LPS @ geometry.affine[:, _REVERSE_AXES]
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm" if has_size else "unknown")
    if np.abs(header.get_qform() - affine)[:3, :3].max(axis=0) @ geometry.shape[::-1] > geometry.spacing.min() / 2:
        header["qform_code"] = 0  # A quaternion cannot hold a skew within the slices.


def write(path: Path, stored: StoredImage) -> None:
    """NIfTI-1. The slices of a tilted gantry go on a wider, right-angled grid, which `read` takes back."""
    geometry, sheared = stored.geometry, _is_sheared(stored.geometry)
    # A NIfTI scan's header is repeated, so that every program treats the two alike.
    fields = {} if sheared and geometry.dicom_source else geometry.nifti_fields
    # ITK, and so 3D Slicer, ITK-SNAP and nnU-Net, opens no sheared NIfTI.
    written = own_grid.unsheared(stored) if sheared and not fields else stored
    array = written.voxels.T
    if fields and fields["dim"][0] == 2:
        array = array[..., 0]
    image: Any = nibabel.Nifti1Image(array, None, dtype=array.dtype)
    header, notes = image.header, {mask_info.KEY: mask_info.encode(stored.info)}
    if fields:
        for name in _PLACING_FIELDS:
            header[name] = fields[name]
    else:
        _place(header, written.geometry, has_size=geometry.has_size)
        notes[own_grid.KEY] = own_grid.encode(geometry, written.geometry)
    for key, text in notes.items():
        if text:
            header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", f"{key}={text}".encode()))
    with path.open("wb") as raw:
        packed = path.name.lower().endswith(".gz")
        stream: io.IOBase = igzip.IGzipFile("", "wb", 1, raw, mtime=0) if packed else raw
        with stream:
            image.to_stream(stream)
