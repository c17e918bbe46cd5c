"""What every format's reader returns, and the limits that all of them keep."""

import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.imaging.formats.listing import MaskHeader
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.identity import Provenance
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.terms import Modality

MAX_VOXELS = 512 * 512 * 8192
MAX_SIDE = 16384
MAX_FILES = 100_000
DICOM_START_BYTES = 1024
"""Enough to tell a DICOM file, also through gzip."""
GZIP_MAGIC = b"\x1f\x8b"
DEFLATE_MAX_RATIO = 1032
"""No deflate stream grows more than this, so a header that claims more is lying."""
_MM_PER_UNIT = {
    **dict.fromkeys(("nm", "nanometer"), 1e-6),
    **dict.fromkeys(("um", "micron", "micrometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1.0),
    **dict.fromkeys(("cm", "centimeter"), 10.0),
    **dict.fromkeys(("m", "meter"), 1000.0),
}


@dataclass(frozen=True)
class ReadOptions:
    """What to read from a file. Series and frames count from 1."""

    series: int | None = None
    frame: int | None = None
    progress: Progress = silent
    as_labels: bool = False
    grid: Geometry | None = None
    """The scan's, for a mask that has no grid of its own."""
    ignore_identity: bool = False


@dataclass(frozen=True)
class StoredImage:
    """A file's voxels, before they are taken as a scan or as a mask."""

    voxels: Array
    geometry: Geometry
    modality: Modality | None = None
    structures: tuple[Structure, ...] = ()
    notes: tuple[str, ...] = ()
    layers: tuple[Array, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def of_mask(cls, mask: Mask, notes: tuple[str, ...] = ()) -> "StoredImage":
        return cls(mask.labels, mask.geometry, None, mask.structures, notes, mask.layers, mask.provenance)

    @property
    def listing(self) -> MaskHeader:
        return MaskHeader(self.structures, self.provenance)

    def listed_as(self, listing: MaskHeader) -> "StoredImage":
        return replace(self, structures=listing.structures, provenance=listing.provenance)

    @property
    def mask(self) -> Mask:
        return Mask(self.voxels, self.geometry, self.structures, None, self.notes, self.layers, self.provenance)


class SeveralScans(CausaugError):
    """The path holds more than one scan, and the caller has to pick."""

    def __init__(self, path: Path, option: str, descriptions: Sequence[str]) -> None:
        self.option = option
        """`series` or `frame`: the argument that picks."""
        self.descriptions = list(descriptions)
        listed = "; ".join(f"{number}: {text}" for number, text in enumerate(descriptions[:12], 1))
        more = "; ..." if len(descriptions) > 12 else ""
        super().__init__(f"{path} holds {len(descriptions)} scans ({listed}{more}); pick one with --{option} N.")


def pick(path: Path, option: str, number: int | None, descriptions: Sequence[str]) -> int:
    """The index of the scan that the user chose, or of the only one."""
    if len(descriptions) == 1 and number in (None, 1):
        return 0
    if number is None:
        raise SeveralScans(path, option, descriptions)
    if not 1 <= number <= len(descriptions):
        raise CausaugError(f"{path} has no {option} {number}: choose from 1 to {len(descriptions)}.")
    return number - 1


def pick_frame(path: Path, choice: ReadOptions, frames: int) -> int:
    if frames == 1:
        return 0
    return pick(path, "frame", choice.frame, [f"frame {number + 1}" for number in range(frames)])


def check_size(path: Path, shape: Sequence[int], claimed_bytes: int = 0, available_bytes: int = 0) -> None:
    """Refuse, before anything is allocated, a scan that is too large or larger than its file."""
    size = " x ".join(map(str, shape))
    if math.prod(shape) > MAX_VOXELS or max(shape) > MAX_SIDE:
        raise CausaugError(
            f"{path} claims {size} voxels, over the limit of 512 x 512 x 8,192 in all or {MAX_SIDE:,} a side; "
            "crop it, or export it again if its header is damaged."
        )
    if claimed_bytes > available_bytes or min(shape) < 1:
        raise CausaugError(f"{path} is cut short: it cannot hold its {size} voxels; copy or export it again.")


def no_sides_note(path: Path) -> str:
    return f"{path.name} has no orientation in its header, so left and right may be swapped."


def mm_per(unit: str) -> float | None:
    """The length of a unit as headers spell it; None for one that is no length, such as `pixel`."""
    word = unit.strip(' "').lower().replace("\\u00b5", "u").replace("\u00b5", "u").replace("\u03bc", "u")
    return _MM_PER_UNIT.get(word.removesuffix("s").replace("metre", "meter"))


def starts_like_dicom(start: bytes) -> bool:
    """Old exports have no preamble, and start with a tag of group 2 or 8."""
    if start.startswith(GZIP_MAGIC):
        with suppress(zlib.error):
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, DICOM_START_BYTES)
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def grey(path: Path, colour: Array) -> Array:
    """One channel from RGB on the last axis. Grey saved as RGB keeps its exact values."""
    if colour.shape[-1] not in (3, 4):
        raise CausaugError(f"{path} has {colour.shape[-1]} values per pixel; save one channel of it.")
    red, green, blue = np.moveaxis(colour[..., :3], -1, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return np.ascontiguousarray(red)
    return np.asarray(colour[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32))
