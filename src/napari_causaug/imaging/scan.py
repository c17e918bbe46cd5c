"""A scan: intensities on a grid."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_causaug.hashing import digest
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.identity import Authorship, Provenance
from napari_causaug.imaging.terms import Modality

_ID_SAMPLES = 64
"""Along each axis."""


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

    @cached_property
    def id(self) -> str:
        """A hash of the voxels, the same in every format and voxel order."""
        upright = self.geometry.upright(self.voxels)
        strides = (slice(None, None, max(1, length // _ID_SAMPLES)) for length in upright.shape)
        sample = np.ascontiguousarray(upright[*strides], "<f4")
        return digest(upright.shape, hashlib.sha256(sample.data).hexdigest())

    def provenance(self, authors: Mapping[int, Authorship]) -> Provenance:
        """That of a mask that is made on this scan."""
        source = self.geometry.dicom_source
        return Provenance(authors, self.id, source.identity if source else None)
