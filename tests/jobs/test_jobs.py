import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from phantoms import command, run, wait_until

from napari_causaug import Project
from napari_causaug.inference.model import read_part
from napari_causaug.jobs.job import Job

QUICK = ("--batch", 2, "--device", "cpu")


def test_after_kills_a_stop_and_a_move_the_weights_are_those_of_an_unbroken_run(dataset, tmp_path, causaug):
    project = Project.create(tmp_path / "project", dataset)
    words = ("train", project.folder, "--steps", 90, "--checkpoint-every", 3, *QUICK)
    job = Job(project.jobs / "model.causaug.job")
    assert run(*words, "--on", "background").returncode == 0
    wait_until(lambda: max(job.metrics("loss"), default=0) >= 6)
    psutil.Process(job.owner.pid).kill()
    assert job.wait().state == "interrupted"
    assert "interrupted" in causaug("jobs", project.folder)

    reached = max(job.metrics("loss"))
    with subprocess.Popen(command(*words), stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: max(job.metrics("loss")) > reached + 6)
        process.kill()
    assert job.metrics_file.read_text().count('"step": 1,') == 1

    job = Job(shutil.move(project.folder, tmp_path / "moved") / "jobs/model.causaug.job")
    reached = max(job.metrics("loss"))
    causaug("jobs", "resume", tmp_path / "moved")
    wait_until(lambda: max(job.metrics("loss")) > reached)
    assert "stopped" in causaug("jobs", "stop", job.folder)
    causaug("jobs", "resume", job.folder)
    causaug("jobs", "follow", job.folder)

    assert run("train", dataset, "-o", tmp_path / "unbroken.causaug", "--steps", 90, *QUICK).returncode == 0
    assert read_part(tmp_path / "moved/models/model.causaug", "weights.safetensors") == read_part(
        tmp_path / "unbroken.causaug", "weights.safetensors"
    )


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")
def test_ctrl_c_saves_a_checkpoint(dataset, tmp_path):
    job = Job(tmp_path / "m.causaug.job")
    with subprocess.Popen(
        command("train", dataset, "-o", tmp_path / "m.causaug", *QUICK), stderr=subprocess.PIPE, text=True
    ) as process:
        wait_until(lambda: job.metrics("loss"))
        process.send_signal(signal.SIGINT)
        assert "resumes" in process.communicate(timeout=20)[1]
    assert (job.folder / "checkpoint.pt").is_file()
    assert job.status.state == "stopped"


def test_one_job_runs_on_a_device_at_a_time(dataset, tmp_path, causaug, refusal):
    first, second = (Job(tmp_path / f"{name}.job") for name in "ab")
    causaug("train", dataset, "-o", tmp_path / "a", "--on", "background", *QUICK)
    wait_until(lambda: first.status.state == "running")
    causaug("train", dataset, "-o", tmp_path / "b", "--on", "background", "--steps", 1, *QUICK)
    wait_until(lambda: "device" in second.status.activity)
    time.sleep(1)
    assert second.status.state == "queued"
    assert "running already" in refusal("train", dataset, "-o", tmp_path / "a")
    first.stop()
    assert (first.wait().state, second.wait().state) == ("stopped", "done")


def test_a_batch_is_shared_by_case_and_a_bad_scan_stops_no_other(dataset, tmp_path, causaug):
    (dataset / "images/case2.nii.gz").write_bytes(b"cut")
    causaug("segment", dataset / "images", "-o", tmp_path / "out", "--on", "background", "--processes", 2)
    status = Job(tmp_path / "out.job").wait()
    assert (status.state, "1 of 5 scans" in status.message, "case2" in status.message) == ("failed", True, True)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        *(f"case{number}.nii.gz" for number in (0, 1, 3, 4)),
        "volumes.csv",
    ]
    assert len(list((tmp_path / "out.job").glob("results-*"))) == 2


def test_a_full_disk_is_named_and_spares_the_old_model(dataset, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if (
        sys.platform != "linux"
        or os.geteuid()
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", disk]).returncode
    ):
        pytest.skip("a small disk cannot be mounted")
    try:
        (disk / "m.causaug").write_text("the old model")
        run(
            "train",
            dataset,
            "-o",
            disk / "m.causaug",
            "--overwrite",
            "--steps",
            4,
            "--checkpoint-every",
            1,
            "--on",
            "background",
            *QUICK,
        )
        status = Job(disk / "m.causaug.job").wait()
        assert (status.state, "no space left" in status.message) == ("failed", True)
        assert (disk / "m.causaug").read_text() == "the old model"
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_write_that_fails_is_named(dataset, tmp_path):
    resource = pytest.importorskip("resource")
    words = ("train", dataset, "-o", tmp_path / "m.causaug", "--steps", 3, "--checkpoint-every", 1, *QUICK)
    done = run(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, 2**22)))
    assert done.stderr.endswith("checkpoint.pt cannot be written: file too large.\n")
    assert not list(tmp_path.glob("*causaug*"))
