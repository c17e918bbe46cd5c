import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from phantoms import NAMES, body, save_nifti, save_series
from PIL import Image
from slices import prepared

from napari_causaug import CausaugError, Project, read_mask, read_scan, write_mask
from napari_causaug.data.dataset import read_dataset
from napari_causaug.project.intake import take_in

IMAGE, LABELS = body()


@pytest.fixture
def project(tmp_path, dataset):
    return Project.create(tmp_path / "project", dataset)


def test_awkward_names_are_paired_and_leftovers_listed(tmp_path):
    for scan, mask in (
        ("Liver.NII.GZ", "liver.nii.gz"),
        ("c_0000.nii.gz", "c.nii.gz"),
        ("é 1.nii", "e\u0301 1.nii.gz"),
    ):
        save_nifti(tmp_path / "imagesTr" / scan, IMAGE)
        save_nifti(tmp_path / "labelsTr" / mask, LABELS)
    save_nifti(tmp_path / "labelsTr/stray.nii", LABELS)
    for name in ("._c_0000.nii.gz", ".DS_Store"):
        (tmp_path / "imagesTr" / name).touch()
    (tmp_path / "dataset.json").write_text(
        json.dumps({"labels": {value: name for name, value in NAMES.items()}}), "utf-8-sig"
    )
    found = read_dataset(tmp_path)
    assert [case.name for case in found.cases] == ["c", "Liver", "é 1"]
    assert [each.name for each in found.structures] == ["liver", "left kidney"]
    assert "stray.nii" in found.notes[0]


def test_the_papers_pictures_are_split_by_subject_and_checked(tmp_path):
    box = np.pad(np.ones((20, 20), np.uint8), ((14, 14), (18, 18)))
    for subject in range(5):
        for index in (5, 6):
            Image.fromarray(np.uint8(IMAGE[index].clip(0, 255))).save(tmp_path / f"s{subject}_{index}.png")
            mask = {(0, 5): box, (1, 5): box * 0}.get((subject, index), LABELS[index])
            Image.fromarray(mask).save(tmp_path / f"s{subject}_{index}_labelTrainIds.png")
    dataset = read_dataset(tmp_path)
    assert [case.name for case in dataset.cases if case.split == "validate"] == ["s4_5", "s4_6"]
    assert (
        len(
            {
                next(case.subject for case in read_dataset(tmp_path, seed=seed).cases if case.split == "validate")
                for seed in range(9)
            }
        )
        > 1
    )
    assert prepared(dataset, tmp_path / ".cache").notes == [
        "Check these masks, which are empty: s1_5.",
        "Check these masks, which are only a filled rectangle: s0_5.",
    ]


def test_what_was_not_drawn_is_not_known(tmp_path):
    image, labels = body(shape=(30, 48, 56))
    sparse = labels * (labels == 1) * np.isin(np.arange(30), (10, 15, 19))[:, None, None]
    for name, mask in (("sparse", sparse), ("whole", labels)):
        save_nifti(tmp_path / f"images/{name}.nii", image, np.diag([3, 2, 2, 1])[[2, 1, 0, 3]])
        save_nifti(tmp_path / f"labels/{name}.nii", mask, np.diag([3, 2, 2, 1])[[2, 1, 0, 3]])
    partly, whole = prepared(read_dataset(tmp_path), tmp_path / ".cache").training
    assert partly.known.sum(axis=0).tolist() == [3, 0]
    assert partly.present[partly.known].all()
    assert whole.known.all()


def test_the_cache_follows_an_edited_mask(dataset, tmp_path):
    before = prepared(read_dataset(dataset), tmp_path / "cache").training
    save_nifti(dataset / "labels/case0.nii.gz", body(0)[1] % 2)
    after = prepared(read_dataset(dataset), tmp_path / "cache").training
    assert before[0].present[:, 1].any()
    assert not after[0].present[:, 1].any()
    assert before[1].file == after[1].file


def test_a_project_works_after_it_is_zipped_and_its_source_deleted(project, dataset, tmp_path):
    shutil.unpack_archive(shutil.make_archive(tmp_path / "sent", "zip", project.folder), tmp_path / "elsewhere")
    for folder in (dataset, project.folder):
        shutil.rmtree(folder)
    moved = Project(tmp_path / "elsewhere")
    scan = moved.read_scan("case0")
    assert np.array_equal(scan.geometry.upright(moved.read_mask("case0", scan).labels), LABELS)
    assert [case.split for case in moved.cases] == ["train"] * 4 + ["validate"]


def test_hand_edits_and_comments_survive(project):
    path = project.folder / "project.toml"
    path.write_text(
        "# Dr. Müller's study\n" + path.read_text().replace('"liver"', '"Leber"  # renamed'),
        "utf-8-sig",
        newline="\r\n",
    )
    project.set_split("case1", "test")
    project.add_scan(project.cases[0].scan)
    assert all(comment in path.read_text("utf-8") for comment in ("# Dr. Müller's study", "# renamed"))
    assert project.read_mask("case0", project.read_scan("case0")).counts()["Leber"] == np.sum(LABELS == 1)
    assert [each.case.name for each in prepared(project.dataset, project.cache).training] == ["case0", "case2", "case3"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version = 2", "format_version = 3", "newer"),
        ("method =", "metod =", "train.metod"),
        ("masks/case0", "../case0", "masks folder"),
        ('"liver"', "liver", "line"),
    ],
)
def test_a_wrong_project_file_names_its_fault(project, old, new, cause):
    path = project.folder / "project.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(CausaugError, match=cause):
        _ = project.cases


def test_several_programs_lose_no_write(project):
    code = (
        "import sys, napari_causaug as c; p = c.Project(sys.argv[1]); [p.add_scan(p.cases[0].scan) for _ in range(6)]"
    )
    for process in [subprocess.Popen([sys.executable, "-c", code, project.folder]) for _ in range(3)]:
        assert process.wait() == 0
    assert len({case.scan for case in project.cases if case.scan.is_file()}) == 5 + 18


def test_a_prediction_is_learned_from_only_once_approved(project):
    case = project.add_scan(project.cases[0].scan, project.cases[0].mask, state="predicted")
    mask = project.read_mask(case.name, project.read_scan(case.name))
    project.save_mask(case.name, replace(mask, labels=mask.labels % 2))
    assert len(prepared(project.dataset, project.cache).training) == 4
    project.save_mask(case.name, mask, "approved")
    assert len(prepared(project.dataset, project.cache).training) == 5


def test_a_bad_dataset_leaves_no_project(dataset, tmp_path):
    (dataset / "images/case3.nii.gz").write_bytes(b"cut")
    with pytest.raises(CausaugError, match="case3"):
        Project.create(tmp_path / "project", dataset)
    assert not (tmp_path / "project").exists()


def test_dropped_masks_find_their_scans_and_replace_nothing_for_good(project, tmp_path):
    series, mask = save_series(tmp_path / "visit", IMAGE), save_nifti(tmp_path / "visit-seg.nii.gz", LABELS)
    (tmp_path / "broken.nii").write_bytes(b"x")
    intake = take_in(project, [mask, tmp_path / "broken.nii", series])
    assert (project.case(intake.shown).name, project.case("visit").state) == ("visit", "approved")
    assert "broken.nii" in intake.notes[0]
    take_in(project, [save_nifti(tmp_path / "mask.nii", LABELS % 2)], project.case("visit"))
    assert len(list((project.folder / "replaced").iterdir())) == 1
    write_mask(project.read_mask("visit", project.read_scan("visit")), tmp_path / "back.dcm")
    assert (tmp_path / "back.dcm").is_file()


def test_a_dataset_may_be_dicom_with_rtstructs(tmp_path):
    scan = read_scan(save_series(tmp_path / "images/a", IMAGE))
    write_mask(read_mask(save_nifti(tmp_path / "mask.nii", LABELS), scan), tmp_path / "a.rtstruct.dcm")
    (tmp_path / "labels").mkdir()
    (tmp_path / "a.rtstruct.dcm").rename(tmp_path / "labels/a.dcm")
    assert prepared(read_dataset(tmp_path), tmp_path / ".cache").training[0].present.any(axis=0).tolist() == [
        True,
        True,
    ]
