"""A scan: intensities on a grid."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.terms import Modality


@dataclass(frozen=True, eq=False)
class Scan:
    """A volume or a 2D image. It holds no name or id of the patient."""

    voxels: Array = field(repr=False)
    """Three axes in the file's order. CT is in HU, and bone is bright in X-rays."""
    geometry: Geometry
    modality: Modality = "other"
    path: Path | None = None
    notes: tuple[str, ...] = ()
    """What the user should know about how the file was read."""
    picked: int | None = None
    """Which series or frame it is, if the path holds several."""
