"""The jobs that the viewer shows, and the selected one's curves, log and preview. It needs no Qt."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_causaug.errors import CausaugError
from napari_causaug.files import patiently
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.records import Status
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.project.project import Project
from napari_causaug.widgets.recent import Recent
from napari_causaug.widgets.task import Task

if TYPE_CHECKING:
    from napari_causaug.widgets.state import ViewerState

_LOG_BYTES = 6000


@dataclass(frozen=True)
class Overview:
    """One reading of the job folders. All fields but `jobs` are of the selected job."""

    jobs: dict[Job, Status] = field(default_factory=dict)
    selected: Job | None = None
    spec: StageSpec | None = None
    loss: dict[int, float] = field(default_factory=dict)
    dice: dict[int, float] = field(default_factory=dict)
    log: str = ""
    preview: bytes = b""
    """The content of an image file."""

    @classmethod
    def read(cls, project: Project | None, wanted: Path | None) -> "Overview":
        """The project's jobs and the recent ones outside it. Call it off the event loop: a cluster may be slow."""
        jobs: dict[Job, Status] = {}
        for job in [*(Job.all_in(project.folder.resolve()) if project else ()), *map(Job, Recent.load().jobs)]:
            with suppress(CausaugError):  # It is being deleted, or is of a newer release.
                jobs |= {job: job.status} if job.exists else {}
        if not jobs:
            return cls()
        job = next((each for each in jobs if each.folder == wanted), next(iter(jobs)))
        log = _content(job.log)[-_LOG_BYTES:].decode(errors="replace")
        return cls(jobs, job, job.spec.work, job.metrics("loss"), job.metrics("dice"), log, _content(job.preview))

    @property
    def model(self) -> Path | None:
        """What the selected job made, if it is a finished training."""
        is_done = self.selected and self.jobs[self.selected].state == "done"
        return self.spec.output if is_done and self.spec and self.spec.stage == "train" else None


def _content(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return patiently(path.read_bytes)
    return b""


class JobList:
    """It has its own signal, since it changes each second and nothing else need be redrawn then."""

    changed = Signal()

    def __init__(self, state: "ViewerState") -> None:
        self._state, self.overview = state, Overview()

    def poll(self) -> Task:
        """Read the jobs, and once more if the user has meanwhile gone to another project or job."""
        project, job = self._state.project, self._state.job

        def then(overview: Overview) -> Task | None:
            if (project, job) != (self._state.project, self._state.job):
                return self.poll()
            self.overview = overview
            self.changed.emit()
            return None

        return Task(lambda progress: Overview.read(project, job), then)
