"""What a user can do to the mask on screen, each as a task on the viewer's state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from napari_causaug.errors import CausaugError, Progress
from napari_causaug.hashing import new_id
from napari_causaug.imaging.finding import scan_unless_mask
from napari_causaug.imaging.labels import MAX_LABEL
from napari_causaug.imaging.mask import Structure, check_structures, free_value
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import mask_gate, write_mask_through
from napari_causaug.inference.choice import Models
from napari_causaug.inference.model import SUFFIX
from napari_causaug.project.cohort import find_scans
from napari_causaug.project.sources import mask_on
from napari_causaug.widgets.document import Document
from napari_causaug.widgets.dropping import things_in
from napari_causaug.widgets.job_actions import segment_many
from napari_causaug.widgets.review import Difference, Review
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.task import Message, Task

_QUICK_VOXELS = 30e6
"""A scan of this size is segmented in about the time that napari takes to remove a mask's layer and add another."""


@lru_cache(maxsize=2)
def _loaded(path: Path | None, changed: float) -> Models:
    return Models(path)


def receive(state: ViewerState, paths: Sequence[Path]) -> Task:
    """Take dropped paths: a model is chosen, a scan segmented, a mask compared with, and many scans become a job."""
    for path in (path for path in paths if path.suffix == SUFFIX):
        state.set(model=path.resolve())
    dropped = [path for path in paths if path.suffix != SUFFIX]

    def work(progress: Progress, **choice: Any) -> Document | list[Path]:
        found = things_in(dropped) if dropped else []
        if len(found) > 1:
            found = [item.path for item in find_scans(dropped, whole_studies=True).items]
        scan = scan_unless_mask(found[0], progress=progress, **choice) if len(found) == 1 else None
        state.save_edits()
        return Document(scan) if scan else found

    def then(found: Document | list[Path]) -> Task | None:
        if isinstance(found, list):
            return None if not found else segment_many(state, dropped) if found[1:] else compare_with(state, found[0])
        found.has_mask = False
        if state.masked and found.scan.voxels.size <= _QUICK_VOXELS:
            return _segment_first(state, found)
        return replace(_segment(state, found.scan, found), meanwhile=lambda: state.show(found))

    return Task(work, then)


def segment(state: ViewerState) -> Task:
    """Segment the scan on screen. A case without a mask keeps the prediction; any other shows it beside its own."""
    assert state.scan
    return _segment(state, state.scan, state.document)


def _segment_first(state: ViewerState, bare: Document) -> Task:
    """Put a scan on screen together with its mask, in the layers of the last one; or alone, if it gets none."""
    task, before = _segment(state, bare.scan, bare), state.document

    def work(progress: Progress) -> object:
        try:
            return task.work(progress)
        except CausaugError as error:
            return error

    def then(found: Any) -> Message | None:
        if state.document is not before:
            return None
        if isinstance(found, CausaugError):
            state.show(bare)
            raise found
        return _show(state, *found)

    return Task(work, then)


def _show(state: ViewerState, document: Document, review: Review, difference: Difference | None) -> Message:
    state.show(document, review, difference)
    notes = review.prediction.mask.notes
    beside = "Compared with this case's own mask, which stays unless you approve this one." if difference else ""
    return Message([*notes, beside], alarm=bool(notes))


def _segment(state: ViewerState, scan: Scan, source: Document | None) -> Task:
    chosen, project, case_id = state.model, source and source.project, source and source.case_id

    def work(progress: Progress) -> tuple[Document, Review, Difference | None]:
        models = _loaded(chosen, chosen.stat().st_mtime if chosen and chosen.exists() else 0)
        prediction = models.predict(scan, progress)
        model = next(each for each in models.candidates if each.path.stem == prediction.mask.model)
        mask, review = prediction.mask, Review.of(model, prediction)
        progress(1, "Showing")
        state.save_edits()
        if not (project and case_id):
            return Document(scan, mask), review, None
        if project.case(case_id).state == "unlabelled":
            project.save_mask(case_id, mask, scan=scan)
            return Document.of_case(project, case_id, scan), review, None
        own = project.read_mask(case_id, scan).annotated_only()
        return Document(scan, mask, project, case_id), review, Difference.between(mask, own)

    return Task(work, lambda found: _show(state, *found) if state.scan is scan else None)


def compare_with(state: ViewerState, path: Path) -> Task:
    """Score the mask on screen against a reference."""
    document = state.masked

    def work(progress: Progress, ignore_identity: bool = False) -> Difference:
        if not (document and document.structures):
            raise CausaugError(f"{path} is a mask, not a scan; segment its scan first, and then drop it to compare.")
        reference = mask_on(path, document.scan, ignore_identity=ignore_identity)
        difference = Difference.between(document.mask(), reference)
        if not difference.scores:
            raise CausaugError(f"{path} shares no structure's name with this mask.")
        return difference

    def then(difference: Difference) -> Message | None:
        if state.masked is not document:
            return None
        state.set(difference=difference)
        return Message(["Red is only in this mask, and blue only in the reference."])

    return Task(work, then)


def save(state: ViewerState, path: Path) -> Task:
    """Write the mask on screen to a file of the user's choice."""
    document = state.masked
    assert document

    def work(progress: Progress, overwrite: bool = False) -> list[Path]:
        mask = document.mask()
        paths = write_mask_through(mask_gate(mask, overwrite=overwrite), mask, path, document.scan.path)
        if not document.is_stored and path.suffix.lower() not in (".csv", ".stl"):
            document.save()
            document.forget_recovery(mask)
        return paths

    def then(paths: list[Path]) -> Message:
        state.changed.emit()
        return Message([f"Saved {each}" for each in paths])

    return Task(work, then)


def add_structure(state: ViewerState, name: str) -> Task:
    """Add a structure, and make it the one that the brush paints."""

    def pick() -> None:
        state.set(structure=next((each.value for each in state.structures if each.name == name), state.structure))

    def add(known: Sequence[Structure], ignore: int | None) -> list[Structure]:
        return [*known, replace(Structure.named(free_value(known, ignore), name or " "), id=new_id())]

    return _restructure(state, add, pick)


def change_structure(state: ViewerState, structure: Structure, **fields: Any) -> Task:
    """Give a structure another `name` or `color`."""

    def is_it(each: Structure) -> bool:
        return each.id == structure.id if structure.id else each.value == structure.value

    def changed(known: Sequence[Structure], ignore: int | None, fields: Mapping[str, Any]) -> list[Structure]:
        return [replace(each, **fields) if is_it(each) else each for each in known]

    def keep_undo() -> None:
        if project:
            before = {name: getattr(structure, name) for name in fields}
            undo = partial(project.edit, lambda now: {"structures": changed(now.structures, None, before)})
            state.undoable.append((project, f"changed {structure.name}", undo))
            state.changed.emit()

    project = state.project if state.masked and state.masked.is_stored else None
    return _restructure(state, partial(changed, fields=fields), keep_undo)


def _restructure(
    state: ViewerState,
    change: Callable[[Sequence[Structure], int | None], list[Structure]],
    done: Callable[[], None] = lambda: None,
) -> Task:
    document = state.masked
    assert document

    def checked(known: Sequence[Structure], ignore: int | None) -> list[Structure]:
        try:
            check_structures(new := change(known, ignore), MAX_LABEL)
        except ValueError as error:
            raise CausaugError("Give the structure a name that no other has.") from error
        return new

    def work(progress: Progress) -> Any:
        document.save()
        if not (document.project and document.is_stored):
            return checked(document.structures, None)
        document.project.edit(lambda manifest: {"structures": checked(manifest.structures, manifest.ignore)})
        return document.read_update()

    def then(found: Any) -> None:
        if isinstance(found, list):
            document.rename(found)
        else:
            document.apply(found)
        state.changed.emit()
        done()

    return Task(work, then)
