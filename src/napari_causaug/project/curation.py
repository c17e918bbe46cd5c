"""Changes to several cases at once. Each returns what takes it back, and none deletes a file."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from napari_causaug.data.case import Split
from napari_causaug.errors import CausaugError
from napari_causaug.hashing import content_key
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.project.manifest import CaseEntry, Manifest
from napari_causaug.project.project import Project
from napari_causaug.project.records import CaseRecord

Undo = Callable[[], object]
_MAX_LISTED_AT_ONCE = 100
"""In a larger project, rewriting `project.toml` would hold up every approval."""


def _change(project: Project, fields_of: Callable[[CaseEntry, Manifest], Mapping[str, Any]]) -> Undo:
    """Only the fields that this changed are put back, so what has been done to the cases since stays."""
    before: dict[str, dict[str, Any]] = {}

    def changed(each: CaseEntry, manifest: Manifest) -> CaseEntry:
        if not (fields := fields_of(each, manifest)):
            return each
        before[each.id] = {name: getattr(each, name) for name in fields}
        return each.changed(**fields)

    project.edit(lambda manifest: {"cases": [changed(each, manifest) for each in manifest.cases]})
    return lambda: _change(project, lambda each, _: before.get(each.id, {}))


def set_modality(project: Project, ids: Collection[str], modality: str) -> Undo:
    """Say what kind of scans these cases are."""
    return _change(project, lambda each, _: {"modality": modality} if each.id in ids else {})


def set_split(project: Project, ids: Collection[str], split: Split) -> Undo:
    """Move these cases, and with them all others of their subjects."""
    subjects = {case.subject for case in project.cases if case.id in ids}
    return _change(project, lambda each, _: {"split": split} if (each.subject or each.name) in subjects else {})


def rename_case(project: Project, case_id: str, name: str) -> Undo:
    """Its files keep their names, and it stays with the other scans of its subject."""
    case, name = project.case(case_id), name.strip()
    others = [each for each in project.cases if each.id != case.id]
    if not name or any(name.casefold() in (each.name.casefold(), each.subject.casefold()) for each in others):
        raise CausaugError("Give the case a name that no other case or subject has.")
    subject = {"subject": case.subject} if any(each.subject == case.subject for each in others) else {}
    return _change(project, lambda each, _: {"name": name, **subject} if each.id == case.id else {})


def _remove(project: Project, table: str, ids: Collection[str]) -> Undo:
    removed: list[tuple[int, CaseEntry | Structure]] = []

    def without(manifest: Manifest) -> dict[str, Any]:
        rows = getattr(manifest, table)
        removed.extend((place, each) for place, each in enumerate(rows) if each.id in ids)
        return {table: [each for each in rows if each.id not in ids]}

    def restored(manifest: Manifest) -> dict[str, Any]:
        rows = list(getattr(manifest, table))
        for place, each in removed:
            rows.insert(place, each)
        return {table: rows}

    project.edit(without)
    return lambda: project.edit(restored)


def remove_cases(project: Project, ids: Collection[str]) -> Undo:
    """Take them off the list. Their scans and masks stay in the project's folder."""
    return _remove(project, "cases", ids)


def remove_structure(project: Project, structure_id: str) -> Undo:
    """Take it off the list. A mask keeps its voxels until it is next changed, and its history does after that."""
    return _remove(project, "structures", [structure_id])


def unapprove_structure(project: Project, case_id: str, value: int) -> Undo:
    """Take back the approval of one structure of a case."""
    case = project.case(case_id)
    scan = case.read()
    before = case.stored(scan).mask
    with project.storing() as store:
        store.unapprove(case_id, scan, value)

    def undo() -> None:
        if not np.array_equal(project.case(case_id).stored(scan).mask.labels, before.labels):
            raise CausaugError(f"The mask of {case.name} has changed since; look at it, and approve it again.")
        project.save_mask(case_id, before, scan=scan)

    return undo


def reject(project: Project, reasons: Mapping[str, str]) -> Undo:
    """Say why each case's mask is wrong, by its id; an empty reason takes that back."""
    with project.storing() as store:
        before = {case_id: store.case(case_id).rejected for case_id in reasons}
        for case_id, reason in reasons.items():
            store.note(case_id, rejected=reason)
    return lambda: reject(project, before)


def set_approved(project: Project, approvals: Mapping[str, bool], scans: Mapping[str, Scan] | None = None) -> Undo:
    """Approve each case's mask as it is on disk, or take its approval back, by its id. `scans` are those at hand."""
    before, versions = {case.id: case for case in project.cases if case.id in approvals}, {}
    with project.storing(list_later=len(project.manifest.cases) > _MAX_LISTED_AT_ONCE) as store:
        for case in before.values():
            if approvals[case.id] or case.state == "approved":
                scan = (scans or {}).get(case.id) or case.read()
                (store.approve if approvals[case.id] else store.unapprove)(case.id, scan)
                versions[case.id] = CaseRecord.load(case.record).mask

    def undo() -> None:
        # A mask that has changed since is not the one that had been approved.
        now = [case for case in project.cases if case.id in versions and case.mask]
        same = {case.id for case in now if case.mask and content_key(case.mask) == versions[case.id]}
        was = {case.id: before[case.id].state == "approved" for case in now}
        set_approved(project, {key: approved for key, approved in was.items() if key in same or not approved})
        reject(project, {key: before[key].rejected for key in was if before[key].rejected})

    return undo
