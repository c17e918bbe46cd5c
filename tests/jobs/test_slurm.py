"""Against a real one-node Slurm, which the tests start on this computer's loopback."""

import csv
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from phantoms import body, save_nifti, wait_until

from napari_causaug import Model
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.records import Owner, Status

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
    order.write_text(order.read_text().replace('"false"', f'"touch {(tmp_path / "ran").as_posix()}"'))
    assert "not given on this computer" in refusal("jobs", "resume", order.parent)
    assert not (tmp_path / "ran").exists()


def test_an_archive_is_shared_among_a_job_array_and_resumes(slurm, tmp_path, causaug):
    scans = [save_nifti(tmp_path / f"archive/{number}.nii.gz", body(number)[0]) for number in range(5)]
    whole, masks, job = scans[3].read_bytes(), tmp_path / "masks", Job(tmp_path / "masks.job")
    scans[3].write_bytes(whole[:999])
    # Each task takes the whole node, so none runs beside another.
    causaug(
        "segment", scans[0].parent, "-o", masks, "--model", "abdomen", "--on", "slurm", "--processes", 3, "--cpus", 2
    )
    assert "--array=0-2" in (job.folder / "job.sh").read_text()
    assert "1 of 5 scans have no mask" in job.wait().message, job.log.read_text()
    written = {path: path.stat().st_mtime_ns for path in masks.glob("*.nii.gz")}
    assert len(written) == 4
    scans[3].write_bytes(whole)
    wait_until(lambda: not ask("squeue", "--noheader"))
    causaug("jobs", "resume", job.folder)
    assert job.wait().state == "done", job.log.read_text()
    assert {path: path.stat().st_mtime_ns for path in written} == written
    with (masks / "volumes.csv").open(encoding="utf-8-sig") as table:
        assert {row["case"] for row in csv.DictReader(table) if row["model"]} == {*"01234"}


def test_a_job_that_slurm_cannot_be_asked_about_is_not_taken_for_dead(dataset, tmp_path, refusal, causaug):
    refusal("train", dataset, "-o", tmp_path / "a", "--on", "slurm", "--prefix", "no-such-program")
    job = Job(tmp_path / "a.job")
    job.hand_to(Owner(slurm_id=7))
    job.report(Status(state="running"))
    assert job.status.state == "running"
    Status(state="running").write(job.folder / "status.json")
    assert job.status.describe() == "Slurm: unreachable"
    assert "queued already" in refusal("jobs", "resume", job.folder)
    assert job.owner.slurm_id == 7
    assert "stopped" in causaug("jobs", "stop", job.folder)
