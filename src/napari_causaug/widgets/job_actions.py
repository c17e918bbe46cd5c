"""Starting and steering jobs from the viewer, each as a task on its state."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from napari_causaug.api import stages as plan
from napari_causaug.api.segmenting import start_batch
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.files import file_name
from napari_causaug.inference.model import SUFFIX
from napari_causaug.jobs import launch
from napari_causaug.jobs.freshness import due, restart_notice
from napari_causaug.jobs.job import Job
from napari_causaug.plan.settings import Placement, TrainSettings
from napari_causaug.project.manifest import Manifest
from napari_causaug.project.project import Project
from napari_causaug.widgets.recent import Recent
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.task import Message, NeedsConsent, NeedsFolder, Task


def _tell(message: Message) -> Message:
    return message


def segment_many(state: ViewerState, paths: Sequence[Path]) -> Task:
    """Segment a batch in the background, into a folder that the user is asked for."""
    model = state.model

    def work(progress: Progress, folder: Path | None = None, overwrite: bool = False) -> Message:
        if folder is None:
            raise NeedsFolder("Choose a folder for the masks")
        job, notes = start_batch(paths, folder, model, overwrite=overwrite)
        Recent.load().with_job(job.folder).save()
        return Message(notes, job=job.folder)

    return Task(work, _tell)


def train(state: ViewerState, name: str, values: Mapping[str, Any], where: Mapping[str, Any]) -> Task:
    """Train a new model of the project. A style set that is there is used as the user has left it."""
    project, parent = state.project, state.parent_model
    assert project

    def work(progress: Progress, confirmed: bool = False, overwrite: bool = False) -> Message:
        if not values["style"]:
            raise CausaugError("Tick at least one style.")
        settings, placement = project.settings("train", TrainSettings).changed(**values), Placement.of(**where)
        state.save_edits()
        project.edit(
            lambda manifest: {
                "train": settings.model_dump(
                    exclude_defaults=True, exclude={"plane"} if settings.plane == manifest.plane else None
                )
            }
        )
        output = _unused(project, file_name(name.removesuffix(SUFFIX).strip() or "model"))
        *earlier, last = plan.all_stages(project, output, **({"start_from": str(parent)} if parent else {}))
        stale, note = due(earlier, project), ""
        if stale and project.styles.exists:
            stale, note = [], "The style set is used as it is. Make it again in Styles to take in what has changed."
        if stale and not confirmed:
            raise NeedsConsent(f"There is no style set yet. {' '.join(each.sentence() for each in stale)}")
        jobs = plan.submit([*(each.work for each in stale), last], placement, project, overwrite=overwrite)
        return Message([f"Started {jobs[-1].name}. It goes on when you close the viewer.", note], job=jobs[0].folder)

    return Task(work, _tell)


def _unused(project: Project, name: str) -> Path:
    """A new run never replaces an earlier model, or its job."""
    paths = (project.models / f"{name}{f'-{number}' * (number > 1)}{SUFFIX}" for number in count(1))
    return next(path for path in paths if not path.exists() and not (project.jobs / f"{path.name}.job").exists())


def make_style_set(state: ViewerState, anatomy: str, adapt: Mapping[str, Any], generate: Mapping[str, Any]) -> Task:
    """Run the diffusion stages that are out of date. Before any result is replaced, the user is told why."""
    project = state.project
    assert project

    def change(manifest: Manifest) -> dict[str, Any]:
        return {"anatomy": anatomy} | {
            name: getattr(manifest, name).changed(**values).model_dump(exclude_defaults=True)
            for name, values in (("adapt", adapt), ("generate", generate))
        }

    def work(progress: Progress, confirmed: bool = False, overwrite: bool = False) -> Message:
        state.save_edits()
        project.edit(change)
        stale = due(plan.diffusion_stages(project), project)
        if not stale:
            return Message(["The style set is up to date."])
        reasons = [each.sentence() for each in stale]
        if not confirmed and any(each.work.output.exists() for each in stale):
            raise NeedsConsent(" ".join(reasons))
        jobs = plan.submit([each.work for each in stale], Placement.of(on="background"), project, overwrite=overwrite)
        return Message(reasons, job=jobs[0].folder)

    return Task(work, _tell)


def resume(job: Job) -> Task:
    """Resume a job. If its checkpoint no longer fits, the user is asked first."""

    def work(progress: Progress, confirmed: bool = False, overwrite: bool = False) -> Message:
        if not confirmed and (notices := list(filter(None, map(restart_notice, launch.unfinished(job))))):
            raise NeedsConsent(" ".join(notices))
        launch.start(job, overwrite=overwrite)
        return Message(job=job.folder)

    return Task(work, _tell)


def stop(job: Job) -> Task:
    """Ask a job to save a checkpoint, and end."""
    return Task(lambda progress: job.stop(), lambda _: Message(job=job.folder))
