"""Starting a job in a process that outlives this one, here or on a cluster."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping

from napari_causaug.errors import CausaugError
from napari_causaug.files import write_text
from napari_causaug.jobs import slurm
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.records import Owner, Status

# CREATE_NO_WINDOW and CREATE_NEW_PROCESS_GROUP: neither the console's closing nor its Ctrl-C reaches the job.
_DETACHED_ON_WINDOWS = 0x08000000 | 0x00000200


def spawn_worker(job: Job, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """A detached worker process that prints to the job's log, with these variables added to its environment."""
    with job.log.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "napari_causaug.jobs.worker", str(job.folder.absolute())],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | {"PYTHONUTF8": "1"} | dict(environment),
            start_new_session=True,
            creationflags=_DETACHED_ON_WINDOWS if sys.platform == "win32" else 0,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def claim(job: Job) -> None:
    """Mark the job as queued, with this process answering for it."""
    status = job.refuse_if_active()
    job.stop_file.unlink(missing_ok=True)
    for path in job.folder.glob("rank-*.json"):
        path.unlink()
    job.hand_to(Owner.of_process(os.getpid()))
    job.report(Status(share=0 if status.state == "done" else status.share, activity="Starting"))


def launch(job: Job) -> None:
    """Hand the job to Slurm or to a worker here, and return at once. Its outputs must have been checked."""
    before, spec = job.before, job.spec
    claim(job)
    try:
        if spec.placement.on == "slurm":
            after = before.owner.slurm_id if before and before.status.is_active else None
            way = {"on_cpu": spec.work.device == "cpu", "as_array": spec.work.stage == "segment"}
            script = slurm.batch_script(job.folder.absolute(), spec.placement, **way, after=after)
            write_text(job.folder / "job.sh", script)
            job.hand_to(Owner(slurm_id=slurm.submit(script, spec.placement)))
        else:
            job.hand_to(Owner.of_process(spawn_worker(job, {}).pid))
    except (CausaugError, OSError) as error:
        job.report(Status(state="failed", message=str(error)))
        raise
