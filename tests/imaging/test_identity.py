import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from phantoms import PATIENT, body, save_nifti, save_series
from pydicom.uid import generate_uid

from napari_causaug import read_scan, write_mask
from napari_causaug.imaging.identity import Authorship, OtherPatient
from napari_causaug.imaging.io import read_mask, read_provenance
from napari_causaug.imaging.mask import Mask, Structure, check_structures, name_key

IMAGE, LABELS = body()
STRUCTURES = (Structure(7, "liver", "#102030", "a1"), Structure(3, "cyst", "#ff0000", "b2"))
AUTHORS = {7: Authorship("predicted", "größe 5%"), 3: Authorship("drawn", approved=True, plane="axial", slices=(6, 7))}
DICOM_NAMES = ["a.dcm", "a.rtstruct.dcm"]
NAMES = ["a.nii.gz", "a.nrrd", "a.mha", "a.seg.nrrd", *DICOM_NAMES]
PLACE = {"FrameOfReferenceUID": "1.2.3.4", "StudyInstanceUID": "1.2.3.5"}


def made_on(scan, authors=AUTHORS):
    labels = scan.geometry.from_upright(np.array([0, 7, 3], np.uint8)[LABELS])
    return Mask(labels, scan.geometry, STRUCTURES, provenance=scan.provenance(authors))


def by_name(mask):
    return {each.name: (each.id, mask.provenance.authors.get(each.value)) for each in mask.structures}


@pytest.fixture
def scan(tmp_path):
    return read_scan(save_series(tmp_path / "series", IMAGE, **PLACE))


def test_ids_and_provenance_survive_a_chain_of_every_format(tmp_path, scan):
    first = mask = made_on(scan)
    for name in [*NAMES, "b.nii"]:
        write_mask(mask, tmp_path / name)
        mask = read_mask(tmp_path / name, scan)
        assert by_name(mask) == by_name(first), name
        assert mask.counts() == first.counts()
        assert (mask.provenance.scan, mask.provenance.dicom) == (scan.id, scan.geometry.dicom_source.identity)
        assert read_provenance(tmp_path / name) == mask.provenance


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_provenance_survives_a_picture(tmp_path, name):
    scan = read_scan(save_series(tmp_path / "series", IMAGE[7:8]))
    mask = Mask(np.array([0, 7, 3])[LABELS[7:8]], scan.geometry, STRUCTURES, provenance=scan.provenance(AUTHORS))
    write_mask(mask, tmp_path / name)
    assert by_name(read_mask(tmp_path / name, scan)) == by_name(mask)
    assert read_provenance(tmp_path / name) == mask.provenance


@pytest.mark.parametrize("listed", ["alone", "with the others"])
def test_provenance_and_names_survive_a_folder_of_structures(tmp_path, scan, listed):
    mask = made_on(scan)
    for each, name in zip(STRUCTURES, ("z.nii.gz", "y.nrrd"), strict=True):
        part = replace(mask, labels=mask.labels * (mask.labels == each.value))
        write_mask(part.drawn_only() if listed == "alone" else part, tmp_path / "parts" / name)
    back = read_mask(tmp_path / "parts", scan)
    assert by_name(back) == by_name(mask)
    assert back.counts() == mask.counts()
    assert read_provenance(tmp_path / "parts") == back.provenance
    with pytest.raises(OtherPatient):
        read_mask(tmp_path / "parts", read_scan(save_series(tmp_path / "other", IMAGE)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("change", [{"PatientID": "other"}, {"FrameOfReferenceUID": "1.2.9"}])
def test_a_mask_of_another_patient_is_refused_unless_one_insists(tmp_path, scan, name, change):
    write_mask(made_on(scan), tmp_path / name)
    other = read_scan(save_series(tmp_path / "other", IMAGE, **PLACE | change))
    copy = read_scan(save_nifti(tmp_path / "copy.nii", IMAGE))
    copy = replace(copy, geometry=replace(copy.geometry, dicom_source=other.geometry.dicom_source))
    for each in (other, copy):
        with pytest.raises(OtherPatient, match="another patient"):
            read_mask(tmp_path / name, each)
    insisted = read_mask(tmp_path / name, other, ignore_identity=True)
    assert insisted.counts() == made_on(scan).counts()
    assert insisted.provenance.dicom == other.geometry.dicom_source.identity
    second_series = read_scan(save_series(tmp_path / "second", IMAGE + 9, **PLACE))
    assert read_mask(tmp_path / name, second_series).counts() == insisted.counts()


@pytest.mark.parametrize("name", DICOM_NAMES)
@pytest.mark.parametrize("lacking", ["PatientID", "FrameOfReferenceUID", "StudyInstanceUID"])
def test_patients_are_told_apart_by_what_an_anonymiser_left(tmp_path, name, lacking):
    own = read_scan(save_series(tmp_path / "own", IMAGE, **PLACE | {lacking: ""}))
    somebody = {"PatientID": "2", "PatientName": "Panza^Sancho"}
    other = read_scan(save_series(tmp_path / "other", IMAGE, **PLACE | somebody | {lacking: ""}))
    write_mask(made_on(own), tmp_path / name)
    assert read_mask(tmp_path / name, own).labels.any()
    with pytest.raises(OtherPatient):
        read_mask(tmp_path / name, other)


@pytest.mark.parametrize("name", DICOM_NAMES)
def test_a_frame_of_reference_for_each_slice_is_no_other_patient(tmp_path, name):
    scan = read_scan(
        save_series(tmp_path / "s", IMAGE, each=lambda _, each: each.update({"FrameOfReferenceUID": generate_uid()}))
    )
    write_mask(made_on(scan), tmp_path / name)
    assert read_mask(tmp_path / name, scan).counts() == made_on(scan).counts()


def test_outlines_beside_a_series_that_is_not_theirs_are_refused(tmp_path, scan):
    write_mask(made_on(scan), tmp_path / "a.rtstruct.dcm")
    moved = shutil.copy(tmp_path / "a.rtstruct.dcm", save_series(tmp_path / "other", IMAGE))
    with pytest.raises(OtherPatient):
        read_mask(moved)


def test_no_name_or_id_is_in_the_identity(scan):
    assert not any(word in repr(scan.geometry.dicom_source.identity) for word in (*PATIENT.values(), *PLACE.values()))


@pytest.mark.parametrize(
    ("author", "made", "status"),
    [
        (Authorship("predicted", "m"), "AUTOMATIC", "UNAPPROVED"),
        (Authorship("predicted", "m", edited=True, approved=True), "SEMIAUTOMATIC", "APPROVED"),
        (Authorship("drawn"), "MANUAL", "UNAPPROVED"),
    ],
)
def test_dicom_masks_say_truly_how_they_were_made(tmp_path, program, scan, author, made, status):
    for name in DICOM_NAMES:
        write_mask(made_on(scan, {7: author}), tmp_path / name)
        said = subprocess.run([program("dciodvfy"), tmp_path / name], capture_output=True).stderr
        assert b"Error" not in said
    seg, outlines = (pydicom.dcmread(tmp_path / name) for name in DICOM_NAMES)
    assert [each.SegmentAlgorithmType for each in seg.SegmentSequence] == [made, "SEMIAUTOMATIC"]
    assert [each.ROIGenerationAlgorithm for each in outlines.StructureSetROISequence] == [made, ""]
    assert outlines.ApprovalStatus == "UNAPPROVED"
    write_mask(made_on(scan, {7: author, 3: author}), tmp_path / DICOM_NAMES[1], overwrite=True)
    assert pydicom.dcmread(tmp_path / DICOM_NAMES[1]).ApprovalStatus == status


@pytest.mark.parametrize("name", DICOM_NAMES)
def test_a_prediction_is_known_without_private_elements(tmp_path, scan, name):
    write_mask(made_on(scan), tmp_path / name)
    dataset = pydicom.dcmread(tmp_path / name)
    dataset.remove_private_tags()
    dataset.save_as(tmp_path / name)
    assert read_mask(tmp_path / name, scan).provenance.authors == {1: AUTHORS[7]}


def test_another_programs_automatic_segment_is_no_prediction(data, tmp_path):
    dataset = pydicom.dcmread(data / "formats/dicom-seg/liver.dcm")
    dataset.SegmentSequence[0].SegmentAlgorithmType = "AUTOMATIC"
    dataset.save_as(tmp_path / "a.dcm")
    provenance = read_provenance(tmp_path / "a.dcm")
    assert not provenance.authors
    assert provenance.dicom == read_scan(data / "formats/dicom-seg/ct-3slice").geometry.dicom_source.identity


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("given", "read"),
    [
        (("PTV+5", "PTV-5"), ("PTV+5", "PTV-5")),
        (("Lesion", "Lesion"), ("Lesion", "Lesion (2)")),
        (("Kidney_L", "left kidney"), ("Kidney_L", "left kidney (2)")),
    ],
)
def test_structures_with_like_names_stay_apart(tmp_path, scan, name, given, read):
    structures = tuple(replace(each, name=word) for each, word in zip(STRUCTURES, given, strict=True))
    write_mask(replace(made_on(scan), structures=structures), tmp_path / name)
    back = read_mask(tmp_path / name, scan)
    assert sorted(back.counts()) == sorted(read)
    assert sorted(back.counts().values()) == sorted(made_on(scan).counts().values())
    check_structures(back.structures, 255)


def test_files_with_like_names_stay_apart(tmp_path):
    for name, value in (("rib-1", 1), ("rib_1", 2), ("rib_1_2", 3)):
        save_nifti(tmp_path / f"{name}.nii", np.uint8(value == LABELS))
    assert list(read_mask(tmp_path).counts().items()) == [
        ("rib-1", np.sum(LABELS == 1)),
        ("rib_1 (3)", np.sum(LABELS == 2)),
        ("rib_1_2", 0),
    ]


def test_spellings_agree_and_signs_do_not():
    assert len(set(map(name_key, ("Kidney_L", "left-kidney", "LeftKidney")))) == 1
    assert len(set(map(name_key, ("ER+", "ER-", "D<5", "D>5", "+", "+-", "-")))) == 7
