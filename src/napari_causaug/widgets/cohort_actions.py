"""What a user can do to the selected cases and to the whole cohort, each as a task on the viewer's state."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_causaug.api import exporting, jobs, projects, ranking, studies
from napari_causaug.data.case import Split
from napari_causaug.errors import CausaugError, NeedsConsent, Progress
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.terms import Modality
from napari_causaug.inference.model import READY_FOLDER, SUFFIX, Model
from napari_causaug.inference.segment import predict
from napari_causaug.notes import listening
from napari_causaug.plan.settings import Placement
from napari_causaug.project import curation
from napari_causaug.project.curation import Undo
from napari_causaug.project.project import Project
from napari_causaug.study.glances import most_instructive
from napari_causaug.widgets import case_actions
from napari_causaug.widgets.case_actions import Loaded
from napari_causaug.widgets.document import Document
from napari_causaug.widgets.review import Difference
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.task import Message, Task

_SUGGESTED = 5


def _cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"


def _changing(state: ViewerState, change: Callable[..., Undo | None], what: str) -> Task:
    """`change` gets the project and any answers. The case on screen is then shown as that has left it."""
    project, document, shown = state.project, state.document, state.case
    assert project

    def work(progress: Progress, **answers: bool) -> tuple[Loaded, bool]:
        state.save_edits()
        # Kept even if the task is cancelled, since the change is made all the same.
        if undo := change(project, **answers):
            state.undoable.append((project, what, undo))
        cases = project.cases
        now = next((case for case in cases if shown and case.id == shown.id), None)
        if now and shown and document and now.modality != shown.modality:
            scan = replace(document.scan, modality=now.modality or "other")
            return Loaded.read(project, now.id, progress, scan=scan), False
        return Loaded(project, cases, None), bool(shown and not now)

    def then(found: tuple[Loaded, bool]) -> Task:
        loaded, is_gone = found
        if is_gone and state.document is document:
            state.show(None)
        replace(loaded, document=loaded.document if state.document is document else None).show(state)
        return state.reload(always=True).saying(Message([f"{what[0].upper()}{what[1:]}."]))

    return Task(work, then)


def _selected(state: ViewerState) -> list[str]:
    return [case.id for case in state.case_list.targets]


def set_modality(state: ViewerState, modality: Modality) -> Task:
    """Say what kind of scans the selected cases are."""
    ids = _selected(state)
    return _changing(
        state, lambda own: curation.set_modality(own, ids, modality), f"set {_cases(len(ids))} to {modality}"
    )


def set_split(state: ViewerState, split: Split) -> Task:
    """Move the selected cases, with the others of their subjects."""
    ids = _selected(state)
    return _changing(state, lambda own: curation.set_split(own, ids, split), f"set {_cases(len(ids))} to {split}")


def rename(state: ViewerState, name: str) -> Task:
    """Give the first selected case another name."""
    case = state.case_list.targets[0]
    return _changing(state, lambda own: curation.rename_case(own, case.id, name), f"renamed {case.name}")


def remove(state: ViewerState) -> Task:
    """Take the selected cases off the project's list."""
    ids = _selected(state)
    return _changing(state, lambda own: curation.remove_cases(own, ids), f"removed {_cases(len(ids))}")


def remove_structure(state: ViewerState, structure: Structure) -> Task:
    """Take a structure off the project's list."""
    return _changing(state, lambda own: curation.remove_structure(own, structure.id), f"removed {structure.name}")


def unapprove_structure(state: ViewerState, structure: Structure) -> Task:
    """Take back the approval of one structure of the case on screen."""
    case = state.case
    assert case
    what = f"took back the approval of {structure.name}"
    return _changing(state, lambda own: curation.unapprove_structure(own, case.id, structure.value), what)


def reject(state: ViewerState, reason: str) -> Task:
    """Say that the selected cases' masks are wrong: they are then not learned from, measured or exported."""
    reasons = {case.id: reason.strip() or "no reason given" for case in state.case_list.targets if case.mask}
    return _changing(state, lambda own: curation.reject(own, reasons), f"rejected {_cases(len(reasons))}")


def set_approved(state: ViewerState, *, approved: bool) -> Task:
    """Approve the selected cases' masks, or take that back. The user is asked before approving unseen ones."""
    ids = [case.id for case in state.case_list.targets if case.mask]

    def change(project: Project, confirmed: bool = False) -> Undo:
        if approved and not confirmed:
            raise NeedsConsent(f"Approve the masks of {_cases(len(ids))}? The next training learns from them.")
        return curation.set_approved(project, dict.fromkeys(ids, approved))

    return _changing(state, change, f"{'approved' if approved else 'took back the approval of'} {_cases(len(ids))}")


def undo(state: ViewerState) -> Task:
    """Take back the last change to the cases or the structures."""
    last = state.undoable[-1]

    def change(project: Project) -> None:
        state.undoable.remove(last)
        last[2]()

    return _changing(state, change, f"undone: {last[1]}")


def then_next(state: ViewerState, verdict: Task) -> Task:
    """`verdict` on the case on screen, and then the case that follows it now, before the verdict moves it."""
    following, judged = state.case_list.beside(1), state.case
    if following is None or judged is None or following.id == judged.id:
        return verdict
    return verdict.followed_by(case_actions.open_case(state, following.id))


def _started(work: Callable[..., Any], said: str) -> Task:
    return Task(work, lambda started: Message([said], job=started[0].folder))


def segment_all(state: ViewerState) -> Task:
    """Start the job that segments every case without a mask."""
    project, model = state.project, state.model
    assert project

    def work(progress: Progress) -> Any:
        state.save_edits()
        return jobs.submit(
            [projects.predict_spec(project, model)], Placement.of(on="background"), project, overwrite=False
        )

    return Task(
        work, lambda _: Message(["Started. Each case shows its mask as it is done; Jobs shows how far that is."])
    )


def suggest(state: ViewerState) -> Task:
    """Name the listed predictions whose correction would teach most, and open the first."""
    rows = [row for row in state.case_list.rows if row.glance and row.case.state == "predicted"]

    def then(chosen: list[int]) -> Task | Message:
        if not chosen:
            return Message(["No listed case has a prediction that waits to be checked."])
        cases = [rows[index].case for index in chosen]
        names = ", ".join(each.name for each in cases)
        said = Message([f"Correct these next, as they are doubtful and unlike each other: {names}."])
        return case_actions.open_case(state, cases[0].id).saying(said)

    return Task(lambda progress: most_instructive([row.glance for row in rows if row.glance], _SUGGESTED), then)


def improve(state: ViewerState) -> Task:
    """Train on from the chosen model, or else from the one that predicted most cases, with the project's settings."""
    project, chosen = state.project, state.model
    used = Counter(row.glance.summary.model for row in state.case_list.rows if row.glance and row.glance.summary.model)
    assert project

    def work(progress: Progress, **answers: bool) -> Any:
        state.save_edits()
        files = (own / f"{name}{SUFFIX}" for name, _ in used.most_common(1) for own in (project.models, READY_FOLDER))
        if not (parent := chosen or next(filter(Path.is_file, files), None)):
            raise CausaugError("Choose the model to improve first.")
        return projects.train_new_model(project, "improved", {}, Placement.of(on="background"), parent, **answers)[0]

    return _started(work, "Started. When it is done, press Use this model, and then Segment all.")


def cross_validate(state: ViewerState) -> Task:
    """Start a training for each fold of the labelled subjects."""
    project = state.project
    assert project

    def work(progress: Progress, confirmed: bool = False, overwrite: bool = False) -> Any:
        state.save_edits()
        specs = ranking.fold_specs(project.folder)
        if not confirmed:
            raise NeedsConsent(f"This trains {len(specs)} models, one after the other, with the project's settings.")
        return jobs.submit(specs, Placement.of(on="background"), project, overwrite=overwrite, chained=False)

    return _started(work, "Started. Score the models shows the result as the folds end.")


def _telling(state: ViewerState, do: Callable[..., Any], then: Callable[[Any], str]) -> Task:
    """`do` gets the project and the keywords `progress` and perhaps `overwrite`. Its notes are told with the result."""
    project = state.project
    assert project

    def work(progress: Progress, **answers: bool) -> tuple[Any, list[str]]:
        state.save_edits()
        with listening((notes := list[str]()).append):
            return do(project, progress=progress, **answers), notes

    return Task(work, lambda found: Message([then(found[0]), *found[1]]) if state.project is project else None)


def measure(state: ViewerState, output: Path | None = None) -> Task:
    """Measure every case, for the table on screen and perhaps for a file."""

    def then(rows: Any) -> str:
        state.set(measurements=rows)
        return f"Saved {output}" if output else ""

    return _telling(state, lambda own, **more: studies.measure(own, output, **more), then)


def report(state: ViewerState, output: Path) -> Task:
    """Write the project's report."""
    return _telling(state, lambda own, **more: studies.report(own, output, **more), lambda _: f"Saved {output}")


def export(state: ViewerState, folder: Path, kind: str) -> Task:
    """Write all drawn and approved masks."""
    return _telling(
        state,
        lambda own, **more: exporting.export(own, folder, format=kind, **more),
        lambda files: f"Saved {len(files)} files in {folder}",
    )


def score_models(state: ViewerState) -> Task:
    """Score the project's models on its held-out cases."""

    def then(found: Any) -> str:
        state.set(standings=found)
        return "" if found else "This project has no model yet; train one."

    return _telling(state, ranking.standings, then)


def show_both(state: ViewerState, first: Path, second: Path) -> Task:
    """Segment the scan on screen with two models, and show where they differ. The case's own mask stays."""
    scan, source = state.scan, state.document
    place = (source.project, source.case_id) if source else (None, None)
    assert scan

    def work(progress: Progress) -> tuple[Document, Difference]:
        one, two = (predict(scan, Model.load(path), progress).mask for path in (first, second))
        state.save_edits()
        return Document(scan, one, *place), Difference.between(one, two)

    def then(found: tuple[Document, Difference]) -> Message | None:
        if state.scan is not scan:
            return None
        state.show(found[0], difference=found[1])
        return Message(
            [f"The mask is that of {first.stem}. Red is only in it, and blue only in that of {second.stem}."]
        )

    return Task(work, then)
