"""Handing a job folder to Slurm. The cluster must see the folder at the same path."""

import shlex
import subprocess
import sys
from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.files import state_folder
from napari_causaug.hashing import digest
from napari_causaug.plan.settings import Placement

UNREACHABLE = "UNREACHABLE"
_TIMEOUT_SECONDS = 60


def _mark(placement: Placement) -> Path:
    return state_folder("clusters") / digest(placement.prefix, placement.python)


def trust(placement: Placement) -> None:
    """Remember the commands that this user gave. Those in a job folder from someone else are never run."""
    if placement.prefix or placement.python:
        _mark(placement).touch()


def _is_trusted(placement: Placement) -> bool:
    return not (placement.prefix or placement.python) or _mark(placement).exists()


def _run(placement: Placement, *command: str, script: str = "") -> subprocess.CompletedProcess[str]:
    # Only fixed words and numbers are arguments, since ssh would split them again.
    try:
        words = [*shlex.split(placement.prefix), *command]
        return subprocess.run(words, input=script, capture_output=True, encoding="utf-8", timeout=_TIMEOUT_SECONDS)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise CausaugError(
            f"`{f'{placement.prefix} {command[0]}'.strip()}` cannot be run here; submit from a login node, or set "
            "the prefix to `ssh LOGIN-NODE`."
        ) from error


def requeue_mark(folder: Path, slurm_id: str) -> Path:
    """A worker that has run out of time leaves this file, so that its script has Slurm start it again."""
    return folder / f"requeue-{slurm_id}"


def batch_script(folder: Path, placement: Placement, *, on_cpu: bool, as_array: bool, after: int | None = None) -> str:
    """A script for sbatch that runs the workers, after the Slurm job `after`, and requeues itself.

    There is a worker for each GPU: as the ranks of one allocation, or `as_array` each in its own.
    """
    count = placement.gpus or 1
    optional = {
        "array": as_array and f"0-{count - 1}",
        "gres": not on_cpu and placement.gpus and f"gpu:{count}",
        "partition": placement.partition,
        "account": placement.account,
        "cpus-per-task": placement.cpus,
        "mem": placement.memory,
    }
    options = ["job-name=causaug", "output=/dev/null", "requeue", f"time={placement.time_limit}"]
    options += [f"nodes={placement.nodes}", f"ntasks-per-node={1 if as_array else count}"]
    options += [f"{name}={value}" for name, value in optional.items() if value]
    options += [f"dependency=afterok:{after}", "kill-on-invalid-dep=yes"] if after else []
    worker = shlex.join([placement.python or sys.executable, "-P", "-m", "napari_causaug.jobs.worker", str(folder)])
    cores = f"--cpus-per-task={placement.cpus} " if placement.cpus else ""
    mark = shlex.quote(str(requeue_mark(folder, ""))) + '"$SLURM_JOB_ID"'
    return "\n".join(
        [
            "#!/bin/sh",
            *(f"#SBATCH --{option}" for option in options),
            f"exec >>{shlex.quote(str(folder / 'log.txt'))} 2>&1",
            f"export CAUSAUG_DEADLINE=$(($(date +%s) + {placement.time_limit * 60}))",
            'export MASTER_ADDR="$SLURMD_NODENAME" MASTER_PORT=$((20000 + SLURM_JOB_ID % 20000))',
            "export OMP_NUM_THREADS=$((SLURM_CPUS_ON_NODE / SLURM_NTASKS_PER_NODE))",
            f"srun {cores}--wait=0 --kill-on-bad-exit=1 {worker}",
            "code=$?",
            f'if [ -e {mark} ]; then rm {mark}; scontrol requeue "$SLURM_JOB_ID"; fi',
            "exit $code\n",
        ]
    )


def submit(script: str, placement: Placement) -> int:
    """Pass `script` to sbatch, and return Slurm's id for the job."""
    if not _is_trusted(placement):
        raise CausaugError(
            "This job names commands that were not given on this computer; start it anew with your own prefix."
        )
    done = _run(placement, "sbatch", "--parsable", script=script)
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["no reason given"])[0].removeprefix("sbatch: error: ")
        raise CausaugError(f"Slurm refused the job: {cause.rstrip('.')}.")
    return int(done.stdout.split()[-1].split(";")[0])


def state(slurm_id: int, placement: Placement) -> str | None:
    """Slurm's word for a job that is still in its queue. sacct would need a database."""
    if not _is_trusted(placement):
        return None
    try:
        done = _run(placement, "squeue", "--noheader", "--format=%T", f"--jobs={slurm_id}")
    except CausaugError:
        return UNREACHABLE
    if done.returncode and "Invalid job id" not in done.stderr:
        return UNREACHABLE
    states = done.stdout.split()  # One for each task of an array.
    return "RUNNING" if "RUNNING" in states else next(reversed(states), None)


def cancel(slurm_id: int, placement: Placement) -> None:
    """Take a job out of Slurm's queue. One that runs gets no time for a checkpoint."""
    _run(placement, "scancel", str(slurm_id))
