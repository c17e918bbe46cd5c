import json

import numpy as np
from phantoms import body, save_nifti, save_series
from PIL import Image

from napari_causaug import read_mask, read_scan
from napari_causaug.imaging.demo import SAMPLE_CT

IMAGE, LABELS = body()


def test_the_demo_writes_a_mask_and_a_picture(tmp_path, causaug):
    assert "liver" in causaug("demo", "--no-viewer", "-o", tmp_path)
    assert 1200 < read_mask(tmp_path / "mask.nii.gz", read_scan(SAMPLE_CT)).sizes()[0]["liver"] < 2800
    assert np.ptp(np.asarray(Image.open(tmp_path / "overlay.png")), axis=2).any()


def test_a_folder_is_segmented_and_scored(data, tmp_path, causaug):
    causaug("segment", data / "abdomen-ct/images", "-o", tmp_path / "out")
    found = json.loads(causaug("score", tmp_path / "out", data / "abdomen-ct/labels", "--json"))
    assert len(found["cases"]) == 4
    assert found["mean"]["dice"] > 85
    assert "amos-0001,liver" in (tmp_path / "out/volumes.csv").read_text()


def test_bad_input_gets_one_sentence_and_leaves_nothing(dataset, tmp_path, refusal):
    scan, out = dataset / "images/case0.nii.gz", tmp_path / "out/mask.nii.gz"
    (tmp_path / "cut.nii.gz").write_bytes(scan.read_bytes()[:3000])
    (tmp_path / "notes.txt").write_text("no scan")
    before = scan.read_bytes()
    for words, cause in [
        (("segment", tmp_path / "none.nii", "-o", out), "none.nii does not exist"),
        (("segment", tmp_path / "cut.nii.gz", "-o", out), "cut.nii.gz is cut short"),
        (("segment", tmp_path / "notes.txt", "-o", out.parent), "notes.txt is not a scan"),
        (("segment", scan, "-o", out, "--model", tmp_path / "notes.txt"), "not a causaug model"),
        (("segment", scan, "-o", scan), "the input itself"),
        (("segment", scan.parent, "-o", scan.parent), "holds the scans themselves"),
        (("segment", scan), "--output"),
        (("sgement",), "segment"),
        (("train", dataset, "-o", out.with_name("m"), "--steps", 0), "steps"),
        (("train", dataset, "-o", out.with_name("m"), "--style", "diffusion"), "--style-set"),
        (("train", dataset, "-o", scan), "name a model file"),
        (("new", dataset), "holds other files"),
    ]:
        assert cause in refusal(*words)
    save_nifti(dataset / "labels/case1.nii.gz", LABELS, np.diag([2, 2, 2, 1]) + np.outer([0, 0, 900, 0], [0, 0, 0, 1]))
    assert "case1.nii.gz does not overlap" in refusal("train", dataset, "-o", tmp_path / "m")
    (dataset / "labels/case1.nii.gz").unlink()
    assert "case1.nii.gz has no mask" in refusal("train", dataset, "-o", tmp_path / "m")
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["cut.nii.gz", "dataset", "notes.txt"]
    assert scan.read_bytes() == before


def test_convert_takes_scans_and_masks_around_all_formats(tmp_path, causaug, refusal):
    series, path = save_series(tmp_path / "series", IMAGE), save_nifti(tmp_path / "mask.nii", LABELS)
    causaug("convert", series, tmp_path / "scan.nrrd")
    scan = read_scan(tmp_path / "scan.nrrd")
    assert np.array_equal(scan.geometry.upright(scan.voxels), IMAGE)
    for name in ("a.seg.nrrd", "b.dcm", "c.rtstruct.dcm", "d.mha"):
        causaug("convert", path, path := tmp_path / name, "--scan", series)
    assert np.array_equal(scan.geometry.upright(read_mask(path, scan).labels), LABELS)
    slice_file = next(series.iterdir()).rename(series / "x.dcm")
    assert "a DICOM image" in refusal("convert", path, slice_file, "--scan", series)


def test_doctor_computes_and_names_a_gpu_that_torch_cannot_use(causaug, unused_card):
    said = causaug("doctor")
    assert "GFLOPS" in said
    assert "will use the CPU. The NVIDIA RTX 4090 is not used, since" in said
