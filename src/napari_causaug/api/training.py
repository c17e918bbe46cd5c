"""Running stages in the caller's own process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_causaug.api.outputs import check_stages
from napari_causaug.api.stages import project_at, train_spec
from napari_causaug.errors import Cancelled, CausaugError, Progress, silent
from napari_causaug.gate import Gate
from napari_causaug.inference.model import Model
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.launch import claim
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.jobs.worker import Worker
from napari_causaug.plan.settings import Placement
from napari_causaug.project.project import Project
from napari_causaug.training.run import Run


def run_here(
    spec: StageSpec,
    placement: Placement,
    project: Project | None,
    progress: Progress = silent,
    gate: Gate | None = None,
) -> None:
    """Run a stage, whose outputs `gate` has checked if it is given.

    Outside a project, the job's folder stays only while it holds something to resume or to look into.
    """
    gate = gate or check_stages([spec], project)[0]
    job = Job.create(spec, placement, project=project)
    job.clear(gate)
    claim(job)
    status = Worker(job, progress=progress).run()
    resumable = Run(job.folder).checkpoint.exists() or any(job.folder.glob("base-*"))
    if not project and (status.state == "done" or not (resumable or status.message.endswith("details."))):
        job.delete()
    if status.state == "failed":
        raise CausaugError(status.message.replace("the job's log", str(job.log)))
    if status.state != "done":
        raise Cancelled


def train(
    source: Project | str | Path,
    output: str | Path | None = None,
    *,
    unlabelled: Sequence[str | Path] | str | Path = (),
    style_set: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train a segmenter in this process. The same call again resumes an interrupted run.

    Args:
        source: A dataset folder or a project.
        output: The model file to write; `models/model.causaug` in a project.
        unlabelled: Files or folders of scans without masks, of any modality, to learn from too.
        style_set: A folder of diffusion images, if not the project's own.
        overwrite: Replace an output that is not an unchanged model of this source. Never an input.
        progress: Called as the work goes on.
        settings: As in docs/reference.md, such as `minutes=5` or `style=["tissue", "gin"]`.
    """
    folder = source.folder if isinstance(source, Project) else Path(source)
    if settings.get("start_from"):
        settings["start_from"] = str(settings["start_from"])
    paths = list(map(Path, [unlabelled] if isinstance(unlabelled, str | Path) else unlabelled))
    spec = train_spec(
        folder, Path(output) if output else None, Path(style_set) if style_set else None, paths, **settings
    )
    project = project_at(folder)
    (gate,) = check_stages([spec], project, overwrite=overwrite)
    run_here(spec, Placement.of(), project, progress, gate)
    return Model.load(spec.output)
