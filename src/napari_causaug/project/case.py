"""A project's case, whose record gives its mask's values their meaning."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_causaug.data.case import Case
from napari_causaug.errors import Progress, silent
from napari_causaug.imaging.identity import DicomSource
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.project.records import CaseRecord, StoredMask, read_stored


@dataclass(frozen=True, kw_only=True)
class ProjectCase(Case):
    """A case with an id, which its name only labels."""

    records_absence = True

    id: str
    record: Path = field(repr=False)
    listed: tuple[Structure, ...] = field(repr=False, compare=False)
    """The project's structures."""
    origin: DicomSource | None = field(repr=False)
    rejected: str = ""
    problem: str = ""
    notes: tuple[str, ...] = ()
    """These three are as in its record."""

    @property
    def is_ground_truth(self) -> bool:
        """Whether a person stands behind its mask, and none has rejected it."""
        return super().is_ground_truth and not self.rejected

    def read(self, progress: Progress = silent) -> Scan:
        """Its scan. If that came from DICOM, its masks can be written as DICOM for as long as that is in place."""
        scan = super().read(progress)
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
        return read_stored(self.mask, CaseRecord.load(self.record), self.listed, self.state, scan)

    def whole_mask(self, scan: Scan | None = None) -> Mask:
        """In the project's values, with its predictions."""
        return self.stored(scan).mask

    @property
    def training_key(self) -> tuple[object, ...]:
        """What decides `read_mask`, beside the file and the list of structures. Empty if nothing does."""
        record = CaseRecord.load(self.record)
        meanings = record.meanings(self.listed)
        found: list[tuple[object, ...]] = []
        for value in (each.value for each in record.structures):
            author = record.author(value, self.state)
            means = meanings[value].value if value in meanings and author.is_ground_truth else None
            if author.plane or author.absent:
                found.append((value, means, author.plane, author.slices, author.approved, author.absent))
            elif means != value:
                found.append((value, means, None, ()))
        return tuple(found)
