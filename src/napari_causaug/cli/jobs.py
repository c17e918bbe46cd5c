"""`jobs` and `doctor`."""

import time
from pathlib import Path

from cyclopts import App

from napari_causaug.cli.console import print_table, progress_bar
from napari_causaug.cli.options import Overwrite
from napari_causaug.cli.running import forewarn
from napari_causaug.errors import CausaugError
from napari_causaug.gate import project_around
from napari_causaug.jobs.job import SUFFIX, Job
from napari_causaug.jobs.launch import start, unfinished

app = App(name="jobs", help="List, follow, stop and resume jobs.")


def _find(path: Path) -> list[Job]:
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


def watch(job: Job) -> None:
    with progress_bar() as progress:
        while (status := job.status).is_active:
            progress(status.share, f"{job.name}: {status.activity}")
            time.sleep(3 if job.owner.slurm_id else 0.5)
    if status.state != "done":
        raise CausaugError(f"{job.name} {status.state}{': ' + status.message if status.message else '.'}")


@app.default
@app.command(name="list", sort_key=0)
def list_jobs(path: Path = Path(), /) -> None:
    """List the jobs of a project or a folder."""
    rows = [(job.name, job.spec.work.stage, (status := job.status).state, status.describe()) for job in _find(path)]
    print_table([("job", "stage", "state", ""), *rows] if rows else [(f"There are no jobs in {path.absolute()}.",)])


@app.command(sort_key=1)
def follow(path: Path = Path(), /) -> None:
    """Show the progress of a job, or of a project's, until it ends. Ctrl-C leaves it running."""
    jobs = _find(path)
    for job in reversed([job for job in jobs if job.status.is_active] or jobs[:1]):
        watch(job)
        print(f"Wrote {job.spec.work.output}")


@app.command(sort_key=2)
def stop(path: Path = Path(), /) -> None:
    """Stop a job, or all of a project's. Each saves a checkpoint first."""
    active = [job for job in _find(path) if job.status.is_active]
    for job in active:
        job.stop()
    print_table([(job.name, job.wait().state) for job in active] or [("Nothing is running there.",)])


@app.command(sort_key=3)
def resume(path: Path = Path(), /, *, overwrite: Overwrite = False) -> None:
    """Resume a job in the background, or a project's newest unfinished one, with those that it waits for."""
    job = next((job for job in _find(path) if job.status.state != "done"), None)
    if job is None:
        raise CausaugError(f"{path} has no unfinished job.")
    job.refuse_if_active()
    for each in unfinished(job):
        forewarn(each)
    start(job, overwrite=overwrite)
    print(f"Resumed {job.name}.")


def doctor() -> None:
    """Check this computer's devices, by computing on each."""
    from napari_causaug.api.doctor import examine

    for subject, finding in examine():
        print(f"{subject:16}{finding}", flush=True)
