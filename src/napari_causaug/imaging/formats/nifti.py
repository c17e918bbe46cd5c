"""NIfTI-1 and NIfTI-2, through nibabel, which also opens slightly sheared grids."""

import io
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from napari_causaug.imaging.formats import own_header
from napari_causaug.imaging.formats.listing import Listing
from napari_causaug.imaging.formats.stored import (
    DEFLATE_MAX_RATIO,
    Choice,
    Stored,
    check_size,
    grey,
    pick_frame,
)
from napari_causaug.imaging.geometry import Array, Geometry

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSE_AXES = [2, 1, 0, 3]
_PLACING_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_NIFTI2_HEADER_BYTES = 540
_CHUNK_BYTES = 1 << 22


def _header(stream: Any) -> Any:
    first = stream.read(4)
    stream.seek(0)
    second_version = _NIFTI2_HEADER_BYTES in (int.from_bytes(first, "little"), int.from_bytes(first, "big"))
    return (nibabel.Nifti2Header if second_version else nibabel.Nifti1Header).from_fileobj(stream)


def read_listing(path: Path) -> Listing:
    with igzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb") as stream:
        return own_header.decode(_own_text(_header(stream)))


def read(path: Path, choice: Choice) -> Stored:
    packed = path.name.lower().endswith(".gz")
    with igzip.open(path) if packed else path.open("rb") as stream:
        header = _header(stream)
        lengths = (*header.get_data_shape(), 1, 1)
        shape, frames = lengths[:3], math.prod(lengths[3:])
        frame_bytes = math.prod(shape) * header.get_data_dtype().itemsize
        room = path.stat().st_size * (DEFLATE_MAX_RATIO if packed else 1)
        check_size(path, shape, frame_bytes * frames, room)
        stream.seek(header.get_data_offset() + frame_bytes * pick_frame(path, choice, frames))
        voxels = _read_voxels(stream, shape[::-1], header.get_data_dtype(), choice)
        stream.read(1)  # At the end of the stream, this checks gzip's checksum.
    if voxels.dtype.names:
        voxels = grey(path, voxels.view(np.uint8).reshape(*voxels.shape, -1))
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        voxels = voxels.astype(np.float32)
        voxels *= slope
        voxels += intercept
    geometry = _geometry(header, voxels.shape)
    unplaced = f"{path.name} has no orientation in its header, so left and right may be swapped."
    stored = Stored(voxels, geometry, notes=() if geometry.has_sides else (unplaced,))
    return stored.listed_as(own_header.decode(_own_text(header)))


def _read_voxels(stream: Any, shape: tuple[int, ...], dtype: np.dtype[Any], choice: Choice) -> Array:
    """Read in chunks, straight into the array: no second copy, and Cancel works midway."""
    voxels = np.empty(shape, dtype)
    raw = voxels.reshape(-1).view(np.uint8)
    for start in range(0, len(raw), _CHUNK_BYTES):
        choice.progress(start / len(raw), "Reading the scan")
        chunk = raw[start : start + _CHUNK_BYTES]
        if stream.readinto(chunk.data) != len(chunk):
            raise EOFError
    return voxels


def _geometry(header: Any, shape: tuple[int, ...]) -> Geometry:
    affine = (_RAS_TO_LPS @ header.get_best_affine())[:, _REVERSE_AXES]
    if shape[0] == 1 and not affine[:3, 0].any():
        normal = np.cross(affine[:3, 2], affine[:3, 1])
        affine[:3, 0] = normal / np.linalg.norm(normal)
    affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    fields = {name: np.array(header[name]) for name in _PLACING_FIELDS}
    return Geometry(
        shape,
        affine,
        has_sides=bool(header["qform_code"] or header["sform_code"]),
        nifti_fields=fields | {"dim": np.array(header["dim"])},
    )


def _own_text(header: Any) -> str:
    prefix = f"{own_header.KEY}=".encode()
    for extension in header.extensions:
        if extension.content.startswith(prefix):
            return str(extension.content.removeprefix(prefix).rstrip(b"\0").decode())
    return ""


def write(path: Path, stored: Stored) -> None:
    geometry, fields = stored.geometry, stored.geometry.nifti_fields
    array = stored.voxels.T
    if fields and fields["dim"][0] == 2:
        array = array[..., 0]
    image: Any = nibabel.Nifti1Image(array, None, dtype=array.dtype)
    header = image.header
    if fields:
        for name in _PLACING_FIELDS:
            header[name] = fields[name]
    else:
        affine = _RAS_TO_LPS @ geometry.affine[:, _REVERSE_AXES]
        header.set_qform(affine, "scanner")
        header.set_sform(affine, "scanner")
        header.set_xyzt_units("mm" if geometry.has_size else "unknown")
        if not np.allclose(header.get_qform(), affine, atol=1e-3):
            header["qform_code"] = 0  # A quaternion cannot hold the shear of a tilted gantry.
    if own := own_header.encode(stored.listing):
        text = f"{own_header.KEY}={own}"
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", text.encode()))
    with path.open("wb") as raw:
        packed = path.name.lower().endswith(".gz")
        stream: io.IOBase = igzip.IGzipFile("", "wb", 1, raw, mtime=0) if packed else raw
        with stream:
            image.to_stream(stream)
