"""Starting and steering jobs from the viewer, each as a task on its state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_causaug.api import jobs, projects
from napari_causaug.api.planning import preview_plan
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.jobs.job import Job
from napari_causaug.plan.settings import Placement
from napari_causaug.widgets.recent import Recent
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.task import Message, NeedsFolder, Task


def _tell(message: Message) -> Message:
    return message


def segment_many(state: ViewerState, paths: Sequence[Path]) -> Task:
    """Segment a batch in the background, into a folder that the user is asked for."""
    model = state.model

    def work(progress: Progress, folder: Path | None = None, overwrite: bool = False) -> Message:
        if folder is None:
            raise NeedsFolder("Choose a folder for the masks")
        job, notes = jobs.start_batch(paths, folder, model, overwrite=overwrite)
        Recent.load().with_job(job.folder).save()
        return Message(notes, job=job.folder)

    return Task(work, _tell)


def train(state: ViewerState, name: str, values: Mapping[str, Any], where: Mapping[str, Any]) -> Task:
    """Train a new model of the project. A style set that is there is used as the user has left it."""
    project, parent = state.project, state.parent_model
    assert project

    def work(progress: Progress, **answers: bool) -> Message:
        if not values["style"]:
            raise CausaugError("Tick at least one style.")
        state.save_edits()
        started, notes = projects.train_new_model(project, name, values, Placement.of(**where), parent, **answers)
        said = f"Started {started[-1].name}. It goes on when you close the viewer."
        return Message([said, *notes], job=started[0].folder)

    return Task(work, _tell)


def show_plan(state: ViewerState, values: Mapping[str, Any]) -> Task:
    """Say what training with these settings would make of the project's masks."""
    project, parent = state.project, state.parent_model
    assert project

    def work(progress: Progress) -> Message:
        state.save_edits()
        plan = preview_plan(project.folder, progress, **values, start_from=str(parent) if parent else None)
        is_open = not parent and values["device"] == values["network"] == "auto"
        return Message([plan.describe(), *["With a CUDA GPU, the network is large and the pixels finer."] * is_open])

    return Task(work, _tell)


def make_style_set(state: ViewerState, anatomy: str, changes: Mapping[str, Mapping[str, Any]]) -> Task:
    """Run the diffusion stages that are out of date. Before any result is replaced, the user is told why."""
    project = state.project
    assert project

    def work(progress: Progress, **answers: bool) -> Message:
        state.save_edits()
        started, reasons = projects.make_style_set(project, anatomy, changes, **answers)
        return Message(reasons, job=started[0].folder) if started else Message(["The style set is up to date."])

    return Task(work, _tell)


def draw_style_set(state: ViewerState, values: Mapping[str, Any]) -> Task:
    """Have the learned generator draw the style set, in the background."""
    project = state.project
    assert project

    def work(progress: Progress, **answers: bool) -> Message:
        state.save_edits()
        return Message(job=projects.draw_style_set(project, values, **answers).folder)

    return Task(work, _tell)


def learn_looks(state: ViewerState, values: Mapping[str, Any]) -> Task:
    """Learn the project's generator in the background."""
    project = state.project
    assert project

    def work(progress: Progress, overwrite: bool = False) -> Message:
        state.save_edits()
        job = projects.learn_looks(project, values, overwrite=overwrite)
        return Message(["Started. When it is done, prompts are drawn in the looks of your own scans."], job=job.folder)

    return Task(work, _tell)


def tune_clicks(state: ViewerState) -> Task:
    """Tune the click model in the background."""
    project = state.project
    assert project

    def work(progress: Progress, overwrite: bool = False) -> Message:
        state.save_edits()
        job = projects.tune_clicks(project, overwrite=overwrite)
        return Message(["Started. When it is done, this project's clicks use the tuned model."], job=job.folder)

    return Task(work, _tell)


def resume(job: Job) -> Task:
    """Resume a job. If its checkpoint no longer fits, the user is asked first."""

    def work(progress: Progress, confirmed: bool = False, overwrite: bool = False) -> Message:
        jobs.resume(job, confirmed=confirmed, overwrite=overwrite)
        return Message(job=job.folder)

    return Task(work, _tell)


def stop(job: Job) -> Task:
    """Ask a job to save a checkpoint, and end."""
    return Task(lambda progress: jobs.stop([job]), lambda _: Message(job=job.folder))
