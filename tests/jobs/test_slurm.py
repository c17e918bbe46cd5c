"""Against a real one-node Slurm, which the tests start on this computer's loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from phantoms import wait_until

from napari_causaug import Model
from napari_causaug.jobs.job import Job

PATH = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def ask(*words):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def slurm():
    if (
        sys.platform != "linux"
        or os.geteuid()
        or not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch"))
    ):
        pytest.skip("starting Slurm takes root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with ExitStack() as stack:
        folder, host = Path(stack.enter_context(tempfile.TemporaryDirectory())), socket.gethostname().split(".")[0]
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            AuthInfo=socket={folder}/socket
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            MpiDefault=none
            SlurmdParameters=config_overrides
            SchedulerParameters=sched_interval=1,batch_sched_delay=0
            StateSaveLocation={folder}
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/ctld.pid
            SlurmdPidFile={folder}/d.pid
            NodeName={host} NodeAddr=127.0.0.1 CPUs=2
            PartitionName=short Nodes={host} Default=YES
        """)
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = [
            f"--{option}={folder}/{name}"
            for option, name in {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}.items()
        ]
        for name, *options in (("munged", "--foreground", "--force", *files), ("slurmctld", "-D"), ("slurmd", "-D")):
            daemon = stack.enter_context(
                subprocess.Popen(
                    [shutil.which(name, path=PATH), *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
            )
            stack.callback(daemon.terminate)
            wait_until((folder / "socket").exists, 10)
        wait_until(lambda: "idle" in ask("sinfo", "--noheader"), 40)
        yield
        ask("scancel", "--user=root")
        wait_until(lambda: not ask("squeue", "--noheader"), 40)


def test_two_ranks_save_before_the_time_limit_and_are_requeued(slurm, dataset, tmp_path, causaug):
    output = tmp_path / "it's $(a) 100%j; b" / "m.causaug"
    job = Job(output.with_name("m.causaug.job"))
    causaug(
        "train",
        dataset,
        "-o",
        output,
        "--minutes",
        1.1,
        "--batch",
        2,
        "--device",
        "cpu",
        "--gpus",
        2,
        "--on",
        "slurm",
        "--partition",
        "short",
        "--time-limit",
        1,
        "--prefix",
        "env",
    )
    number = job.owner.slurm_id
    wait_until(
        lambda: (
            ("Restarts=1" in (said := ask("scontrol", "show", "job", number)) and "PENDING" in said)
            or not job.status.is_active
        )
    )
    assert job.status.state == "queued", job.log.read_text()
    saved = max(job.metrics("loss"))
    # Slurm would wait two minutes. A start within a second of the requeue can die before its script runs.
    ask("scontrol", "update", f"JobId={number}", "StartTime=now+5")
    assert job.wait().state == "done", job.log.read_text()
    assert Model.load(output).card.training["steps"] > saved > 1
    assert job.metrics_file.read_text().count('"step": 1,') == 1


def test_waiting_cancelled_and_refused_jobs_show_as_such(slurm, dataset, tmp_path, causaug, refusal):
    running, waiting = (Job(tmp_path / f"{name}.job") for name in "ab")
    for name in "ab":
        causaug("train", dataset, "-o", tmp_path / name, "--on", "slurm", "--cpus", 2, "--batch", 2)
    wait_until(lambda: running.status.state == "running")
    assert waiting.status.describe() == "Slurm: pending"
    assert "stopped" in causaug("jobs", "stop", waiting.folder)
    ask("scancel", running.owner.slurm_id)
    assert running.wait().state == "interrupted"
    assert "invalid partition" in refusal(
        "train", dataset, "-o", tmp_path / "c", "--on", "slurm", "--partition", "none"
    )


def test_the_prefix_in_someone_elses_job_is_never_run(dataset, tmp_path, refusal, causaug):
    refusal("train", dataset, "-o", tmp_path / "a", "--on", "slurm", "--prefix", "false")
    order = tmp_path / "a.job/job.json"
    order.write_text(order.read_text().replace('"false"', f'"touch {tmp_path / "ran"}"'))
    assert "not given on this computer" in refusal("jobs", "resume", order.parent)
    assert not (tmp_path / "ran").exists()
