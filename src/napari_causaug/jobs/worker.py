"""The process that runs a job: `python -m napari_causaug.jobs.worker FOLDER`, or the user's own."""

import os
import shutil
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from napari_causaug.errors import Cancelled, CausaugError, Progress, silent
from napari_causaug.files import append_line
from napari_causaug.garbage import collect_seldom
from napari_causaug.jobs.dependencies import dependencies_of, for_checkpoint, restart_notice, with_result
from napari_causaug.jobs.failures import explain_failure
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.job_array import JobArray
from napari_causaug.jobs.process_group import ProcessGroup
from napari_causaug.jobs.queue import holding_device
from napari_causaug.jobs.records import Status
from napari_causaug.jobs.slurm import requeue_mark
from napari_causaug.jobs.specs import Segment
from napari_causaug.jobs.stages import run_stage
from napari_causaug.notes import listening
from napari_causaug.training.run import Run

_HEARTBEAT_SECONDS = 0.5
_REPEAT_SECONDS = 5
"""For a status that stays the same, as a waiting job's does."""
_ORPHAN_SECONDS = 3
_MAX_SAVING_SECONDS = 300
_SAVING_SHARE = 0.25
"""Of a Slurm time limit, kept for the last checkpoint."""


class Worker:
    """Runs one rank of a job, and meanwhile publishes its status and listens for a request to stop."""

    def __init__(self, job: Job, *, progress: Progress = silent, on_slurm: bool = False) -> None:
        self.job, self.spec, self._show = job, job.spec, progress
        size, is_array = self.spec.placement.gpus or 1, on_slurm and isinstance(self.spec.work, Segment)
        self.group = JobArray(job, size) if is_array else ProcessGroup(job, size, on_slurm=on_slurm)
        self.status = job.reported
        self.stopping, self.out_of_time = threading.Event(), False
        self._ended = threading.Event()
        self._first: tuple[float, float] | None = None
        left = float(os.environ["CAUSAUG_DEADLINE"]) - time.time() if on_slurm else float("inf")
        self._deadline = time.monotonic() + left - min(_MAX_SAVING_SECONDS, _SAVING_SHARE * left)

    def run(self, *, queued: bool = False) -> Status:
        """Do the job, and report how it ended. With `queued`, wait for the job before it and for a device first."""
        reserve = self.job.folder / "reserve"
        heartbeat = threading.Thread(target=self._heartbeat, daemon=True)
        heartbeat.start()
        ending: dict[str, Any]
        try:
            with ExitStack() as held:
                if self.group.rank == 0:
                    reserve.write_bytes(bytes(2**16))  # Given up at the end, so that a full disk can be reported.
                if queued:
                    self._wait_for_earlier_job()
                    held.enter_context(
                        holding_device(
                            self.spec.work.device, self.group.ranks, lambda: self._waiting("Waiting for its device")
                        )
                    )
                self._run_stage()
                ending = {"state": "done", "share": 1}
        except (Cancelled, KeyboardInterrupt):
            ending = {"state": "queued" if self.out_of_time else "stopped"}
        except Exception as error:
            ending = {"state": "failed", "message": self.group.failure() or explain_failure(error)}
            reserve.unlink(missing_ok=True)
            self._log(ending["message"] if isinstance(error, CausaugError) else traceback.format_exc())
        self._ended.set()
        heartbeat.join()
        reserve.unlink(missing_ok=True)
        self.status = self.status.model_copy(update={"activity": "", "seconds_left": None} | ending)
        self.group.leave(self.status)
        return self.status

    def _run_stage(self) -> None:
        folder, spec, leads = self.job.folder, self.spec.work, self.group.rank == 0
        started = time.monotonic()
        self._progress(self.status.share, "Starting")
        self._first = None
        dependencies = dependencies_of(spec)
        learned_from, notice = for_checkpoint(dependencies, spec), restart_notice(self.job, spec, dependencies)
        if notice and leads:
            self._log(notice)
        for draft in folder.glob(".*.checkpoint.pt") if leads else ():
            draft.unlink()
        run = Run(
            folder,
            self._progress,
            lambda row: append_line(self.job.metrics_file, row),
            started,
            self.group.rank,
            self.group.ranks,
            self.job.cleared,
            resumes=not notice,
            saved=lambda: learned_from.write(self.job.record_of("checkpoint")),
        )
        with listening(self._log), self.group.joined():
            run_stage(spec, run, self.group.wait)
            self.group.wait()
        if leads:
            if not isinstance(spec, Segment):
                with_result(dependencies, spec).write(self.job.record_of("result"))
            for path in (run.checkpoint, self.job.record_of("checkpoint")):
                path.unlink(missing_ok=True)
            shutil.rmtree(folder / "cache", ignore_errors=True)

    def _wait_for_earlier_job(self) -> None:
        before = self.job.before
        while before and (status := before.status).state != "done":
            if not status.is_active:
                ended = "failed" if status.state == "failed" else f"was {status.state}"
                self._log(f"{before.name} {ended}, so this job did not start.")
                raise Cancelled
            self._waiting(f"Waiting for {before.name}")
            time.sleep(_HEARTBEAT_SECONDS)

    def _waiting(self, activity: str) -> None:
        self.status = self.status.model_copy(update={"activity": activity})
        if self.stopping.is_set():
            raise Cancelled

    def _progress(self, share: float, activity: str) -> None:
        now, left = time.monotonic(), None
        if share > 0:
            since, first = self._first = self._first or (now, share)
            left = (now - since) * (1 - share) / (share - first) if share > first and now > since + 2 else None
        self.status = Status(state="running", share=share, activity=activity, seconds_left=left)
        self._show(share, activity)
        self.out_of_time = now > self._deadline and not self.stopping.is_set()
        if self.stopping.is_set() or self.out_of_time:
            raise Cancelled

    def _heartbeat(self) -> None:
        """Report and listen beside the work, which then never waits for the disk."""
        said, said_at = None, 0.0
        while not self._ended.wait(_HEARTBEAT_SECONDS):
            if self.job.stop_file.exists():
                self.stopping.set()
            # A follower may hang in an exchange with its dead leader, and hold its GPU for hours.
            if self.group.is_broken() and not self._ended.wait(_ORPHAN_SECONDS):
                os._exit(1)
            if (status := self.status) != said or time.monotonic() > said_at + _REPEAT_SECONDS:
                with suppress(CausaugError):
                    self.group.report(status)
                    said, said_at = status, time.monotonic()

    def _log(self, text: str) -> None:
        with suppress(OSError), self.job.log.open("a", encoding="utf-8") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {text}\n")


def main() -> int:
    """Run the job in the folder that the argument names. Exits with 0 if done."""
    collect_seldom()
    job = Job(Path(sys.argv[1]))
    worker = Worker(job, on_slurm=job.spec.placement.on == "slurm")
    try:
        with FileLock(job.folder / f".worker-{worker.group.rank}.lock", timeout=5):
            status = worker.run(queued=worker.group.rank == 0 and not worker.group.on_slurm)
    except Timeout:
        return 1
    follows = worker.group.rank > 0 and not isinstance(worker.group, JobArray)
    if status.state == "queued" and not follows:
        requeue_mark(job.folder, os.environ["SLURM_JOB_ID"]).touch()
    # On any other code, Slurm kills all ranks, and the leader may yet have to save or to report.
    return int(status.state != "done" and not follows)


if __name__ == "__main__":
    code = main()
    sys.stdout.flush()
    os._exit(code)  # torch's orderly end can wait for a rank that is gone.
