"""`jobs` and `doctor`."""

from pathlib import Path

from cyclopts import App

from napari_causaug.api import jobs
from napari_causaug.cli.console import print_table, progress_bar
from napari_causaug.cli.options import Overwrite
from napari_causaug.errors import CausaugError

app = App(name="jobs", help="List, follow, stop and resume jobs.")


@app.default
@app.command(name="list", sort_key=0)
def list_jobs(path: Path = Path(), /) -> None:
    """List the jobs of a project or a folder."""
    found = jobs.find_jobs(path)
    rows = [(job.name, job.spec.work.stage, (status := job.status).state, status.describe()) for job in found]
    print_table([("job", "stage", "state", ""), *rows] if rows else [(f"There are no jobs in {path.absolute()}.",)])


@app.command(sort_key=1)
def follow(path: Path = Path(), /) -> None:
    """Show the progress of a job, or of a project's, until it ends. Ctrl-C leaves it running."""
    found = jobs.find_jobs(path)
    for job in reversed([job for job in found if job.status.is_active] or found[:1]):
        with progress_bar() as progress:
            jobs.follow(job, progress)
        print(f"Wrote {job.spec.work.output}")


@app.command(sort_key=2)
def stop(path: Path = Path(), /) -> None:
    """Stop a job, or all of a project's. Each saves a checkpoint first."""
    active = jobs.stop(jobs.find_jobs(path))
    print_table([(job.name, job.wait().state) for job in active] or [("Nothing is running there.",)])


@app.command(sort_key=3)
def resume(path: Path = Path(), /, *, overwrite: Overwrite = False) -> None:
    """Resume a job in the background, or a project's newest unfinished one, with those that it waits for."""
    job = next((job for job in jobs.find_jobs(path) if job.status.state != "done"), None)
    if job is None:
        raise CausaugError(f"{path} has no unfinished job.")
    jobs.resume(job, overwrite=overwrite)
    print(f"Resumed {job.name}.")


def doctor() -> None:
    """Check this computer's devices, by computing on each."""
    from napari_causaug.api.doctor import examine

    for subject, finding in examine():
        print(f"{subject:23} {finding}", flush=True)
