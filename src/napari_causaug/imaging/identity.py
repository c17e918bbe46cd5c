"""Whose scan it is, and who made a mask. Only hashes are kept: never a patient's name or id."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.terms import Plane

LOW_QUALITY = 70
"""A structure whose quality estimate is under this is flagged for checking."""


class OtherPatient(CausaugError):
    """A mask does not belong to the scan that it was to be put on. The user may insist."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(f"{cause}; use its own scan, or insist with --ignore-identity.")


@dataclass(frozen=True)
class DicomIdentity:
    """Hashes of what a DICOM header says of its origin. Each is empty where the header does not say."""

    frame: str = ""
    """Of the frame of reference."""
    study: str = ""
    series: str = ""
    patient: str = ""
    """Once salted with the frame of reference and once with the study: a short id could be guessed from its hash."""

    def conflict(self, other: "DicomIdentity") -> str:
        """What shows that the two do not share a patient and a place: empty if nothing does."""
        if self.frame and other.frame:
            if self.frame != other.frame:
                return "another patient or frame of reference"
        elif self.study and other.study:
            if self.study != other.study:
                return "another patient or study"
        elif self.frame or self.study or other.frame or other.study:
            return ""  # The patients' hashes have no salt in common.
        own, others = set(self.patient.split()), set(other.patient.split())
        return "another patient" if own and others and not own & others else ""


def check_identity(mask: Path | str, own: DicomIdentity | None, source: "DicomSource | None") -> None:
    """Refuse the `mask` with this identity unless it may lie on `source`."""
    if own and source and source.identity and (conflict := own.conflict(source.identity)):
        raise OtherPatient(f"{mask} belongs to {conflict} than {source.path}")


@dataclass(frozen=True)
class DicomSource:
    """The series that a scan was read from, so that a DICOM mask can refer to it."""

    path: Path
    series: int | None = None
    identity: DicomIdentity | None = None
    """None for a case of a version 1 project, whose series is then recognised by the voxels of `copy`."""
    copy: Path | None = None


@dataclass(frozen=True)
class Authorship:
    """How one structure of a mask came to be."""

    made_by: Literal["drawn", "clicked", "imported", "predicted"]
    """A clicked one was made by a person with the click model."""
    model: str = ""
    """The name of the model that predicted it."""
    edited: bool = False
    """Whether somebody has changed it since it was clicked, imported or predicted."""
    approved: bool = False
    plane: Plane | None = None
    slices: tuple[int, ...] = ()
    """Those of `plane` that it was drawn on, counted from the head, front or right. Without a plane it covers all."""
    quality: int | None = None
    """From 0 to 100: the Dice that its model expected of it. None if the model did not find it."""
    voxels: int | None = None
    """Its size when `quality` was estimated. Another size shows an edit, also one by another program."""
    absent: bool = False
    """Whether a person has said that the scan does not show it, as of a removed kidney."""

    @property
    def is_ground_truth(self) -> bool:
        """Whether a person stands behind it. A prediction that nobody approved is never learned from."""
        return self.approved or self.made_by != "predicted"


@dataclass(frozen=True)
class Provenance:
    """What is known of a mask's origin. The product's own files carry it in their headers."""

    authors: Mapping[int, Authorship] = field(default_factory=dict)
    """By structure value. A structure of another program's file has no entry."""
    scan: str = ""
    """The `Scan.id` of the scan that it was made on."""
    dicom: DicomIdentity | None = None

    @property
    def unapproved(self) -> set[int]:
        """The values of the predictions that nobody has approved."""
        return {value for value, author in self.authors.items() if not author.is_ground_truth}

    @property
    def model(self) -> str:
        """The names of the models that predicted any of it, with spaces between."""
        return " ".join(sorted({each.model for each in self.authors.values()} - {""}))

    def without_slices(self) -> "Provenance":
        """For another grid, on which the numbers of the slices that were drawn on mean nothing."""
        return replace(self, authors={key: replace(each, plane=None, slices=()) for key, each in self.authors.items()})
