"""What a project knows of a case beside `project.toml`: whose scan it is, and what each value of its mask means.

A record is `records/ID.json`. It binds the mask's values to structure ids, so that no renaming, renumbering or
removal in `project.toml` can give old voxels a new meaning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from napari_causaug.data.case import State
from napari_causaug.files import stamp
from napari_causaug.hashing import content_key
from napari_causaug.imaging.identity import Authorship, DicomIdentity, Provenance
from napari_causaug.imaging.io import read_mask
from napari_causaug.imaging.mask import Mask, Structure, label_type
from napari_causaug.imaging.naming import namesake, relabel
from napari_causaug.imaging.scan import Scan
from napari_causaug.versioned import Versioned


class CaseRecord(Versioned):
    """One case's identity, and the provenance of its mask."""

    scan: str = ""
    """`Scan.id`; empty for a case of a version 1 project."""
    dicom: DicomIdentity | None = None
    stem: str = ""
    """The name of the file that the scan came from."""
    folder: str = ""
    """A hash of that file's folder, which tells patients of the same file name apart."""
    mask: str = ""
    """The content key of the mask that the rest describes. Another one shows another program's edit."""
    structures: tuple[Structure, ...] = ()
    """Those that the mask covers, with their values in its file."""
    authors: dict[int, Authorship] = {}
    state: State = "unlabelled"
    """As the product last set it. Where `project.toml` says otherwise, the user has decided so."""
    file: str = ""
    """The mask's path in the project."""
    revision: int = 0
    """Counts changes of `file` and `state`. A `project.toml` with a lower one is out of date, and no decision."""
    imported: tuple[str, ...] = ()
    """The content keys of the mask files that were dropped for it."""
    rejected: str = ""
    """Why a person has found the mask wrong. Approving it, or another mask, ends that."""
    problem: str = ""
    """Why the last job that tried to segment it could not."""
    notes: tuple[str, ...] = ()
    """What was said of its prediction."""

    @classmethod
    def load(cls, path: Path) -> "CaseRecord":
        """An empty one where there is none, as for a case that was added by hand."""
        return _read_record(path, found) if (found := stamp(path)) else cls()

    def author(self, value: int, state: State) -> Authorship:
        """Of a value in the mask's file, given the case's `state` in `project.toml`."""
        known = self.authors.get(value)
        if known and state in (self.state, "unlabelled"):
            return known
        known = known or Authorship("drawn" if state == "partly drawn" else "imported")
        return with_state(known, state)

    def meanings(self, listed: Sequence[Structure]) -> dict[int, Structure]:
        """The project's structure for each of the file's values that still has one."""
        return _meanings(self.structures, listed)


@lru_cache(maxsize=20_000)
def _read_record(path: Path, written: object) -> CaseRecord:
    return CaseRecord.read(path)


def _meanings(own: Sequence[Structure], listed: Sequence[Structure]) -> dict[int, Structure]:
    ids = {each.id for each in own}
    found = {each.value: namesake(each, [it for it in listed if it.id == each.id or it.id not in ids]) for each in own}
    return {value: match for value, match in found.items() if match}


def with_state(author: Authorship, state: State | None) -> Authorship:
    """`author` after the user has given its mask this state."""
    match state:
        case "approved":
            return replace(author, approved=True)
        case "predicted":
            return replace(author, made_by="predicted", approved=False)
        case "partly drawn":
            return replace(author, made_by="drawn" if author.made_by == "predicted" else author.made_by, approved=False)
    return author


def state_of(mask: Mask) -> State:
    """The state of a case with this mask. An empty one has none to speak of, unless it is truly empty."""
    authors, absent = mask.provenance.authors, mask.absent
    drawn = [authors[each.value] for each in mask.drawn_only().structures]
    empty = list(authors.values()) if mask.geometry.is_flat else [authors[each.value] for each in absent]
    if any(each.approved for each in drawn or empty):
        return "approved"
    if any(each.is_ground_truth for each in (*drawn, *(authors[each.value] for each in absent))):
        return "partly drawn"
    return "predicted" if mask.provenance.unapproved else "unlabelled"


@dataclass(frozen=True)
class StoredMask:
    """A case's mask as it is on disk."""

    mask: Mask
    """In the project's values, listing the structures that it covers."""
    version: str = ""
    """The file's content key; empty if there is no file."""
    removed: Mask | None = None
    """What it shows of structures that the project no longer lists, in the file's values."""

    def listing(self, structures: Sequence[Structure]) -> Mask:
        """The mask with room for all the project's `structures`, whether it covers them or not."""
        labels = self.mask.labels.astype(label_type(structures), copy=False)
        return replace(self.mask, labels=labels, structures=tuple(structures), layers=())


def read_stored(
    path: Path, record: CaseRecord, listed: Sequence[Structure], state: State, scan: Scan | None
) -> StoredMask:
    """The mask at `path`, in the values of the project's `listed` structures."""
    version = content_key(path)
    raw = read_mask(path, scan, ignore_identity=version == record.mask)
    own, authors = {each.value: each for each in record.structures}, dict[int, Authorship]()
    if version != record.mask:
        # Another program wrote it. Its header is believed, and a value that is new means what the project says.
        by_value = {each.value: each for each in listed}
        named = {each.value: each for each in raw.structures if each.has_name or each.id}
        own = named or own
        own = {each.value: by_value[each.value] for each in raw.structures if each.value in by_value} | own
        authors = {value: raw.provenance.authors[value] for value in raw.provenance.unapproved}
        # The header of the case's own prediction may be from before its approval.
        authors = {value: new for value, new in authors.items() if record.author(value, state).model != new.model}
    meanings = _meanings(list(own.values()), listed)
    authors = {value: record.author(value, state) for value in own} | authors
    if record.mask not in ("", version):
        authors = {value: replace(author, edited=True) for value, author in authors.items()}
    raw = replace(raw, provenance=Provenance(authors, record.scan, record.dicom))
    gone: Mapping[int, Structure] = {
        each.value: own.get(each.value, each) for each in raw.structures if each.value not in meanings
    }
    return StoredMask(relabel(raw, meanings), version, relabel(raw, gone).drawn_only() if gone else None)
