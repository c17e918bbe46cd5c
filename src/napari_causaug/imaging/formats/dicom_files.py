"""One DICOM file: whether it is one, its header, and what kind of thing it holds.

Every search for scans passes here, so pydicom, which is slow to import, loads only once a DICOM file is met.
"""

import gzip
import io
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from napari_causaug.errors import CausaugError, reading
from napari_causaug.imaging.formats.stored import MAX_VOXELS

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom", ".ima", ".dcm.gz")
START_BYTES = 1024
"""Enough to tell a DICOM file, also through gzip."""
MIN_VOLUME_SLICES = 3
DicomKind = Literal["slice", "localiser", "radiograph", "picture", "mask", "other"]
"""A `picture` has no position, and a `slice` may be a whole multi-frame volume."""

_GZIP_MAGIC = b"\x1f\x8b"
_MASKS = ("SEG", "RTSTRUCT")
_NOT_IMAGES = (*_MASKS, "RTDOSE", "RTPLAN", "SR", "PR", "KO", "DOC", "REG")
_RADIOGRAPHS = ("CR", "DX", "MG", "RF", "XA", "RG")


def start_of(path: Path) -> bytes:
    """As much of a file as `starts_like_dicom` needs."""
    with path.open("rb") as stream:
        return stream.read(START_BYTES)


def starts_like_dicom(start: bytes) -> bool:
    """Old exports have no preamble, and start with a tag of group 2 or 8."""
    if start.startswith(_GZIP_MAGIC):
        with suppress(zlib.error):
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, START_BYTES)
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def read_header(path: Path) -> "Dataset | None":
    """The header, or None if the file is not DICOM. Pixels stay on disk until they are asked for."""
    with reading(path, "a DICOM file"):
        if not starts_like_dicom(start := start_of(path)):
            if path.name.lower().endswith((".dcm", ".dcm.gz")):
                raise ValueError("not DICOM")
            return None
        import pydicom

        if start.startswith(_GZIP_MAGIC) and start[128:132] != b"DICM":
            header = pydicom.dcmread(_unpacked(path), force=True)
        else:
            header = pydicom.dcmread(path, defer_size=4096, force=True)
        header.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        return header


def _unpacked(path: Path) -> io.BytesIO:
    content = io.BytesIO()
    with gzip.open(path) as stream:
        while content.write(stream.read(1 << 20)):
            if content.tell() > 2 * MAX_VOXELS:
                raise CausaugError(f"{path} unpacks to over {2 * MAX_VOXELS >> 30} GB; unpack it first.")
    content.seek(0)
    return content


def holds_mask(header: "Dataset | None") -> bool:
    """Whether it is a SEG or an RTSTRUCT."""
    return header is not None and header.get("Modality") in _MASKS


def holds_image(header: "Dataset") -> bool:
    """Whether it is a scan or part of one. Raises EOFError for an image that ends before its pixels."""
    if header.get("Modality") in _NOT_IMAGES:
        return False
    if "PixelData" not in header:
        stored_as = header.file_meta.get("MediaStorageSOPClassUID")
        if stored_as is None or "Image Storage" in stored_as.name:
            raise EOFError
    return "PixelData" in header


def is_localiser(header: "Dataset") -> bool:
    """Whether it is a scout view, by which the scan was planned."""
    return "LOCALIZER" in (header.get("ImageType") or ())


def kind_of(header: "Dataset") -> DicomKind:
    """Raises like `holds_image`."""
    if not holds_image(header):
        return "mask" if holds_mask(header) else "other"
    if header.get("Modality") in _RADIOGRAPHS:
        return "radiograph"
    placed = header.get("ImagePositionPatient") or "PerFrameFunctionalGroupsSequence" in header
    return "localiser" if is_localiser(header) else "slice" if placed else "picture"
