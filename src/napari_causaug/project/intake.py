"""Taking whatever a user drops into a project: datasets, scans, and masks for them."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.dataset import is_dataset, read_dataset
from napari_causaug.data.layouts import parallel_folders, read_layout
from napari_causaug.errors import Cancelled, CausaugError, Progress, silent
from napari_causaug.files import file_name
from napari_causaug.hashing import content_key
from napari_causaug.imaging.case_names import distinct_names
from napari_causaug.imaging.finding import FoundImage, find, scan_unless_mask
from napari_causaug.imaging.formats.stored import SeveralScans
from napari_causaug.imaging.identity import OtherPatient
from napari_causaug.imaging.io import read_provenance, stem
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import READABLE
from napari_causaug.project.arrivals import AT_ONCE, Arrival, at_once, take
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.matching import Matcher, structure_named_by
from napari_causaug.project.project import Project
from napari_causaug.project.records import CaseRecord
from napari_causaug.project.sources import mask_on
from napari_causaug.project.storing import Store, is_bare
from napari_causaug.threads import overlapped

T = TypeVar("T")

_COMMIT_SECONDS = 3.0
"""A long drop lets go of the project this often, so that the viewer can list its cases and save strokes."""
_COMMIT_SHARE = 0.1
_LOCK_POLL_SECONDS = 0.1
"""Whoever waits for the lock looks at least this often."""


@dataclass
class Intake:
    """What came of a drop."""

    shown: str | None = None
    """The id of the case to show."""
    notes: list[str] = field(default_factory=list)


def take_in(
    project: Project,
    paths: Sequence[Path],
    current: ProjectCase | None = None,
    progress: Progress = silent,
    *,
    ignore_identity: bool = False,
    **choice: int,
) -> Intake:
    """Add scans as cases, and give each mask to its own. One bad file among several does not stop the others.

    A mask that shows no case of its own goes to the only scan that came with it, or else to the `current` case.
    With `ignore_identity`, so does one that seems to be another's.
    """
    drop, known, loose = _Drop(project, progress), len(project.manifest.cases), list[Path]()
    for path in paths:
        if dataset := dataset_in(path):
            drop.add_dataset(dataset)
        else:
            loose.append(path)
    found = find(loose, exclude=[project.folder], progress=progress)
    only_loose = len(loose) == len(paths)
    if only_loose and not found.items:
        raise CausaugError(found.notes[0] if found.notes else f"{paths[0]} holds no scans: use {READABLE}.")
    drop.notes += found.notes
    drop.alone = only_loose and len(found.items) == 1
    masks = drop.add_scans(found.items, choice)
    cases = project.cases
    dropped = [case for case in cases if case.id in drop.scans]
    default = (dropped[0] if len(dropped) == 1 else None) if dropped or not only_loose else current
    masked = drop.add_masks(masks, cases, default, insists=ignore_identity)
    return Intake(next((case.id for case in (*cases[known:], *dropped)), next(iter(masked), None)), drop.notes)


def dataset_in(path: Path) -> Dataset | None:
    """The dataset that a dropped folder is. A folder that only looks a little like one is taken file by file."""
    if not is_dataset(path):
        return None
    try:
        return read_dataset(path, unlabelled=True)
    except CausaugError:
        several = any(len(masks) > 1 for masks in read_layout(path).pairing.masks.values())
        if parallel_folders(path) and not several:
            raise
        return None


class _Drop:
    def __init__(self, project: Project, progress: Progress) -> None:
        self.project, self.progress = project, progress
        self.alone = False
        """Whether it is one file, whose fault or question is then raised and not noted."""
        self.notes: list[str] = []
        self.scans: dict[str, Path] = {}
        """The dropped ones, by case id."""
        records = {case.id: CaseRecord.load(case.record) for case in project.cases}
        self._there = {(record.scan, record.stem): case_id for case_id, record in records.items()}

    def _note(self, path: Path, error: CausaugError) -> None:
        if self.alone:
            raise error
        if isinstance(error, SeveralScans):
            self.notes.append(f"{path} holds several scans; drop it alone to pick one.")
        elif isinstance(error, OtherPatient):
            self.notes.append(f"{error.cause}, and is left out; to insist, drop it alone on its case.")
        else:
            self.notes.append(str(error))

    def _in_turns(
        self, items: Sequence[T], read: Callable[[T], Arrival | None], activity: str, dataset: Dataset | None = None
    ) -> None:
        """Read and store `items`. What is done stays done if the user cancels."""
        done, turn, cancelled = 0, _COMMIT_SECONDS, False
        while done < len(items) and not cancelled:
            with self.project.storing(list_later=True) as store:
                end = time.monotonic() + turn
                try:
                    while done < len(items) and time.monotonic() < end:
                        self.progress(done / len(items), f"{activity} {done + 1} of {len(items)}")
                        self._store(store, at_once(read, items[done : done + AT_ONCE]), dataset)
                        done += AT_ONCE
                except Cancelled:
                    cancelled = True
                committing = time.monotonic()
            turn = max(_COMMIT_SECONDS, (time.monotonic() - committing) / _COMMIT_SHARE)
            time.sleep(_LOCK_POLL_SECONDS * (done < len(items)))
        if items:
            self.project.list_states()
        if cancelled:
            raise Cancelled

    def _store(self, store: Store, read: Sequence[Arrival | None], dataset: Dataset | None) -> None:
        arrivals = list(filter(None, read))
        scans = [(each, each.scan.path) for each in arrivals if not each.case_id and each.scan.path]
        for each, path in scans:
            if (case_id := self._there.pop((each.scan.id, stem(path)), "")) in store.cases:
                each.case_id = case_id
                each.notes.append(f"{path} is in this project already, as {store.cases[case_id].name}.")
        for each in (each for each in arrivals if each.case_id and not self.alone):
            # It may have been corrected here since. Dropped alone, it is meant to come back.
            taken = CaseRecord.load(store.case(each.case_id).record).imported
            each.masks = [mask for mask in each.masks if not (taken and mask.path and content_key(mask.path) in taken)]
        take(store, arrivals, dataset)
        self.scans |= {each.case_id: path for each, path in scans}
        self.notes += (note for each in arrivals for note in each.notes)

    def add_dataset(self, dataset: Dataset) -> None:
        def read(case: Case) -> Arrival | None:
            try:
                return Arrival.of_case(dataset, case)
            except CausaugError as error:
                self._note(case.scan, error)
                return None

        self._in_turns(dataset.cases, read, "Copying scan", dataset)
        self.notes += dataset.notes

    def _named(self, items: Sequence[FoundImage]) -> list[FoundImage]:
        """Only another scan of its name makes a case's name longer, so the masks among namesakes are found first."""

        def sorted_out(item: FoundImage) -> FoundImage:
            self.progress(0, "Looking for masks")
            shares_name = item.name != file_name(stem(item.named_after or item.path)) and item.path.is_file()
            with suppress(CausaugError):
                return replace(item, is_mask=item.is_mask or (shares_name and scan_unless_mask(item.path) is None))
            return item

        found = at_once(sorted_out, items)
        names = iter(distinct_names([item.named_after or item.path for item in found if not item.is_mask]))
        return [item if item.is_mask else replace(item, name=next(names)) for item in found]

    def add_scans(self, items: Sequence[FoundImage], choice: dict[str, int]) -> list[Path]:
        """Returns the masks among `items`."""
        masks = set()

        def read(item: FoundImage) -> Arrival | None:
            try:
                options = {"progress": self.progress, **choice} if self.alone else {"series": item.series}
                if scan := None if item.is_mask else scan_unless_mask(item.path, **options):
                    return Arrival(item.name, scan, notes=list(scan.notes))
                masks.add(item.path)
            except CausaugError as error:
                self._note(item.path, error)
            return None

        self._in_turns(self._named(items), read, "Reading file")
        return [item.path for item in items if item.path in masks]

    def add_masks(
        self, paths: Sequence[Path], cases: Sequence[ProjectCase], default: ProjectCase | None, *, insists: bool
    ) -> list[str]:
        """Returns the ids of the cases that they belong to."""
        matcher, by_case = (
            Matcher(cases if paths else (), self.scans, paths),
            defaultdict[ProjectCase, list[Path]](list),
        )

        def owner(path: Path, progress: Progress) -> ProjectCase:
            progress(0, "Finding each mask's case")
            return default if insists and default else matcher.case_of(path, read_provenance(path), default)

        # This reads the scan that lies beside each mask.
        for path, found in zip(paths, overlapped(owner, paths, self.progress), strict=True):
            try:
                by_case[found.result()].append(path)
            except CausaugError as error:
                self._note(path, error)

        def read(case: ProjectCase) -> Arrival | None:
            try:
                scan = case.read()
            except CausaugError as error:
                self._note(case.scan, error)
                return None
            files = self._unrivalled(by_case[case], case)
            masks = _named_by_files(filter(None, (self._read_mask(path, case, scan, insists) for path in files)), case)
            return Arrival(case.name, scan, masks, case.id, notes=[note for mask in masks for note in mask.notes])

        self._in_turns(list(by_case), read, "Adding the mask of case")
        return [case.id for case in by_case]

    def _unrivalled(self, paths: Sequence[Path], case: ProjectCase) -> Iterator[Path]:
        """Of files of one name from several folders, only one that lies with the case's scan can be its mask."""
        names, own = Counter(map(stem, paths)), self.scans.get(case.id)
        for path in paths:
            if names[stem(path)] == 1 or (own and own.parent in path.parents[:2]):
                yield path
            else:
                self._note(path, OtherPatient(f"{path} is one of several masks of its name for {case.name}"))

    def _read_mask(self, path: Path, case: ProjectCase, scan: Scan, insists: bool) -> Mask | None:
        try:
            return mask_on(path, scan, case.name, ignore_identity=insists)
        except CausaugError as error:
            self._note(path, error)
            return None


def _named_by_files(masks: Iterable[Mask], case: ProjectCase) -> list[Mask]:
    """Bare values may be named by their file, as in `c1_spleen.nii.gz`. Else they mean the project's structures."""
    found = [_named(mask, case, whole=False) for mask in masks]
    rivals = sum(len(mask.structures) == 1 and is_bare(mask) for mask in found) > 1
    return [_named(mask, case, whole=True) if rivals and len(mask.structures) == 1 else mask for mask in found]


def _named(mask: Mask, case: ProjectCase, *, whole: bool) -> Mask:
    name = structure_named_by(mask.path, case, whole=whole) if mask.path and is_bare(mask) else ""
    values = [each.value for each in mask.structures] or [1]
    # A first mask with a value for each of the project's structures is all of them, whatever it is called.
    if not name or (len(values) > 1 and not case.mask and len(values) >= len(case.listed)):
        return mask
    names = [name] if len(values) == 1 else [f"{name} {value}" for value in values]
    return replace(mask, structures=tuple(map(Structure.named, values, names)))
