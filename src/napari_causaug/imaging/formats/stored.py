"""What every format's reader returns, and the limits that all of them keep."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.imaging.formats.mask_info import MaskInfo
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Modality

MAX_VOXELS = 512 * 512 * 8192
MAX_SIDE = 16384
MAX_FILES = 100_000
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

    def pick_frame(self, path: Path, frames: int) -> int:
        """The index of the volume to read, of a file that has this many."""
        return 0 if frames == 1 else pick(path, "frame", self.frame, [f"frame {n + 1}" for n in range(frames)])


@dataclass(frozen=True)
class StoredImage:
    """A file's voxels, slowest axis first, before they are taken as a scan or as a mask."""

    voxels: Array
    geometry: Geometry
    info: MaskInfo = field(default_factory=MaskInfo)
    notes: tuple[str, ...] = ()
    layers: tuple[Array, ...] = ()
    modality: Modality | None = None

    @classmethod
    def of(cls, image: Scan | Mask) -> "StoredImage":
        """What a file keeps of a scan or a mask."""
        if isinstance(image, Scan):
            return cls(image.voxels, image.geometry)
        return cls(
            image.labels, image.geometry, MaskInfo(image.structures, image.provenance), image.notes, image.layers
        )

    @property
    def mask(self) -> Mask:
        """The voxels taken as labels, unchecked."""
        info = self.info
        return Mask(self.voxels, self.geometry, info.structures, None, self.notes, self.layers, info.provenance)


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
    """The warning for a volume whose header does not say where the patient's left is."""
    return f"{path.name} has no orientation in its header, so left and right may be swapped."


def mm_per(unit: str) -> float | None:
    """The length of a unit as headers spell it; None for one that is no length, such as `pixel`."""
    word = unit.strip(' "').lower().replace("\\u00b5", "u").replace("\u00b5", "u").replace("\u03bc", "u")
    return _MM_PER_UNIT.get(word.removesuffix("s").replace("metre", "meter"))


def grey(path: Path, colour: Array) -> Array:
    """One channel from RGB on the last axis. Grey saved as RGB keeps its exact values."""
    if colour.shape[-1] not in (3, 4):
        raise CausaugError(f"{path} has {colour.shape[-1]} values per pixel; save one channel of it.")
    red, green, blue = np.moveaxis(colour[..., :3], -1, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return np.ascontiguousarray(red)
    return np.asarray(colour[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32))
