"""Writing scans and masks into a project's folder, during one change of its manifest."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from napari_causaug.data.case import Split, State
from napari_causaug.errors import CausaugError
from napari_causaug.files import file_name
from napari_causaug.hashing import content_key, digest, new_id
from napari_causaug.imaging.align import align
from napari_causaug.imaging.case_names import folded
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import Authorship, OtherPatient, check_identity
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.labels import MAX_STRUCTURES, name_values
from napari_causaug.imaging.mask import Mask, Structure, free_value, label_type, name_key
from napari_causaug.imaging.naming import counterpart, namesake, relabel
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Plane
from napari_causaug.imaging.writing import write_own
from napari_causaug.project import history, merging
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.manifest import CaseEntry, Manifest, with_ignore
from napari_causaug.project.records import CaseRecord, StoredMask, state_of, with_state

IMPORTED = Authorship("imported", approved=True)
"""Of a mask from another program: the user vouches for it by bringing it."""
_SAID_NOTES = 4


def folder_key(path: Path) -> str:
    """A hash of the folder that holds `path`. Its name may be a patient's."""
    return digest(str(path.resolve().parent))


def check_made_on(mask: Mask, scan: Scan, owner: str) -> None:
    """Refuse a mask that says that it was made on another scan, unless DICOM puts both in one patient and place."""
    own, source = mask.provenance, scan.geometry.dicom_source
    name = mask.path or "This mask"
    check_identity(name, own.dicom, source)
    if own.dicom and own.dicom.frame and source and source.identity and own.dicom.frame == source.identity.frame:
        return
    if own.scan not in ("", scan.id):
        raise OtherPatient(f"{name} was made on another scan than {owner}")


def is_bare(mask: Mask) -> bool:
    """Whether it has only values: no name, id or author says what they are."""
    return not (mask.provenance.authors or any(each.has_name or each.id for each in mask.structures))


class Store:
    """Files are written at once; `applied_to` then gives what the manifest must say of them.

    `put_scan` and `put_masks` may run for several cases at once, on threads, once `meanings` has seen the masks.
    """

    def __init__(self, folder: Path, manifest: Manifest, *, can_list: bool = True) -> None:
        """Without `can_list`, the manifest is an earlier one, since `project.toml` cannot be read now."""
        self.folder, self._before, self._can_list = folder, manifest, can_list
        self.structures, self.ignore = list(manifest.structures), manifest.ignore
        self.cases = {each.id: each for each in manifest.cases}
        self._taken: set[str] = set()
        self._splits: dict[str, Split] = {}

    @property
    def changes(self) -> bool:
        """Whether the manifest has to be written."""
        before = self._before
        return (tuple(self.structures), tuple(self.cases.values()), self.ignore) != (
            before.structures,
            before.cases,
            before.ignore,
        )

    @property
    def changes_lists(self) -> bool:
        """Whether it has added to the manifest, which holds more than the cases' records then."""
        before = self._before
        return (len(self.structures), len(self.cases), self.ignore) != (
            len(before.structures),
            len(before.cases),
            before.ignore,
        )

    def applied_to(self, manifest: Manifest) -> Manifest:
        """`manifest` with the structures and cases that were added here, and the masks and states that were set."""
        before, cases = {each.id: each for each in self._before.cases}, {each.id: each for each in manifest.cases}
        for case_id, each in self.cases.items():
            if case_id not in before:
                cases[case_id] = each
            elif case_id in cases and each != before[case_id]:
                cases[case_id] = cases[case_id].changed(mask=each.mask, state=each.state, revision=each.revision)
        structures = (*manifest.structures, *self.structures[len(self._before.structures) :])
        return manifest.changed(
            structures=structures, cases=tuple(cases.values()), ignore=manifest.ignore or self.ignore
        )

    @property
    def listed(self) -> tuple[Structure, ...]:
        """The structures so far, and the label for what nobody annotated."""
        return with_ignore(self.structures, self.ignore)

    def case(self, case_id: str) -> ProjectCase:
        """As it stands within this change."""
        if case_id not in self.cases:
            raise CausaugError(f"This case is no longer listed in {self.folder}.")
        return self.cases[case_id].in_project(self.folder, self.listed)

    def meanings(self, new: Sequence[Structure], *, join: bool = True) -> dict[int, Structure]:
        """The project's structure for each value of `new`. With `join`, those that the project lacks are added."""
        found = {each.value: match for each in new if (match := namesake(each, self.listed))}
        for each in (each for each in new if each.value not in found):
            free = [other for other in self.listed if other not in found.values()]
            # Only a bare value may mean a structure of another name.
            match = None if each.has_name or each.id else counterpart(each, free, alone=len(new) == 1)
            if match or join:
                found[each.value] = match or self._add_structure(each)
            elif not each.has_name:
                listed = ", ".join(f"{known.name} = {known.value}" for known in self.structures)
                raise CausaugError(f"A mask has the value {each.value}, which is no listed structure ({listed}).")
        return found

    def _add_structure(self, new: Structure) -> Structure:
        if len(self.structures) == MAX_STRUCTURES or not self._can_list:
            raise CausaugError(f"{self.folder} cannot take another structure, such as {new.name}.")
        taken = new.value in {each.value for each in self.listed}
        value = free_value(self.structures, self.ignore) if taken else new.value
        name = new.name if new.has_name else Structure.named(value).name
        self.structures.append(replace(new, value=value, name=name, id=new.id or new_id()))
        return self.structures[-1]

    def add_ignore(self, value: int | None) -> None:
        """Give the project a label for what nobody annotated, if it has none."""
        if value and not self.ignore:
            self.ignore = free_value(self.structures) if value in {each.value for each in self.structures} else value

    def new_case(self, wanted: str, scan: Scan, subject: str = "", split: Split = "train") -> ProjectCase:
        """A case for `put_scan` to fill, with a name and files that no other has or had."""
        if not self._taken:
            files = [path for name in ("scans", "masks") for path in (self.folder / name).glob("*")]
            self._taken = set(map(folded, (*map(stem, files), *(each.name for each in self.cases.values()))))
            self._splits = {each.subject or each.name: each.split for each in self.cases.values()}
        names = (file_name(wanted) + f" {number}" * (number > 1) for number in count(1))
        name = next(each for each in names if folded(each) not in self._taken)
        self._taken.add(folded(name))
        subject = subject if subject not in ("", wanted) else name
        source = scan.geometry.dicom_source
        entry = CaseEntry.of(
            name=name,
            id=new_id(),
            scan=f"scans/{name}{'.png' if _fits_png(scan) else '.nii.gz'}",
            modality=scan.modality,
            split=self._splits.setdefault(subject, split),
            state="unlabelled",
            **({"subject": subject} if subject != name else {}),
            **({"origin": str(source.path), "series": source.series} if source else {}),
        )
        self.cases[entry.id] = entry
        return self.case(entry.id)

    def put_scan(self, case: ProjectCase, scan: Scan) -> None:
        """Never as a copy of the file, whose header may name the patient."""
        write_own(case.scan, scan)
        source = scan.geometry.dicom_source
        CaseRecord(
            scan=scan.id,
            dicom=source.identity if source else None,
            stem=stem(scan.path) if scan.path else "",
            folder=folder_key(scan.path) if scan.path else "",
        ).write(self.cases[case.id].record_in(self.folder))

    def discard_new_cases(self) -> None:
        """Take back all that `put_scan` and `put_masks` wrote for cases that the manifest does not list yet."""
        for case_id in self.cases.keys() - {each.id for each in self._before.cases}:
            case = self.case(case_id)
            for path in filter(None, (case.scan, case.mask, case.record)):
                path.unlink(missing_ok=True)
            del self.cases[case_id]

    def put_masks(
        self,
        case_id: str,
        scan: Scan,
        masks: Sequence[Mask],
        state: State | None = None,
        *,
        unknown: Authorship | None = None,
        join: bool = True,
        whole: bool = False,
    ) -> list[str]:
        """Add masks to a case's own, and return what to tell the user.

        Args:
            case_id: The case.
            scan: Its scan.
            masks: Each takes the place of the structures that it lists. One of bare values takes the place of all.
            state: The user's verdict on them, if any.
            unknown: The author of a structure of which its mask says nothing, if not the one that it replaces.
            join: Add structures that the project lacks; else they are left out.
            whole: They take the place of all structures.
        """
        case = self.case(case_id)
        try:
            before: StoredMask | None = case.stored(scan)
        except CausaugError:
            before = None  # A damaged mask must not block a good one.
        empty = replace(case, mask=None).stored(scan).mask
        mask, notes, given_so_far = before.mask if before else empty, list[str](), set[Structure]()
        for done, given in enumerate(masks):
            meanings = self.meanings(given.structures, join=join)
            if done and (is_bare(given) or given_so_far & {*meanings.values()}):
                # It replaces one that came with it, which must pass through the history too.
                options: dict[str, Any] = {"unknown": unknown, "join": join}
                first = self.put_masks(case_id, scan, masks[:done], state, **options)
                return first + self.put_masks(case_id, scan, masks[done:], state, **options)
            given_so_far |= {*meanings.values()}
            new, authors = relabel(align(given, scan.geometry, case.name), meanings), {}
            for each in new.structures:
                earlier = mask.provenance.authors.get(each.value, Authorship("drawn"))
                author = new.provenance.authors.get(each.value) or unknown or replace(earlier, plane=None, slices=())
                authors[each.value] = with_state(author, state)
            new = replace(new, provenance=replace(new.provenance, authors=authors))
            mask, said = merging.joined(empty if whole or (is_bare(given) and state != "predicted") else mask, new)
            notes += (f"{case.name}: {text}" for text in said[:_SAID_NOTES])
            if is_bare(given) and (named := [f"{at} is {each.name}" for at, each in meanings.items() if each.has_name]):
                notes.append(f"Values without a name are taken as in the project: {', '.join(named[:_SAID_NOTES])}.")
        if case.mask and case.mask.exists() and not (before and _same(before, mask)):
            notes.append(f"The earlier mask of {case.name} is kept as {history.keep(case.mask, before)}")
        self._write(case, mask, imported=[content_key(each.path) for each in masks if each.path and unknown])
        if state == "approved" or not (before and _same(before, mask)):
            self.note(case_id, rejected="", notes=())
        return notes

    def put_edit(
        self,
        case_id: str,
        scan: Scan,
        base: Mask,
        edit: Mask,
        last: StoredMask | None,
        plane: Plane | None,
        clicked: Collection[int],
    ) -> StoredMask:
        """Apply what was painted between `base` and `edit` to the mask as it is on disk, whoever wrote that.

        `last` is the result of this editor's previous edit. Any other mask on disk is kept in the history first.
        """
        case = self.case(case_id)
        record = CaseRecord.load(case.record)
        is_own = bool(last and case.mask and case.mask.exists() and content_key(case.mask) == last.version)
        # Reading a large mask again takes longer than all the rest.
        current = is_own and last and set(last.mask.structures) <= set(case.listed)
        if current and last and record.authors == last.mask.provenance.authors and case.state == record.state:
            before = last
        else:
            before = case.stored(scan)
        where = base.labels != edit.labels
        painted = edit.labels[where]
        values = [value for value in np.unique(painted).tolist() if value]
        named = {each.value: each for each in name_values(values, edit.structures)}
        meanings = self.meanings([named[value] for value in values])
        table = np.zeros(max(values, default=0) + 1, label_type(meanings.values()))
        table[values] = [meanings[value].value for value in values]
        own = {meanings[value].value if value in meanings else value for value in clicked}
        mask = merging.edited(before.mask, where, table[painted], list(meanings.values()), plane, own)
        if case.mask and (before.removed or not is_own) and (before.removed or before.mask.labels.any()):
            history.keep(case.mask, before)
        return self._write(case, mask)

    def approve(self, case_id: str, scan: Scan) -> None:
        """Approve all that the case's mask covers."""
        case = self.case(case_id)
        before = case.stored(scan)
        mask = before.mask
        if not (mask.labels.any() or mask.absent):
            if not mask.geometry.is_flat:
                raise CausaugError(f"Nothing is drawn on {case.name} yet; draw its structures, or mark them absent.")
            mask = merging.with_absent(mask, self.structures)
        known = mask.provenance.authors
        authors = {
            each.value: with_state(known.get(each.value, Authorship("drawn")), "approved") for each in mask.structures
        }
        approved = replace(mask, provenance=replace(mask.provenance, authors=authors))
        record = CaseRecord.load(case.record)
        same_values = record.meanings(case.listed) == {each.value: each for each in mask.structures}
        # The file stays as it is where it can, and with it the styled images that were drawn for it.
        outdated = before.removed or before.mask.provenance.unapproved
        untouched = before.version == record.mask != "" and same_values and not outdated
        if case.mask and before.removed:
            history.keep(case.mask, before)
        self._write(case, approved, file=not untouched)
        self.note(case_id, rejected="")

    def unapprove(self, case_id: str, scan: Scan, only: int | None = None) -> None:
        """Take back every approval, or `only` that of one value. A prediction is then one again."""
        case = self.case(case_id)
        before = case.stored(scan)
        made = before.mask.provenance
        if case.mask and before.removed:
            history.keep(case.mask, before)
        authors = {
            value: replace(each, approved=False) if only in (None, value) else each
            for value, each in made.authors.items()
        }
        self._write(case, replace(before.mask, provenance=replace(made, authors=authors)))

    def note(self, case_id: str, **fields: object) -> None:
        """Change what a case's record says about its mask."""
        path = self.case(case_id).record
        if (changed := (record := CaseRecord.load(path)).model_copy(update=fields)) != record:
            changed.write(path)

    def set_absent(self, case_id: str, scan: Scan, names: Sequence[str], *, absent: bool) -> list[str]:
        """Mark the structures with these names absent, or take that back. Returns what to tell the user."""
        case, listed = self.case(case_id), {name_key(each.name): each for each in self.structures}
        if unknown := [name for name in names if name_key(name) not in listed]:
            known = ", ".join(each.name for each in self.structures) or "none"
            raise CausaugError(f"{self.folder} has no structure {unknown[0]!r}; it lists {known}.")
        before, change = case.stored(scan), merging.with_absent if absent else merging.without_absent
        mask, notes = change(before.mask, [listed[name_key(name)] for name in names]), []
        if case.mask and not _same(before, mask):
            notes.append(f"The earlier mask of {case.name} is kept as {history.keep(case.mask, before)}")
        if notes or mask.provenance.authors != before.mask.provenance.authors:
            self._write(case, mask)
        return notes

    def _write(self, case: ProjectCase, mask: Mask, *, file: bool = True, imported: Sequence[str] = ()) -> StoredMask:
        entry = self.cases[case.id]
        name = f"masks/{case.mask.name}" if case.mask else entry.first_mask
        path, made, record = self.folder / name, mask.provenance, CaseRecord.load(case.record)
        if file:
            if case.mask is None and path.exists():
                history.keep(path, None)
            # Approvals are left to the record, but a copy of the file must still show as a prediction.
            header = replace(made, authors={value: made.authors[value] for value in made.unapproved})
            write_own(path, replace(mask, layers=(), provenance=header))
        version, state = content_key(path), state_of(mask)
        revision = max(record.revision, entry.revision) + ((name, state) != (entry.mask, entry.state))
        update: dict[str, Any] = {
            "mask": version,
            "structures": mask.structures,
            "authors": dict(made.authors),
            "state": state,
            "problem": "",
        }
        update |= {"file": name, "revision": revision, "imported": tuple(dict.fromkeys((*record.imported, *imported)))}
        record.model_copy(update=update).write(case.record)
        self.cases[case.id] = entry.changed(mask=name, state=state, revision=revision)
        return StoredMask(mask, version)


def _same(before: StoredMask, mask: Mask) -> bool:
    return not before.removed and np.array_equal(before.mask.labels, mask.labels)


def _fits_png(scan: Scan) -> bool:
    geometry, picture = scan.geometry, Geometry.of_picture(*scan.voxels.shape[1:])
    plain = not (geometry.has_size or geometry.has_position or geometry.has_sides)
    return plain and geometry.matches(picture) and scan.voxels.dtype in (np.uint8, np.uint16)
