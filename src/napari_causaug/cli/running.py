"""Running stages from the command line: here with a progress bar, or as jobs."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

from napari_causaug.api.jobs import submit
from napari_causaug.api.outputs import check_stages
from napari_causaug.api.training import run_here
from napari_causaug.cli.console import note, progress_bar, quoted
from napari_causaug.cli.options import WHERE
from napari_causaug.errors import Cancelled, Progress
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.plan.settings import Placement, Settings
from napari_causaug.project.project import Project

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


def run_stages(
    stages: Sequence[StageSpec], where: Placement | None, project: Project | None, *, overwrite: bool
) -> None:
    """Run the stages in turn, or start their jobs. Nothing starts unless all their outputs may be written."""
    if where and where.on != "here":
        for job in submit(stages, where, project, overwrite=overwrite):
            print(f"Started. Follow it with: causaug jobs follow {quoted(job.folder)}")
        return
    for spec, gate in zip(stages, check_stages(stages, project, overwrite=overwrite), strict=True):
        with stoppable_bar() as progress:
            run_here(spec, where or Placement.of(), project, progress, gate)
        print(f"Wrote {spec.output}")
