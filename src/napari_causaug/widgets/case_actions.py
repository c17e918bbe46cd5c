"""What a user can do to a project and its cases, each as a task on the viewer's state."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_causaug.api import projects
from napari_causaug.data.layouts import parallel_folders
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.imaging.finding import holds_dicom, scan_unless_mask
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.project import curation
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.history import EarlierMask
from napari_causaug.project.intake import take_in
from napari_causaug.project.project import Project
from napari_causaug.project.sources import mask_on
from napari_causaug.widgets.document import Document
from napari_causaug.widgets.dropping import things_in
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.task import Message, NeedsFolder, Task


@dataclass(frozen=True)
class Loaded:
    """A project as some work left it, and the case to show."""

    project: Project
    cases: Sequence[ProjectCase]
    document: Document | None
    notes: Sequence[str] = ()

    @classmethod
    def read(
        cls,
        project: Project,
        case_id: str | None,
        progress: Progress,
        notes: Sequence[str] = (),
        scan: Scan | None = None,
    ) -> "Loaded":
        """A case that cannot be read does not keep the project from showing."""
        document = None
        try:
            if case_id:
                document = Document.of_case(project, case_id, scan or project.read_scan(case_id, progress))
        except CausaugError as error:
            notes = [str(error), *notes]
        return cls(project, project.cases, document, notes)

    def show(self, state: ViewerState, *, enter: bool = False) -> Message:
        """Without `enter`, nothing changes if the user has gone on to another project meanwhile."""
        if enter:
            state.set_project(self.project, self.cases)
        if state.project is self.project:
            state.cases = self.cases
            if self.document:
                state.show(self.document)
            state.changed.emit()
        return Message(self.notes, alarm=bool(self.notes) and not self.document)


def create_project(state: ViewerState, folder: Path) -> Task:
    """Make an empty project, and enter it."""
    return Task(lambda progress: projects.create_project(folder), lambda project: state.set_project(project, ()))


def open_project(state: ViewerState, folder: Path) -> Task:
    """Enter a project, and show its first case."""

    def work(progress: Progress) -> Loaded:
        state.save_edits()
        project = Project(folder)
        return Loaded.read(project, next((case.id for case in project.cases), None), progress)

    return Task(work, lambda loaded: loaded.show(state, enter=True))


def open_case(state: ViewerState, name: str) -> Task:
    """Show the case with this id or name."""
    project, ahead = state.project, state.ahead
    assert project

    def work(progress: Progress) -> Loaded:
        state.save_edits()
        case = project.case(name)
        scan = ahead[1] if ahead and _same_scan(ahead[0], case) else case.read(progress)
        return Loaded(project, state.cases, Document.of_case(project, case.id, scan))

    return Task(work, lambda loaded: replace(loaded, cases=state.cases).show(state))


def _same_scan(one: ProjectCase, other: ProjectCase) -> bool:
    return (one.id, one.scan, one.modality, one.origin) == (other.id, other.scan, other.modality, other.origin)


def read_ahead(state: ViewerState) -> Task:
    """Read the scan of the case after the one on screen. Its mask may still change, and is quick to read."""
    project, following = state.project, state.case_list.beside(1) if state.case else None
    held = filter(None, (state.case, state.ahead and state.ahead[0]))
    is_there = following is None or any(_same_scan(each, following) for each in held)

    def work(progress: Progress) -> Scan | None:
        with suppress(CausaugError):  # It is told when the user gets there.
            return None if is_there or following is None else following.read()
        return None

    def then(scan: Scan | None) -> None:
        if scan and following and state.project is project:
            state.ahead = following, scan

    return Task(work, then)


def step(state: ViewerState, way: int) -> Task:
    """Show the next case of the table, or with -1 the previous one."""
    case = state.case_list.beside(way)
    assert case
    return open_case(state, case.id)


def receive(state: ViewerState, paths: Sequence[Path]) -> Task:
    """Take dropped paths: open a project, add to the open one, or without one just show a scan."""
    project, case = state.project, state.case
    if len(paths) == 1 and Project.is_at(paths[0]):
        return open_project(state, paths[0])
    if project is None and not any(path.is_dir() and parallel_folders(path) for path in paths):
        return look_at(state, paths)

    def work(progress: Progress, folder: Path | None = None, **answers: Any) -> Loaded:
        state.save_edits()
        if not (project or folder):
            raise NeedsFolder("A dataset needs a project: choose an empty folder for it")
        own = project or projects.create_project(folder)  # type: ignore[arg-type]
        intake = take_in(own, paths, case, progress, **answers)
        return Loaded.read(own, intake.shown, progress, intake.notes)

    return Task(work, lambda loaded: loaded.show(state, enter=project is None))


def look_at(state: ViewerState, paths: Sequence[Path]) -> Task:
    """Show one scan, and perhaps its mask, without adding them to a project."""
    shown = state.scan

    def work(progress: Progress, ignore_identity: bool = False, **choice: Any) -> tuple[Document, Sequence[str]]:
        state.save_edits()
        # Of several scans in one DICOM folder, the user picks one.
        studies = [path for path in paths if path.is_dir() and holds_dicom(path)]
        others = [path for path in paths if path not in studies]
        found = [*studies, *(things_in(others) if others else ())]
        scans = [scan_unless_mask(path, progress=progress, **choice) for path in found[:2] if len(found) < 3]
        masks = [path for path, scan in zip(found, scans, strict=False) if scan is None]
        if not scans or len(masks) > 1 or len(scans) - len(masks) > 1:
            raise CausaugError("Several scans or masks need a project; create one, and drop them again.")
        if not (scan := next(filter(None, scans), shown)):
            raise CausaugError(f"{found[0]} is a mask; open its scan first.")
        mask = mask_on(masks[0], scan, ignore_identity=ignore_identity) if masks else None
        return Document(scan, mask), scan.notes + (mask.notes if mask else ())

    def then(found: tuple[Document, Sequence[str]]) -> Message:
        state.show(found[0])
        return Message(found[1])

    return Task(work, then)


def restore_mask(state: ViewerState, earlier: EarlierMask) -> Task:
    """Bring back an earlier mask of the case on screen."""
    project, case, scan = state.project, state.case, state.scan
    assert project
    assert case

    def work(progress: Progress) -> Loaded:
        state.save_edits()
        return Loaded.read(project, case.id, progress, project.restore_mask(case.id, earlier, scan), scan)

    return Task(work, lambda loaded: loaded.show(state))


def set_absent(state: ViewerState, structure: Structure, *, absent: bool) -> Task:
    """Say that the case on screen does not show a structure, or take that back."""
    project, case, document = state.project, state.case, state.masked
    assert project
    assert case
    assert document

    def work(progress: Progress) -> list[str]:
        document.save()
        if document.trouble:
            raise document.trouble
        return project.set_absent(case.id, structure.name, absent=absent, scan=document.scan)

    def then(notes: list[str]) -> Task:
        said = "is marked absent, and is learned as background" if absent else "is no longer marked absent"
        return state.reload(always=True).saying(Message([f"In {case.name}, {structure.name} {said}.", *notes]))

    return Task(work, then)


def approve(state: ViewerState) -> Task:
    """Say that the mask on screen is right. A scan that is no case yet joins the project."""
    project, document = state.project, state.masked
    assert project
    assert document

    def work(progress: Progress) -> Loaded:
        document.save()
        if document.trouble:
            raise document.trouble
        stored_id = document.case_id if document.is_stored else None
        if stored_id and document.read_update() and not _shows(document, project, stored_id):
            raise CausaugError("Another program has just changed this mask; look at it again, and then approve it.")
        if stored_id:
            case_id, notes = stored_id, list[str]()
            undo = curation.set_approved(project, {case_id: True}, {case_id: document.scan})
            state.undoable.append((project, f"approved {project.case(case_id).name}", undo))
        else:
            case_id, notes = projects.approve(project, document.scan, document.case_id, mask := document.mask())
            document.forget_recovery(mask)
        said = f"{project.case(case_id).name} is approved, and the next training learns from it."
        return Loaded.read(project, case_id, progress, [said, *notes], document.scan)

    def then(loaded: Loaded) -> Message:
        if state.review and not state.model:
            state.model = state.review.model.path
        return replace(loaded, document=loaded.document if state.document is document else None).show(state)

    return Task(work, lambda loaded: replace(then(loaded), alarm=False))


def _shows(document: Document, project: Project, case_id: str) -> bool:
    return bool((project.read_mask(case_id, document.scan).labels == document.mask().labels).all())
