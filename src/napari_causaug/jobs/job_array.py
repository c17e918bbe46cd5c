"""The tasks of a Slurm job array, which share a batch of scans.

Slurm starts them whenever it has room, so none leads or waits. The one that ends last says how the job has ended.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock

from napari_causaug.errors import CausaugError
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.process_group import ProcessGroup
from napari_causaug.jobs.records import Status
from napari_causaug.jobs.segmenting import conclude_batch
from napari_causaug.jobs.specs import Segment


class JobArray(ProcessGroup):
    """One task's view of the others."""

    def __init__(self, job: Job, size: int) -> None:
        super().__init__(job, size, on_slurm=False)
        self.rank, self.on_slurm = int(os.environ["SLURM_ARRAY_TASK_ID"]), True

    @contextmanager
    def joined(self) -> Iterator[None]:
        """They share nothing but files."""
        yield

    def failure(self) -> str:
        """Each task tells its own."""
        return ""

    def wait(self) -> bool:
        """It never waits, and `leave` concludes."""
        return False

    def _is_first(self) -> bool:
        """Whether no task of a lower number is still to end."""
        return all(self._file(rank).is_file() for rank in range(self.rank))

    def report(self, status: Status) -> None:
        """The lowest task that is at work speaks for all."""
        if self._is_first():
            activity = f"{self.rank} of {self.ranks} tasks are done; {status.activity}"
            self.job.report(
                status.model_copy(
                    update={
                        "share": (self.rank + status.share) / self.ranks,
                        "activity": activity,
                        "seconds_left": None,
                    }
                )
            )

    def leave(self, status: Status) -> None:
        """A task that is out of time has not ended: Slurm starts it again."""
        if status.state == "queued":
            return
        with FileLock(self.job.folder / ".array.lock"):
            status.write(self._file(self.rank))
            endings = self._endings()
            if len(endings) < self.ranks:
                return
            ending = next((each for each in endings if each.state != "done"), status)
            if ending.state == "done" and isinstance(spec := self.job.spec.work, Segment) and not spec.project:
                try:
                    conclude_batch(spec, self.job.folder, self.ranks)
                except CausaugError as error:
                    ending = Status(state="failed", share=1, message=str(error))
            with suppress(CausaugError):
                self.job.report(ending)
