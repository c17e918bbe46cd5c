"""The files of a job's folder: what to do, how far it is, and who answers for it."""

import platform
from contextlib import suppress
from typing import Literal

import psutil

from napari_causaug.jobs.specs import StageSpec
from napari_causaug.plan.settings import Placement
from napari_causaug.versioned import Versioned

State = Literal["queued", "running", "stopped", "interrupted", "failed", "done"]


class JobSpec(Versioned):
    """`job.json`: what a job does, where, and after which other."""

    work: StageSpec
    """The stage, under the key that job files have for it. Paths inside the project are relative to the job,
    so that the project can move."""
    placement: Placement
    after: str | None = None
    """The name of a job in the same folder that must be done first."""


class Status(Versioned):
    """`status.json`: how far a job is, with `share` from 0 to 1 and `updated` in seconds since the epoch."""

    state: State = "queued"
    share: float = 0
    activity: str = ""
    seconds_left: float | None = None
    message: str = ""
    """The cause of a failure."""
    inputs: str = ""
    """A hash of all that the result was made from, if the first release made it. Now `Dependencies` tell that."""
    updated: float = 0

    @property
    def is_active(self) -> bool:
        """Queued or running."""
        return self.state in ("queued", "running")

    def describe(self) -> str:
        """One line for a list of jobs: the progress, or else the cause of the failure."""
        left = "" if self.seconds_left is None else f", {time_words(self.seconds_left)} left"
        return f"{self.activity}, {self.share:.0%}{left}" if self.state == "running" else self.message or self.activity


class Cleared(Versioned):
    """What was in the outputs' places when they were checked, and may go."""

    places: dict[str, str] = {}


class Dependencies(Versioned):
    """All that decides a result or a checkpoint, in parts, so that a change can be named."""

    settings: dict[str, object] = {}
    structures: dict[int, str] = {}
    parts: dict[str, str] = {}
    """Hashes, by the words for what they cover."""
    made: str = ""
    """A hash of the result."""


class Owner(Versioned):
    """The process or the Slurm job that answers for a job."""

    host: str = ""
    pid: int = 0
    born: float = 0
    slurm_id: int | None = None

    @classmethod
    def of_process(cls, pid: int) -> "Owner":
        """With the process's start time, so that a later one with the same id is not taken for it."""
        return cls(host=platform.node(), pid=pid, born=psutil.Process(pid).create_time())

    @property
    def lives(self) -> bool:
        """Whether that very process still runs. It means nothing on another host."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.born) < 2 and process.status() != psutil.STATUS_ZOMBIE
        return False


def time_words(seconds: float) -> str:
    """A duration in seconds, minutes or hours, whichever reads best."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
