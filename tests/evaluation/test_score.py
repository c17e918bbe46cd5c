import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from phantoms import body, save_nifti, save_series

from napari_causaug import CausaugError, Model, Project, read_mask, read_scan, score, segment, write_mask
from napari_causaug.data.dataset import read_dataset
from napari_causaug.errors import silent
from napari_causaug.evaluation.report import write_report
from napari_causaug.gate import WouldReplace
from napari_causaug.imaging.identity import Authorship, Provenance
from napari_causaug.imaging.mask import Structure

IMAGE, LABELS = body()
DIAGONAL = float(np.linalg.norm([12 * 12, 48 * 6, 56 * 6]))
LIVER, EMPTY = np.uint8(LABELS == 1), LABELS * 0
BOTH = {1: "liver", 2: "left kidney"}


def save(path, labels, names=None):
    """Without `names`, as another program would."""
    save_nifti(path, labels)
    if names:
        structures = tuple(Structure.named(value, name) for value, name in names.items())
        write_mask(replace(read_mask(path), structures=structures), path, overwrite=True)
    return path


def sides(folder, predicted, true):
    for side, cases in (("predicted", predicted), ("true", true)):
        for number, case in enumerate(cases):
            save(folder / side / f"c{number}.nii.gz", *case)
    return folder / "predicted", folder / "true"


@pytest.mark.parametrize("listed", [BOTH, {1: "liver"}, None])
def test_a_missed_organ_counts_in_every_mean(tmp_path, causaug, listed):
    folders = sides(tmp_path, [(LABELS, listed and BOTH), (LIVER, listed)], [(LABELS, BOTH)] * 2)
    found = json.loads(causaug("score", *folders, "--json"))
    assert found["mean"] == pytest.approx({"dice": 75, "hd95": DIAGONAL / 4, "surface_dice": 75})
    assert (found["missed"], found["false"]) == ({"left kidney": 1}, {})
    assert "1 missed and 0 false" in causaug("score", *folders)


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(("sick", "healthy"), [({1: "liver"}, {1: "liver"}), ({1: "liver"}, None), (None, None)])
def test_a_false_finding_on_a_healthy_case_lowers_the_mean(tmp_path, sick, healthy, merged):
    predicted = [(LABELS, BOTH), (LABELS, BOTH), (LABELS - LIVER, BOTH)]
    found = score(*sides(tmp_path, predicted, [(LIVER, sick), (EMPTY, healthy), (EMPTY, healthy)]), merged=merged)
    assert found.mean == pytest.approx({"dice": 50, "hd95": DIAGONAL / 2, "surface_dice": 50})
    assert found.count("false") == {"all" if merged else "liver": 1}


def test_a_lone_healthy_case_and_a_lacking_value_show_false_findings(tmp_path):
    predicted, true = sides(tmp_path, [(LABELS, BOTH)] * 3, [(LABELS,), (LIVER,), (EMPTY,)])
    assert score(predicted, true).count("false") == {"left kidney": 2, "liver": 1}
    assert score(predicted / "c2.nii.gz", true / "c2.nii.gz").mean["dice"] == 0


def test_pairing_by_value_is_said_and_refused_where_it_is_plainly_wrong(tmp_path):
    predicted, true = sides(tmp_path, [(LABELS, BOTH)], [(LABELS,)])
    assert "1 as liver, 2 as left kidney" in score(predicted, true).notes[0]
    save(true / "c0.nii.gz", np.uint8(LABELS == 2))
    with pytest.raises(CausaugError, match=r"value 1 would be scored as liver .* left kidney"):
        score(predicted, true)
    (true / "dataset.json").write_text(json.dumps({"labels": {"left kidney": 1}}))
    assert (score(predicted, true).mean["dice"], score(predicted, true).notes) == (100, ())


def test_a_binary_truth_merged_means_all_that_was_predicted(tmp_path):
    assert score(*sides(tmp_path, [(LABELS, BOTH)], [(np.uint8(LABELS > 0) * 255,)]), merged=True).mean["dice"] == 100


@pytest.mark.parametrize("truth", ["study", "study/masks", "dataset", "dataset/labels"])
def test_projects_and_datasets_pair_by_name_and_predictions_are_no_truth(dataset, tmp_path, truth):
    write_mask(segment(dataset / "images/case4.nii.gz"), dataset / "labels/case4.nii.gz", overwrite=True)
    Project.create(tmp_path / "study", dataset)
    for number in range(5):
        swapped = np.uint8([0, 2, 1])[body(number)[1]]
        save(tmp_path / f"out/case{number}_0000.nii.gz", swapped, {1: "Kidney_L", 2: "liver"})
    found = score(tmp_path / "out", tmp_path / truth)
    assert (list(found.cases), found.mean["dice"]) == ([f"case{number}" for number in range(4)], 100)
    assert "nobody has approved: case4" in found.notes[0]


def test_a_folder_for_each_subject_is_scored_on_either_side(tmp_path):
    for number in (1, 2):
        image, labels = body(number)
        save_nifti(tmp_path / f"d/s{number}/ct.nii.gz", image)
        save(tmp_path / f"ours/s{number}_ct.nii.gz", labels, BOTH)
        for value, name in BOTH.items():
            for folder in (f"d/s{number}/segmentations", f"theirs/s{number}"):
                save(tmp_path / folder / f"{name}.nii.gz", np.uint8(labels == value))
    for side in ("ours", "theirs"):
        found = score(tmp_path / side, tmp_path / "d")
        assert (len(found.cases), found.mean["dice"]) == (2, 100)


def test_a_mask_of_another_patient_is_scored_and_converted_only_on_demand(tmp_path, causaug, refusal):
    for name in ("a", "b"):
        scan = read_scan(save_series(tmp_path / name, IMAGE))
        write_mask(read_mask(save(tmp_path / "m.nii", LABELS, BOTH), scan), tmp_path / f"{name}.dcm")
    for words in (
        ("score", tmp_path / "a.dcm", tmp_path / "b.dcm"),
        ("convert", tmp_path / "a.dcm", tmp_path / "a.nii", "--scan", tmp_path / "b"),
    ):
        assert "another patient" in refusal(*words)
        causaug(*words, "--ignore-identity")


def test_an_unfinished_drawing_is_scored_on_its_own_slices(tmp_path):
    whole = read_mask(save(tmp_path / "a.nii", LIVER, {1: "liver"}))
    drawn = whole.labels.copy()
    whole.geometry.upright(drawn)[6:] = 0
    author = Authorship("drawn", plane="axial", slices=tuple(range(6)))
    dice = [
        score(whole, replace(whole, labels=drawn, provenance=Provenance({1: each}))).mean["dice"]
        for each in (author, replace(author, approved=True))
    ]
    assert dice == [100, pytest.approx(200 / 3, abs=1)]


def test_the_report_counts_false_findings_and_keeps_an_edited_one(data, tmp_path):
    scan = read_scan(data / "abdomen-ct/images/amos-0001.nii.gz")
    truth = read_mask(data / "abdomen-ct/labels/amos-0001.nii.gz", scan)
    for name, labels in (("sick", truth.labels), ("healthy", truth.labels * 0)):
        write_mask(
            replace(truth, labels=labels, structures=truth.structures * (name == "sick")),
            tmp_path / f"d/labels/{name}.nii",
        )
        (tmp_path / "d/images").mkdir(exist_ok=True)
        shutil.copyfile(scan.path, tmp_path / f"d/images/{name}.nii.gz")
    arguments = (tmp_path / "out", {"ready": [Model.load("abdomen").path]}, read_dataset(tmp_path / "d"), silent)
    for _ in range(2):
        text = write_report(*arguments)
    with (tmp_path / "out/cases.csv").open(encoding="utf-8-sig") as stream:
        false = [row["case"] for row in csv.DictReader(stream) if row["fault"] == "false"]
    assert false == ["healthy"] * 4
    assert "| 0 | 4 |" in text
    (tmp_path / "out/report.md").write_text("my remarks")
    with pytest.raises(WouldReplace, match=r"report\.md"):
        write_report(*arguments)
