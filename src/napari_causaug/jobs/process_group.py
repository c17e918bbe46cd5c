"""The processes of one job. Rank 0 leads and reports; each other rank leaves a file when it ends."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_causaug.errors import Cancelled, CausaugError
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.launch import spawn_worker
from napari_causaug.jobs.records import Status
from napari_causaug.threads import cores

_GRACE_SECONDS = 5


class ProcessGroup:
    """One rank's view of the others. On Slurm, its variables tell the rank and the `size`."""

    def __init__(self, job: Job, size: int, *, on_slurm: bool) -> None:
        self.job, self.on_slurm = job, on_slurm
        self.rank = int(os.environ.get("SLURM_PROCID" if on_slurm else "CAUSAUG_RANK", 0))
        self.ranks = int(os.environ["SLURM_NTASKS"]) if on_slurm else size
        self._followers: list[subprocess.Popen[bytes]] = []

    def _file(self, rank: int) -> Path:
        return self.job.folder / f"rank-{rank}.json"

    def _endings(self) -> list[Status]:
        return [Status.read(self._file(rank)) for rank in range(self.ranks) if self._file(rank).is_file()]

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Tell accelerate who is who, and start the other ranks unless Slurm has."""
        if self.ranks == 1:
            yield
            return
        before = dict(os.environ)
        local = os.environ["SLURM_LOCALID"] if self.on_slurm else str(self.rank)
        os.environ.update(RANK=str(self.rank), LOCAL_RANK=local, WORLD_SIZE=str(self.ranks))
        if self.rank == 0 and not self.on_slurm:
            with socket.create_server(("127.0.0.1", 0)) as free:
                os.environ.update(
                    MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free.getsockname()[1]), LOCAL_WORLD_SIZE=str(self.ranks)
                )
            os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores() // self.ranks)))
            self._followers = [spawn_worker(self.job, {"CAUSAUG_RANK": str(rank)}) for rank in range(1, self.ranks)]
        try:
            yield
        finally:
            for process in self._followers:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE_SECONDS)
                process.kill()
            os.environ.clear()
            os.environ.update(before)

    def is_broken(self) -> bool:
        """Whether the leader has ended or died, so that a follower should stop."""
        if self.rank == 0 or self.on_slurm:
            return False
        return not self.job.status.is_active

    def failure(self) -> str:
        """A follower's own cause, which the leader sees only as a broken connection."""
        return next((each.message for each in self._endings() if each.state == "failed"), "") if self.rank == 0 else ""

    def wait(self) -> bool:
        """As the leader, wait until every follower is done. True for the leader, which then concludes the job."""
        while self.rank == 0:
            gone = sum(process.poll() is not None for process in self._followers)
            endings = self._endings()
            if cause := self.failure():
                raise CausaugError(cause)
            if gone > len(endings):
                raise CausaugError("One of the job's processes ended without a word; resume it.")
            if len(endings) == self.ranks - 1:
                if any(each.state != "done" for each in endings):
                    raise Cancelled
                return True
            time.sleep(0.1)
        return False

    def report(self, status: Status) -> None:
        """Publish the progress, if this rank speaks for the job."""
        if self.rank == 0:
            self.job.report(status)

    def leave(self, status: Status) -> None:
        """Publish how this rank ended: the leader as the job's status, a follower in a file of its own."""
        if self.rank:
            status.write(self._file(self.rank))
            return
        if status.state == "queued":  # Slurm starts all ranks again.
            deadline = time.monotonic() + _GRACE_SECONDS
            while len(self._endings()) < self.ranks - 1 and time.monotonic() < deadline:
                time.sleep(0.1)
            for rank in range(1, self.ranks):
                self._file(rank).unlink(missing_ok=True)
        with suppress(CausaugError):
            self.job.report(status)
        if "torch" in sys.modules and status.state == "done" and sys.modules["torch"].distributed.is_initialized():
            sys.modules["torch"].distributed.destroy_process_group()
