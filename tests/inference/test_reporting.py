"""What commands and tables say of each prediction, and of a scan that no model fits."""

import csv
import shutil

import nibabel
import numpy as np
from phantoms import head, save_nifti

from napari_causaug import read_mask
from napari_causaug.api.batches import find_batch
from napari_causaug.cli import main
from napari_causaug.errors import silent
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.inference.model import READY_FOLDER


def table(folder):
    with (folder / "volumes.csv").open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def test_the_command_and_the_table_give_model_quality_and_cut_off(tmp_path, causaug):
    said = causaug("segment", SAMPLE_CT, "-o", tmp_path / "out")
    (file,) = (tmp_path / "out").glob("*.nii.gz")
    mask, rows = read_mask(file), table(tmp_path / "out")
    assert [*rows[0]] == ["case", "structure", "size", "unit", "remark", "model", "quality", "cut_off"]
    assert {row["model"] for row in rows} == {mask.model} == {"abdomen"}
    assert {row["structure"]: int(row["quality"]) for row in rows if row["quality"]} == mask.quality != {}
    assert {row["structure"]: row["cut_off"] == "true" for row in rows} == mask.cut_off
    assert {*mask.cut_off.values()} == {True, False}
    for printed in (said, causaug("segment", SAMPLE_CT, "-o", tmp_path / "one.nii.gz")):
        assert "model: abdomen" in printed
        for name, quality in mask.quality.items():
            line = next(line for line in printed.splitlines() if line.startswith(f"  {name}"))
            assert (f"quality {quality:3}" in line, "cut off" in line) == (True, mask.cut_off[name])


def test_low_quality_is_called_out(tmp_path, causaug, doubted):
    doubted({"liver": 12})
    said = causaug("segment", SAMPLE_CT, "-o", tmp_path / "mask.nii.gz")
    assert "Low quality: check liver (12)." in said
    assert [line.split()[0] for line in said.splitlines() if "LOW" in line] == ["liver"]


def test_the_table_has_no_quality_for_what_was_edited_or_is_missing(tmp_path, causaug):
    out = tmp_path / "out"
    causaug("segment", SAMPLE_CT, "-o", out)
    before, (file,) = {row["structure"]: row["quality"] for row in table(out)}, out.glob("*.nii.gz")
    values, image = {each.name: each.value for each in read_mask(file).structures}, nibabel.load(file)
    voxels = np.asarray(image.dataobj).copy()
    voxels[voxels == values["spleen"]], voxels[0, 0, 0] = 0, values["liver"]
    nibabel.save(nibabel.Nifti1Image(voxels, image.affine, image.header), file)
    causaug("segment", shutil.copy(SAMPLE_CT, tmp_path / f"other{''.join(SAMPLE_CT.suffixes)}"), "-o", out)
    after = {row["structure"]: row["quality"] for row in table(out) if row["case"] != "other"}
    assert after == before | {"liver": "", "spleen": ""} != before


def test_a_scan_that_no_model_fits_gets_no_mask(tmp_path, refusal, causaug):
    scan = save_nifti(tmp_path / "head.nii", head())
    assert (said := refusal("segment", scan, "-o", tmp_path / "mask.nii.gz")).startswith("No ready model")
    assert not (tmp_path / "mask.nii.gz").exists()
    assert refusal("segment", scan, "-o", tmp_path / "out") == said
    assert [(row["case"], row["remark"]) for row in table(tmp_path / "out")] == [("head", said)]
    causaug("segment", scan, "-o", tmp_path / "mask.nii.gz", "--model", "abdomen")


def test_a_batch_goes_on_after_it(tmp_path):
    scans = [
        save_nifti(tmp_path / "head.nii", head()),
        shutil.copy(SAMPLE_CT, tmp_path / f"trunk{SAMPLE_CT.suffix}"),
    ]
    assert main(["segment", *map(str, scans), "-o", str(tmp_path / "out")]) != 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["trunk.nii.gz", "volumes.csv"]
    assert "fits" in table(tmp_path / "out")[0]["remark"]


def test_a_mask_is_not_reused_once_any_candidate_has_changed(tmp_path, monkeypatch):
    ready = tmp_path / "ready"
    ready.mkdir()
    for name in ("abdomen", "lungs"):
        shutil.copy(READY_FOLDER / f"{name}.causaug", ready)
    monkeypatch.setattr("napari_causaug.inference.model.READY_FOLDER", ready)

    def written():
        batch = find_batch([SAMPLE_CT], tmp_path / "out", None)[0]
        (result,) = batch.run(batch.gate(), silent, reuse=True)
        return (tmp_path / "out" / result.mask).stat().st_mtime_ns

    first = written()
    assert written() == first
    with (ready / "lungs.causaug").open("ab") as stream:
        stream.write(b"\0")
    assert written() != first
