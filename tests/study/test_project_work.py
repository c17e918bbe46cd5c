"""Segmenting a project in place, curating it, exporting it, and ranking its models."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from phantoms import body, save_nifti

from napari_causaug import CausaugError, Model, Project, export, read_mask, read_scan, segment
from napari_causaug.api.ranking import standings
from napari_causaug.data.dataset import in_fold, read_dataset
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.summary import Summary
from napari_causaug.inference.model import find_model
from napari_causaug.project import curation
from napari_causaug.study.glances import most_instructive, stored_glance, take_glance


@pytest.fixture
def project(dataset, tmp_path):
    return Project.create(tmp_path / "p", dataset)


@pytest.fixture
def demo(tmp_path):
    scan = read_scan(SAMPLE_CT)
    voxels = scan.geometry.upright(scan.voxels)[-14:].clip(-1024).astype(np.int16)
    return save_nifti(
        tmp_path / "demo.nii", voxels, np.array([[0, 0, -3.0, 0], [0, -3.0, 0, 0], [-10, 0, 0, 0], [0, 0, 0, 1]])
    )


def test_only_the_named_structures_are_written(demo, tmp_path, causaug, refusal):
    whole = segment(demo, "abdomen")
    causaug("segment", demo, "-o", tmp_path / "m.nii", "--structures", "Kidney", "liver", "--model", "abdomen")
    some = read_mask(tmp_path / "m.nii")
    assert [each.name for each in some.structures] == ["liver", "right kidney", "left kidney"]
    assert np.array_equal(some.labels, whole.labels * (whole.labels != 4))
    assert (whole.labels == 4).any()
    assert "there are liver" in refusal("segment", demo, "-o", tmp_path / "n.nii", "--structures", "pancreas")


def test_a_project_is_segmented_in_place_and_nobodys_work_is_replaced(project, demo, tmp_path, causaug, refusal):
    before = [case.mask.read_bytes() for case in project.cases]
    case = project.add_scan(demo)
    causaug("segment", project.folder, "--model", "abdomen")
    assert np.array_equal(*(each.region(1) for each in (project.case(case.id).whole_mask(), segment(demo, "abdomen"))))
    assert project.manifest.cases[-1].state == "predicted"
    assert stored_glance(project.case(case.id), project.cache).quality is not None
    assert "has a mask" in refusal("segment", project.folder, "--model", "abdomen")
    curation.reject(project, {case.id: "poor scan"})
    causaug("segment", project.folder, "--model", shutil.copy(find_model("abdomen"), tmp_path / "newer.causaug"))
    assert project.case(case.id).whole_mask().model == "newer"
    assert "was rejected: poor scan" in project.case(case.id).notes
    assert [each.mask.read_bytes() for each in project.cases[:-1]] == before


def test_a_rejected_mask_does_not_train_until_it_is_approved(project):
    case = project.case("case0")
    undo = curation.reject(project, {case.id: "wrong side"})
    assert not project.case("case0").trains
    undo()
    assert project.case("case0").trains
    curation.reject(project, {case.id: "wrong side"})
    undo = curation.set_approved(project, {case.id: True})
    assert project.case("case0").trains
    undo()
    assert project.case("case0").rejected == "wrong side"


def test_undo_approves_no_mask_that_has_changed_since(project):
    case = project.case("case0")
    undo = curation.set_approved(project, {case.id: False})
    scan = case.read()
    mask = project.read_mask(case.id, scan)
    project.save_mask(case.id, replace(mask, labels=np.roll(mask.labels, 3, axis=0)))
    undo()
    assert project.case(case.id).state == "partly drawn"


def test_a_removed_structure_and_a_name_come_back(project):
    before = project.case("case0").whole_mask().counts()
    undo = curation.remove_structure(project, project.structures[0].id)
    assert project.case("case0").whole_mask().counts().keys() == {"left kidney"}
    undo()
    assert project.case("case0").whole_mask().counts() == before
    with pytest.raises(CausaugError, match="no other case"):
        curation.rename_case(project, "case0", "CASE1")
    undo = curation.rename_case(project, "case0", "first")
    assert project.case("first").whole_mask().counts() == before
    undo()
    assert project.cases[0].name == "case0"


def test_suggestions_are_doubtful_and_unlike_each_other(project, demo):
    phantom, real = (take_glance(case, project.cache) for case in (project.cases[0], project.add_scan(demo)))
    glances = [
        glance.model_copy(update={"summary": Summary(quality={"liver": quality})})
        for glance, quality in ((phantom, 41), (phantom, 40), (real, 95), (real, 60))
    ]
    assert most_instructive(glances, 2) == [1, 3]


def test_an_export_reads_back_and_leaves_out_what_nobody_stands_behind(project, demo, tmp_path, causaug, refusal):
    project.add_scan(demo, segment(demo, "abdomen"))
    curation.reject(project, {project.case("case1").id: "no"})
    files = export(project, tmp_path / "out", format="seg.nrrd")
    assert [path.name for path in files] == [f"case{n}.seg.nrrd" for n in (0, 2, 3, 4)]
    assert np.array_equal(
        read_mask(files[0], project.read_scan("case0")).labels, project.case("case0").whole_mask().labels
    )
    files[0].write_text("mine")
    assert "--overwrite" in refusal("export", project.folder, "-o", tmp_path / "out", "--format", "seg.nrrd")


def test_an_nnunet_dataset_has_whole_masks_numbered_from_1_and_no_names(dataset, tmp_path, causaug):
    (dataset / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "liver": 6, "left kidney": 3}}))
    for number in range(5):
        save_nifti(
            dataset / f"labels/case{number}.nii.gz", np.array([0, 6, 3 * (number > 0)], np.uint8)[body(number)[1]]
        )
    project = Project.create(tmp_path / "p", dataset)
    said = causaug("export", project.folder, "-o", tmp_path / "out", "--format", "nnunet")
    assert "Left out case0: nnU-Net needs the left kidney" in said
    info = json.loads((tmp_path / "out/dataset.json").read_text())
    assert (sorted(info["labels"].values()), info["numTraining"], info["channel_names"]) == ([0, 1, 2], 4, {"0": "CT"})
    exported = {case.name: case for case in read_dataset(tmp_path / "out").cases}
    case = project.case("case3")
    assert exported[f"case_{case.id}"].read_mask().counts() == case.read_mask().counts()


def test_models_are_ranked_on_the_held_out_cases(demo, tmp_path, causaug):
    project = Project.create(tmp_path / "p")
    project.set_split(project.add_scan(demo, segment(demo, "abdomen"), state="approved").id, "test")
    project.models.mkdir()
    for name, ready in (("right", "abdomen"), ("other anatomy", "lungs")):
        shutil.copy(find_model(ready), project.models / f"{name}.causaug")
    (project.models / "broken.causaug").write_text("")
    best, *rest = standings(project)
    assert (best.name, best.mean, best.basis) == ("right", 100, "1 held-out cases")
    assert [each.mean for each in rest] == [None, None]
    assert "damaged" in causaug("models", project.folder)


def test_cross_validation_holds_each_subject_out_once(project, causaug):
    project.set_split("case0", "test")
    folds = [[case.name for case in in_fold(project.dataset, n, 2).cases if case.split == "validate"] for n in (0, 1)]
    assert folds == [["case1", "case3"], ["case2", "case4"]]
    said = causaug("cross-validate", project.folder, "--folds", 2, "--steps", 2, "--batch", 2)
    assert "2 of 2 folds" in said
    card = Model.load(project.models / "folds/fold-1-of-2.causaug").card
    assert (card.data, list(card.scores)) == ("2 CT volumes", ["2 validation subjects"])
