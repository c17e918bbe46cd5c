"""Carrying out work from the command line: here with a progress bar, or as jobs."""

import shlex
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from napari_causaug.api.stages import submit
from napari_causaug.api.training import run_here
from napari_causaug.cli.console import note, progress_bar
from napari_causaug.cli.options import WHERE
from napari_causaug.errors import Cancelled, Progress
from napari_causaug.jobs.freshness import restart_notice
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.outputs import check_all
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.plan.settings import Placement, Settings
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source

Where = Annotated[Placement | None, WHERE]


def given(settings: Settings | None) -> dict[str, Any]:
    """The options that were typed."""
    return settings.model_dump(exclude_unset=True) if settings else {}


@contextmanager
def stoppable_bar() -> Iterator[Progress]:
    """The first Ctrl-C lets the work save a checkpoint; a second ends it at once."""
    pressed = threading.Event()

    def press(number: int, frame: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, press)
    try:
        with progress_bar() as show:

            def progress(share: float, activity: str) -> None:
                if pressed.is_set():
                    raise Cancelled
                show(share, activity)

            yield progress
    except Cancelled:
        note("The same command again resumes.")
        raise
    finally:
        signal.signal(signal.SIGINT, before)


def forewarn(job: Job, work: StageSpec | None = None) -> None:
    """Say so, if `job` cannot go on from its checkpoint."""
    if notice := restart_notice(job, work):
        note(notice)


def tell_notes(source: Path) -> None:
    """What a job in the background would say of its cases in its log only."""
    for text in open_source(source).notes:
        note(text)


def carry_out(
    stages: Sequence[StageSpec], placement: Placement | None, project: Project | None, *, overwrite: bool = False
) -> None:
    """Do the stages in turn, or start their jobs. Nothing starts unless all their outputs may be written."""
    placement = placement or Placement.of()
    gates = check_all(stages, project, overwrite=overwrite)
    for work in stages:
        forewarn(Job.of(work, project), work)
    if placement.on != "here":
        for source in {work.source for work in stages if hasattr(work, "source")}:
            tell_notes(source)
        for job in submit(stages, placement, project, overwrite=overwrite):
            print(f"Started. Follow it with: causaug jobs follow {shlex.quote(str(job.folder))}")
        return
    for work, gate in zip(stages, gates, strict=True):
        with stoppable_bar() as progress:
            run_here(work, placement, project, progress, gate)
        print(f"Wrote {work.output}")
