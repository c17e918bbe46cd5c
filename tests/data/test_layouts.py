import json
from pathlib import Path

import numpy as np
import pytest
from phantoms import NAMES, body, save_nifti, save_series
from PIL import Image

from napari_causaug import CausaugError, Project, read_mask, read_scan, segment, write_mask
from napari_causaug.data.dataset import is_dataset, read_dataset

IMAGE, LABELS = body()


def paired(folder, **options):
    return {
        case.name: (case.mask and case.mask.relative_to(folder).as_posix(), case.subject)
        for case in read_dataset(folder, **options).cases
    }


@pytest.mark.parametrize(
    ("scan", "mask", "name", "subject"),
    [
        ("case_#/imaging", "case_#/segmentation", "case_#_imaging", "case_#"),
        ("s#/ct", "s#/liver_mask", "s#_ct", "s#"),
        ("train/p#/t2", "train/p#/t2_mask", "p#_t2", "p#"),
        ("patient#/patient#_frame01", "patient#/patient#_frame01_gt", "patient#_frame01", "patient#"),
        ("sub-#/anat/sub-#_T1w", "derivatives/manual/sub-#/anat/sub-#_T1w_label-SC_seg", "sub-#_T1w", "sub-#"),
        ("rawdata/sub-#/sub-#_ct", "derivatives/sub-#/sub-#_seg-vert_msk", "sub-#_ct", "sub-#"),
        ("sub-#/ses-a/anat/sub-#_ses-a_T2w", "sub-#/ses-a/anat/sub-#_ses-a_dseg", "sub-#_ses-a_T2w", "sub-#"),
        ("volume-#", "segmentation-#", "volume-#", "volume-#"),
        ("c#", "c#_liver_mask", "c#", "c#"),
        ("img/img#", "label/label#", "img#", "img#"),
        ("images/a#", "labels/a#_seg", "a#", "a#"),
        ("images/s#/ct", "labels/s#/ct", "s#_ct", "s#"),
        ("imagesTr/la_#_0000", "labelsTr/la_#", "la_#", "la_#"),
        ("p#/images/ct", "p#/masks/ct", "p#_ct", "p#"),
    ],
)
def test_each_scan_gets_its_own_mask_and_subject(tmp_path, scan, mask, name, subject):
    numbers = ("01", "02", "10")
    for number in numbers:
        save_nifti(tmp_path / f"{scan.replace('#', number)}.nii.gz", IMAGE)
        save_nifti(tmp_path / f"{mask.replace('#', number)}.nii.gz", LABELS)
    (tmp_path / "participants.tsv").write_text("id")
    assert is_dataset(tmp_path)
    assert paired(tmp_path) == {
        name.replace("#", each): (f"{mask.replace('#', each)}.nii.gz", subject.replace("#", each)) for each in numbers
    }


def test_a_folder_of_structures_for_each_subject_makes_a_project(tmp_path):
    for number in (1, 2):
        image, labels = body(number)
        save_nifti(tmp_path / f"d/s000{number}/ct.nii.gz", image)
        for value, name in ((1, "liver"), (2, "rib_left_12")):
            save_nifti(tmp_path / f"d/s000{number}/segmentations/{name}.nii.gz", np.uint8(labels == value))
    project = Project.create(tmp_path / "project", tmp_path / "d")
    assert [each.name for each in project.structures] == ["liver", "rib_left_12"]
    assert [case.name for case in project.cases] == ["s0001_ct", "s0002_ct"]
    mask = project.cases[1].read_mask()
    assert np.array_equal(mask.geometry.upright(mask.labels), body(2)[1])


def test_a_mask_whose_scan_is_missing_or_in_doubt_goes_to_no_other(tmp_path):
    for name in ("s1/ct", "s1/seg", "s2/ct", "s3/seg", "s4/case4", "s4/case5_seg", "s5/ct", "s5/seg", "s6/ct"):
        save_nifti(tmp_path / f"{name}.nii", LABELS if "seg" in name else IMAGE)
    save_nifti(tmp_path / "s5/mri.nii", IMAGE[:6])
    save_nifti(tmp_path / "s6/mri_seg.nii", LABELS)
    save_nifti(tmp_path / "s7/smith.nii", IMAGE)
    save_nifti(tmp_path / "s7/jones_seg.nii", LABELS)
    assert paired(tmp_path) == {"s1_ct": ("s1/seg.nii", "s1"), "s5_ct": ("s5/seg.nii", "s5")}
    said = " ".join(read_dataset(tmp_path).notes)
    assert all(str(Path(name)) in said for name in ("s2/ct", "s3/seg", "case5_seg", "s5/mri", "mri_seg", "jones_seg"))


def test_the_visits_and_sequences_of_a_subject_stay_on_one_side(tmp_path):
    for number in range(5):
        for visit in ("visit1", "visit2"):
            for name in ("t1", "flair", "seg"):
                save_nifti(tmp_path / f"site1/p{number}/{visit}/{name}.nii", LABELS if name == "seg" else IMAGE)
    cases = read_dataset(tmp_path).cases
    assert len(cases) == 20
    assert [case.subject for case in cases if case.split == "validate"] == ["p4"] * 4


def test_dicom_patients_with_their_outlines_are_a_dataset(tmp_path):
    for name in ("a", "b"):
        scan = read_scan(save_series(tmp_path / "d" / name / "study/ct", IMAGE))
        write_mask(read_mask(save_nifti(tmp_path / "m.nii", LABELS), scan), tmp_path / "d" / name / "study/rt/1.dcm")
    assert paired(tmp_path / "d") == {name: (f"{name}/study/rt/1.dcm", name) for name in ("a", "b")}


def test_rgb_pictures_are_one_channel_and_separate_files_are_not(tmp_path):
    for folder in ("imagesTr", "labelsTr"):
        (tmp_path / folder).mkdir()
    for number in range(5):
        Image.fromarray(np.uint8(IMAGE[5].clip(0, 255))).convert("RGB").save(tmp_path / f"imagesTr/x_{number}_0000.png")
        Image.fromarray(LABELS[5]).save(tmp_path / f"labelsTr/x_{number}.png")
    (tmp_path / "imagesTr/x_0.json").write_text("{}")
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": NAMES, "channel_names": dict(enumerate("RGB"))}))
    found = read_dataset(tmp_path)
    assert ([case.split for case in found.cases], found.notes) == (["train"] * 4 + ["validate"], ())
    Image.fromarray(LABELS[5]).save(tmp_path / "imagesTr/x_0_0001.png")
    with pytest.raises(CausaugError, match="3 channels"):
        read_dataset(tmp_path)


def test_two_masks_of_one_case_are_refused(dataset):
    save_nifti(dataset / "labels/case1.nii", LABELS)
    with pytest.raises(CausaugError, match="same case"):
        read_dataset(dataset)


def test_a_prediction_among_the_labels_does_not_teach(dataset):
    write_mask(segment(dataset / "images/case1.nii.gz"), dataset / "labels/case1.nii.gz", overwrite=True)
    found = read_dataset(dataset)
    assert [(case.name, case.state) for case in found.cases if not case.is_ground_truth] == [("case1", "predicted")]
    assert "case1.nii.gz is a prediction" in found.notes[0]
