"""Starting stages as jobs, and finding, following, stopping and resuming those."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from napari_causaug.api.batches import find_batch
from napari_causaug.api.outputs import check_outputs, check_stages
from napari_causaug.errors import CausaugError, NeedsConsent, Progress
from napari_causaug.gate import project_around
from napari_causaug.jobs.dependencies import restart_notice
from napari_causaug.jobs.job import SUFFIX, Job
from napari_causaug.jobs.launch import launch
from napari_causaug.jobs.segmenting import spec_of
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.plan.settings import Placement
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source

_log = logging.getLogger(__name__)


def submit(
    stages: Sequence[StageSpec], placement: Placement, project: Project | None, *, overwrite: bool, chained: bool = True
) -> list[Job]:
    """Start a job for each stage, and return at once. No job is made unless all outputs may be written.

    If `chained`, each waits for the one before it, and does not run if that fails.
    """
    gates, jobs = check_stages(stages, project, overwrite=overwrite), list[Job]()
    # The jobs say this in their logs only.
    for source in {spec.source for spec in stages if hasattr(spec, "source")}:
        for note in open_source(source).notes:
            _log.info(note)
    for spec, gate in zip(stages, gates, strict=True):
        jobs.append(Job.create(spec, placement, project=project, after=jobs[-1] if chained and jobs else None))
        jobs[-1].clear(gate)
    for job in jobs:
        launch(job)
    return jobs


def start_batch(
    paths: Sequence[Path], folder: Path, model: str | Path | None = None, *, overwrite: bool = False
) -> tuple[Job, list[str]]:
    """Segment whatever `paths` hold in the background. Returns the job, and notes on what was passed over."""
    batch, notes = find_batch(paths, folder, model)
    return submit([spec_of(batch)], Placement.of(on="background"), None, overwrite=overwrite)[0], notes


def find_jobs(path: Path) -> list[Job]:
    """A job by its folder, its output or its name in the current project; or all jobs in a folder."""
    project = project_around(output := path.resolve())
    if project and (making := [job for job in Job.all_in(project) if job.spec.work.output == output]):
        return making[:1]
    for folder in (
        path,
        Path(f"{path}{SUFFIX}"),
        Path("jobs", f"{path}{SUFFIX}"),
        path.parent.parent / "jobs" / f"{path.name}{SUFFIX}",
    ):
        if Job(folder).exists:
            return [Job(folder.absolute())]
    if not path.is_dir():
        raise CausaugError(f"{path} is not a job, a project or a folder.")
    return list(Job.all_in(path.absolute()))


def follow(job: Job, progress: Progress) -> None:
    """Report a job's progress until it ends, and raise unless it is done then."""
    while (status := job.status).is_active:
        progress(status.share, f"{job.name}: {status.activity}")
        time.sleep(3 if job.owner.slurm_id else 0.5)
    if status.state != "done":
        raise CausaugError(f"{job.name} {status.state}{': ' + status.message if status.message else '.'}")


def stop(jobs: Sequence[Job]) -> list[Job]:
    """Ask those that are under way to save a checkpoint and end, and return them without waiting."""
    active = [job for job in jobs if job.status.is_active]
    for job in active:
        job.stop()
    return active


def resume(job: Job, *, confirmed: bool = True, overwrite: bool = False) -> None:
    """Resume a job in the background, with the unfinished ones that it waits for.

    Unless `confirmed`, raises `NeedsConsent` if one of them would start again from step 0.
    """
    job.refuse_if_active()
    jobs = [job]
    while (before := jobs[0].before) and before.status.state not in ("done", "queued", "running"):
        jobs.insert(0, before)
    if notices := list(filter(None, map(restart_notice, jobs))):
        if not confirmed:
            raise NeedsConsent(" ".join(notices))
        _log.warning("\n".join(notices))
    # What the user gave up when the job was made stays given up.
    gates = [
        check_outputs(each.spec.work, each, overwrite=overwrite, cleared=None if overwrite else each.cleared)
        for each in jobs
    ]
    for each, gate in zip(jobs, gates, strict=True):
        each.clear(gate)
        launch(each)
