import csv
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from phantoms import body, command, link, save_nifti, save_radiograph, save_series, wait_until
from PIL import Image

from napari_causaug import Project, read_mask, read_scan, write_mask
from napari_causaug.api.jobs import resume, start_batch
from napari_causaug.cli import main
from napari_causaug.gate import WouldReplace
from napari_causaug.inference.model import READY_FOLDER
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.specs import Segment
from napari_causaug.plan.settings import Placement

IMAGE, LABELS = body()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def table(folder):
    with (folder / "volumes.csv").open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def assert_table_is_true(folder):
    listed = {(row["case"], row["structure"]): float(row["size"]) for row in table(folder) if row["size"]}
    assert listed == {
        (path.name.removesuffix(".nii.gz"), name): round(size, 2)
        for path in folder.glob("[!.]*.nii.gz")
        for name, size in read_mask(path).sizes()[0].items()
    }


def test_a_mixed_folder_is_segmented_twice_into_itself_without_its_masks(tmp_path, causaug):
    folder = tmp_path / "d"
    for subject in ("s1", "s2"):
        save_nifti(folder / subject / "ct.nii.gz", IMAGE)
    save_nifti(folder / "s1/segmentations/ct.nii.gz", LABELS)
    save_nifti(folder / "s2/liver.nii.gz", LABELS)
    save_nifti(folder / "slice.nii", IMAGE[5:6])
    shutil.make_archive(folder / "export", "zip", save_series(folder / "series", IMAGE))
    save_radiograph(folder / "chest", IMAGE[5])
    Image.fromarray(np.uint8(IMAGE[5] % 256)).save(folder / "photo.jpg")
    (folder / "brain.mgz").write_text("unknown")
    for _ in range(2):
        said = causaug("segment", folder, "-o", folder / "out", "--model", "abdomen")
        assert names(folder / "out") == [
            *("chest.png", "export.nii.gz", "photo.png", "s1_ct.nii.gz", "s2_ct.nii.gz", "series.nii.gz"),
            *("slice.nii.gz", "volumes.csv"),
        ]
    assert all(word in said for word in ("brain.mgz", "liver.nii.gz is a mask", "segmentations"))
    assert read_mask(folder / "out/slice.nii.gz").geometry.matches(read_scan(folder / "slice.nii").geometry)


def test_a_project_means_its_cases_and_its_masks_are_never_an_output(dataset, tmp_path, causaug, refusal):
    project = Project.create(tmp_path / "study", dataset).folder
    causaug("segment", project, "-o", tmp_path / "out")
    assert names(tmp_path / "out") == [*names(dataset / "images"), "volumes.csv"]
    before = contents(project)
    assert "belongs to the project" in refusal("segment", project / "scans", "-o", project / "masks", "--overwrite")
    assert contents(project) == before


@pytest.mark.parametrize("truth", ["b_0000.nii.gz", "b.nii.gz", "B.nii", "b_seg.nii"])
def test_true_masks_are_kept_whatever_their_names(tmp_path, causaug, refusal, truth):
    images, labels = tmp_path / "imagesTr", tmp_path / "labelsTr"
    for name in ("a", "b"):
        save_nifti(images / f"{name}_0000.nii.gz", IMAGE)
    before = save_nifti(labels / truth, LABELS).read_bytes()
    for words in ((images, "-o", labels), (images, "-o", labels, "--on", "background")):
        assert f"{truth} is not an earlier result" in refusal("segment", *words)
    assert truth in refusal("segment", images / "b_0000.nii.gz", "-o", labels / "b_0000.nii.gz")
    assert contents(labels) == {labels / truth: before}
    causaug("segment", images, "-o", labels, "--overwrite")
    assert names(labels) == sorted(["a_0000.nii.gz", truth, "volumes.csv"])
    assert read_mask(labels / truth).provenance.unapproved


def test_a_correction_a_table_and_another_patients_mask_are_kept(tmp_path, causaug, refusal):
    first, second = (save_nifti(tmp_path / name / "t2.nii.gz", body(n)[0]) for n, name in enumerate("AB"))
    out = tmp_path / "out"
    causaug("segment", first, "-o", out)
    assert "t2.nii.gz" in refusal("segment", second, "-o", out)
    save_nifti(out / "t2.nii.gz", LABELS)
    before = contents(out)
    assert "--overwrite" in refusal("segment", first, "-o", out)
    assert "--overwrite" in refusal("segment", first, "-o", out / "t2.nii.gz")
    with pytest.raises(WouldReplace):
        start_batch([first], out)
    assert contents(out) == before
    (out / "volumes.csv").write_text("my own figures")
    assert "volumes.csv" in refusal("segment", save_nifti(tmp_path / "new.nii", IMAGE), "-o", out)
    assert names(out) == ["t2.nii.gz", "volumes.csv"]
    assert start_batch([first], out, overwrite=True)[0].wait().state == "done"
    assert_table_is_true(out)


def test_the_table_follows_the_masks_through_later_batches(dataset, tmp_path, causaug):
    scans, out = sorted((dataset / "images").iterdir()), tmp_path / "out"
    causaug("segment", *scans[:4], "-o", out)
    (out / "case0.nii.gz").unlink()
    edited = read_mask(out / "case1.nii.gz")
    write_mask(replace(edited, labels=read_mask(dataset / "labels/case1.nii.gz").labels), out / "case1.nii.gz")
    causaug("segment", *scans[3:], "-o", out, "--model", "lungs")
    assert_table_is_true(out)
    assert {row["case"]: row["model"] for row in table(out)} == {
        **dict.fromkeys(("case1", "case2"), "abdomen"),
        **dict.fromkeys(("case3", "case4"), "lungs"),
    }
    assert list(table(out)[0])[-3:] == ["model", "quality", "cut_off"]


def test_a_mask_that_lost_its_names_in_an_editor_is_measured_under_them(dataset, tmp_path, causaug):
    causaug("segment", dataset / "images/case0.nii.gz", "-o", tmp_path / "out")
    save_nifti(tmp_path / "out/case0.nii.gz", LABELS)
    causaug("segment", dataset / "images/case1.nii.gz", "-o", tmp_path / "out")
    row = table(tmp_path / "out")[0]
    assert (row["structure"], float(row["size"])) == ("liver", pytest.approx((LABELS == 1).sum() * 0.432, abs=0.01))


def test_two_batches_at_once_lose_no_row(tmp_path):
    out = tmp_path / "out"
    for name in "ab":
        for number in range(6):
            save_nifti(tmp_path / name / f"{name}{number}.nii", IMAGE)
    both = [
        subprocess.Popen(command("segment", tmp_path / name, "-o", out), stdout=subprocess.DEVNULL) for name in "ab"
    ]
    assert [each.wait() for each in both] == [0, 0]
    assert len({row["case"] for row in table(out)}) == 12
    assert_table_is_true(out)


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")
def test_an_interrupted_batch_loses_no_row(tmp_path, causaug):
    out = tmp_path / "out"
    for number in range(200):
        save_nifti(tmp_path / f"c/c{number}.nii", IMAGE)
    causaug("segment", save_nifti(tmp_path / "a.nii", IMAGE), "-o", out)
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    as_in_a_terminal = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command("segment", tmp_path / "c", "-o", out), **as_in_a_terminal) as third:
        wait_until((out / "c1.nii.gz").exists)
        third.send_signal(signal.SIGINT)
    assert third.returncode == 130
    assert_table_is_true(out)


def test_a_background_batch_redoes_exactly_what_has_changed(dataset, tmp_path):
    out, model = tmp_path / "out", tmp_path / "mine.causaug"

    def redone():
        before = {path: path.stat().st_mtime_ns for path in out.glob("*.nii.gz")}
        assert start_batch([dataset], out, model)[0].wait().state == "done"
        assert_table_is_true(out)
        return sorted(path.name[4] for path in out.glob("*.nii.gz") if before.get(path) != path.stat().st_mtime_ns)

    shutil.copy(READY_FOLDER / "abdomen.causaug", model)
    assert redone() == list("01234")
    (out / "case1.nii.gz").unlink()
    save_nifti(dataset / "images/case3.nii.gz", body(9)[0])
    assert redone() == list("13")
    shutil.copy(READY_FOLDER / "lungs.causaug", model)
    assert redone() == list("01234")


def test_linked_scans_are_the_same_scans_here_and_in_a_job(dataset, tmp_path, causaug):
    (tmp_path / "links").mkdir()
    for number in (0, 1):
        link(tmp_path / f"links/s{number}.nii.gz", dataset / f"images/case{number}.nii.gz")
    assert start_batch([tmp_path / "links"], tmp_path / "out")[0].wait().state == "done"
    causaug("segment", tmp_path / "links", "-o", tmp_path / "out")
    assert names(tmp_path / "out") == ["s0.nii.gz", "s1.nii.gz", "volumes.csv"]


def test_a_batch_of_nothing_but_masks_fails(dataset, tmp_path, capsys):
    assert main(["segment", str(dataset / "labels"), "-o", str(tmp_path / "out")]) == 1
    assert "All 5 files are masks" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_job_that_stores_no_names_runs(dataset, tmp_path):
    job = Job.create(Segment(scans=(dataset / "images/case0.nii.gz",), output=tmp_path / "out"), Placement.of())
    resume(job)
    assert job.wait().state == "done"
    assert names(tmp_path / "out") == ["case0.nii.gz", "volumes.csv"]


def test_convert_and_demo_replace_only_their_own(dataset, tmp_path, causaug, refusal):
    scan, mask = dataset / "images/case0.nii.gz", dataset / "labels/case0.nii.gz"
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/overlay.png").write_text("mine")
    nameless = save_nifti(tmp_path / "nameless.nii", LABELS)
    for _ in range(2):
        causaug("convert", scan, tmp_path / "scan.nrrd")
    before = contents(dataset) | contents(tmp_path / "demo")
    for words in (
        ("convert", mask, scan),
        ("convert", nameless, tmp_path / "scan.nrrd"),
        ("segment", "-o", scan, dataset / "images/case1.nii.gz"),
        ("demo", "--no-viewer", "-o", tmp_path / "demo"),
    ):
        assert "--overwrite" in refusal(*words)
    assert "the input itself" in refusal("convert", mask, scan, "--scan", scan, "--overwrite")
    assert contents(dataset) | contents(tmp_path / "demo") == before
    causaug("convert", nameless, tmp_path / "scan.nrrd", "--overwrite")
    assert np.array_equal(read_mask(tmp_path / "scan.nrrd").labels, read_mask(nameless).labels)
    for words in (["--overwrite"], []):
        causaug("demo", "--no-viewer", "-o", tmp_path / "demo", *words)
    assert read_scan(tmp_path / "demo/overlay.png").voxels.shape[2] > 100
