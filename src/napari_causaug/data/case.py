"""A case, and the cases of a dataset or a project."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from napari_causaug.errors import Progress, silent
from napari_causaug.imaging.io import read_mask, read_scan
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.naming import relabel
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
    records_absence: ClassVar[bool] = False
    """Whether it says what is absent. In a plain dataset, a lesion that a mask lacks is taken to be."""

    @property
    def is_ground_truth(self) -> bool:
        """Whether a person stands behind its mask. A prediction that nobody approved is never learned from."""
        return self.mask is not None and self.state in ("partly drawn", "approved")

    @property
    def trains(self) -> bool:
        """Whether training learns from it, and does not just check on it."""
        return self.is_ground_truth and self.split == "train"

    def read(self, progress: Progress = silent) -> Scan:
        """Its scan."""
        return read_scan(self.scan, modality=self.modality, series=self.series, progress=progress)

    def whole_mask(self, scan: Scan | None = None) -> Mask:
        """Its mask with the predictions in it, on the grid of `scan` if that is given."""
        assert self.mask
        return read_mask(self.mask, scan)

    def read_mask(self, scan: Scan | None = None) -> Mask:
        """Its true mask, with its structures' names: all but the predictions that nobody has approved."""
        mask = self.whole_mask(scan)
        if left_out := mask.provenance.unapproved:
            return relabel(mask, {each.value: each for each in mask.structures if each.value not in left_out})
        return mask

    @property
    def training_key(self) -> tuple[object, ...]:
        """What decides `read_mask`, beside the file and the list of structures. Empty if nothing does."""
        return ()


@dataclass(frozen=True)
class Dataset:
    """Cases that share their structures."""

    cases: tuple[Case, ...]
    structures: tuple[Structure, ...] = ()
    """Empty if only the masks can tell."""
    ignore: int | None = None
    """The label of voxels that nobody annotated."""
    notes: tuple[str, ...] = ()
