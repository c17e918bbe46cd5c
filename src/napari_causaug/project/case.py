"""A case, and the cases of a dataset or a project."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from napari_causaug.errors import Progress, silent
from napari_causaug.imaging.identity import DicomSource
from napari_causaug.imaging.io import read_mask, read_scan
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.naming import relabel
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Modality
from napari_causaug.project.records import CaseRecord, State, StoredMask, read_stored

__all__ = ["Case", "Dataset", "Split", "State"]

Split = Literal["train", "validate", "test"]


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
    id: str = ""
    """Like the fields below, only a project's case has it."""
    record: Path | None = field(default=None, repr=False)
    listed: tuple[Structure, ...] = field(default=(), repr=False, compare=False)
    """The project's structures."""
    origin: DicomSource | None = field(default=None, repr=False)

    @property
    def teaches(self) -> bool:
        """Whether a person stands behind its mask. A prediction that nobody approved is never learned from."""
        return self.mask is not None and self.state in ("partly drawn", "approved")

    @property
    def trains(self) -> bool:
        """Whether training learns from it, and does not just check on it."""
        return self.teaches and self.split == "train"

    def read(self, progress: Progress = silent) -> Scan:
        """Its scan. If that came from DICOM, its masks can be written as DICOM for as long as that is in place."""
        scan = read_scan(self.scan, modality=self.modality, series=self.series, progress=progress)
        if self.origin is None:
            return scan
        source = replace(self.origin, identity=CaseRecord.load(self.record).dicom, copy=self.scan)
        return replace(scan, geometry=replace(scan.geometry, dicom_source=source))

    def stored(self, scan: Scan | None = None) -> StoredMask:
        """Its whole mask, with the predictions in it, on the grid of `scan`. Without a mask, it needs the `scan`."""
        if self.mask is None:
            assert scan
            empty = np.zeros(scan.geometry.shape, np.uint8)
            return StoredMask(Mask(empty, scan.geometry, (), provenance=scan.provenance({}), scan_path=scan.path))
        if self.record is None:
            return StoredMask(read_mask(self.mask, scan))
        return read_stored(self.mask, CaseRecord.load(self.record), self.listed, self.state, scan)

    def read_mask(self, scan: Scan | None = None) -> Mask:
        """Its true mask, with its structures' names: all but the predictions that nobody has approved."""
        mask = self.stored(scan).mask
        if left_out := mask.provenance.unapproved:
            return relabel(mask, {each.value: each for each in mask.structures if each.value not in left_out})
        return mask

    @property
    def training_key(self) -> tuple[object, ...]:
        """What decides `read_mask`, beside the file and the list of structures. Empty if nothing does."""
        record = CaseRecord.load(self.record)
        meanings = record.meanings(self.listed)
        found = []
        for value in (each.value for each in record.structures):
            author = record.author(value, self.state)
            means = meanings[value].value if value in meanings and author.teaches else None
            if means != value or author.plane:
                found.append((value, means, author.plane, author.slices))
        return tuple(found)


@dataclass(frozen=True)
class Dataset:
    """Cases that share their structures."""

    cases: tuple[Case, ...]
    structures: tuple[Structure, ...] = ()
    """Empty if only the masks can tell."""
    ignore: int | None = None
    """The label of voxels that nobody annotated."""
    notes: tuple[str, ...] = ()
