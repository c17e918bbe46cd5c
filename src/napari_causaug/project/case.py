"""A case, and the cases of a dataset or a project."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_causaug.imaging.io import read_mask, read_scan
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Modality

Split = Literal["train", "validate", "test"]
State = Literal["unlabelled", "partly drawn", "predicted", "approved"]


@dataclass(frozen=True)
class Case:
    """One scan, with its mask if it has one."""

    name: str
    scan: Path
    mask: Path | None = None
    subject: str = ""
    modality: Modality | None = None
    series: int | None = None
    split: Split = "train"
    state: State = "approved"

    @property
    def teaches(self) -> bool:
        """Whether a person stands behind its mask. A prediction that nobody approved is never learned from."""
        return self.mask is not None and self.state in ("partly drawn", "approved")

    @property
    def trains(self) -> bool:
        return self.teaches and self.split == "train"

    def read(self) -> Scan:
        return read_scan(self.scan, modality=self.modality, series=self.series)

    def read_mask(self, scan: Scan | None = None) -> Mask:
        """Its true mask, with its structures' names, and on the grid of `scan` if that is given."""
        assert self.mask
        return read_mask(self.mask, scan)


@dataclass(frozen=True)
class Dataset:
    cases: tuple[Case, ...]
    structures: tuple[Structure, ...] = ()
    """Empty if only the masks can tell."""
    ignore: int | None = None
    """The label of voxels that nobody annotated."""
    notes: tuple[str, ...] = ()
