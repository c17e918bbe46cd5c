"""Cases, structures and masks stay who they are, whatever they are called and wherever they are dropped."""

import gzip
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tomlkit
from phantoms import PATIENT, body, contents, save_nifti, save_series
from PIL import Image, PngImagePlugin
from projects import update_case
from slices import prepared

from napari_causaug import CausaugError, Project, read_mask, read_scan, write_mask
from napari_causaug.errors import Cancelled
from napari_causaug.imaging.identity import Authorship, OtherPatient, Provenance
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.project.intake import take_in

IMAGE, LABELS = body()
AORTA = np.zeros_like(LABELS)
AORTA[:, 36:39, 26:29] = 1


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


def stored(project, name):
    """The upright region of each structure that is drawn."""
    scan = project.read_scan(name)
    mask = project.read_mask(name, scan).drawn_only()
    return {each.name: scan.geometry.upright(mask.labels == each.value) for each in mask.structures}


def prediction(scan, labels=LABELS, names=("liver", "left kidney")):
    structures = tuple(Structure.named(value, name) for value, name in enumerate(names, 1))
    made = scan.provenance({each.value: Authorship("predicted", "abdomen") for each in structures})
    return Mask(scan.geometry.from_upright(labels).copy(), scan.geometry, structures, provenance=made)


def taught(project, tmp_path):
    return [each.name for each in prepared(project.dataset, tmp_path / "cache").structures]


def patient(folder, seed, scan="t2.nii.gz", mask="t2_mask.nii.gz"):
    image, labels = body(seed)
    return save_nifti(folder / scan, image), save_nifti(folder / mask, labels)


def has_own_mask(project, name, seed):
    scan = project.read_scan(name)
    both = (scan.voxels, project.read_mask(name, scan).labels)
    return all(np.array_equal(scan.geometry.upright(each), true) for each, true in zip(both, body(seed), strict=True))


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ("t2.nii.gz", "t2_mask.nii.gz"),
        ("imaging.nii.gz", "segmentation.nii.gz"),
        ("images/t2.nii.gz", "labels/t2.nii.gz"),
        ("ct.nii.gz", "seg/mask.nii.gz"),
    ],
)
def test_patients_with_the_same_file_names_each_get_their_own_mask(project, tmp_path, names, together):
    drops = [patient(tmp_path / name, seed, *names) for seed, name in enumerate("AB")]
    for paths in [[path for pair in drops for path in pair]] if together else drops:
        take_in(project, paths, next(iter(project.cases), None))
    assert [has_own_mask(project, case.name, seed) for seed, case in enumerate(project.cases)] == [True, True]


def test_masks_that_come_later_find_their_cases_by_the_scans_beside_them(project, tmp_path):
    pairs = [patient(tmp_path / name, seed) for seed, name in enumerate("AB")]
    take_in(project, [scan for scan, _ in pairs])
    shutil.move(tmp_path / "B", tmp_path / "moved")
    for mask in (tmp_path / "moved/t2_mask.nii.gz", pairs[0][1]):
        take_in(project, [mask], project.cases[0])
    assert [has_own_mask(project, case.name, seed) for seed, case in enumerate(project.cases)] == [True, True]


@pytest.mark.parametrize(
    ("own", "foreign"),
    [
        (("A/t2.nii.gz", "A/t2_mask.nii.gz"), ("B/t2.nii.gz", "B/t2_mask.nii.gz")),
        (("A/ct.nii.gz", "A/seg.nii.gz"), ("B/ct.nii.gz", "B/seg.nii.gz")),
        (("A/images/t2.nii", "A/labels/t2.nii"), ("B/images/t2.nii", "B/labels/t2.nii")),
        (("x/case1.nii", "y/case1_mask.nii"), ("x/other.nii", "y/case12_mask.nii")),
        (("x/p_1.nii", "y/p_1.nii"), ("x/other.nii", "y/p_1_2.nii")),
    ],
)
def test_a_mask_of_a_patient_who_is_not_in_the_project_needs_insisting(project, tmp_path, own, foreign):
    take_in(project, patient(tmp_path, 0, *own))
    case, mask = project.cases[0], patient(tmp_path, 1, *foreign)[1]
    with pytest.raises(OtherPatient):
        take_in(project, [mask], case)
    assert has_own_mask(project, case.name, 0)
    take_in(project, [mask], case, ignore_identity=True)
    assert np.array_equal(stored(project, case.name)["label 1"], body(1)[1] == 1)


def test_our_own_masks_go_to_the_scan_that_they_were_made_on_whatever_their_name(project, tmp_path):
    scans = [read_scan(patient(tmp_path / "in", seed, f"c{seed}.nii.gz")[0]) for seed in range(3)]
    take_in(project, [scan.path for scan in scans[:2]])
    write_mask(prediction(scans[1], body(1)[1]), tmp_path / "out/c0.nii.gz")
    take_in(project, [tmp_path / "out/c0.nii.gz"], project.cases[0])
    assert [case.state for case in project.cases] == ["unlabelled", "predicted"]
    write_mask(prediction(scans[2]), tmp_path / "out/c1.nii.gz")
    for attempt in (
        lambda: take_in(project, [tmp_path / "out/c1.nii.gz"], project.cases[1]),
        lambda: project.save_mask("c0", prediction(scans[2])),
        lambda: project.add_scan(scans[0], tmp_path / "out/c1.nii.gz"),
    ):
        with pytest.raises(OtherPatient, match="another scan"):
            attempt()


def test_a_dicom_mask_finds_its_series_among_patients_on_one_grid(project, tmp_path):
    for seed, name in enumerate("ab"):
        scan = read_scan(save_series(tmp_path / name, body(seed)[0], PatientID=name))
        mask = read_mask(save_nifti(tmp_path / f"{seed}.nii", body(seed)[1]), scan)
        write_mask(mask, tmp_path / "segs" / f"{'ba'[seed]}.dcm")
    take_in(project, [tmp_path / "a", tmp_path / "b"])
    take_in(project, [tmp_path / "segs"], project.cases[0])
    assert [has_own_mask(project, name, seed) for seed, name in enumerate("ab")] == [True, True]


def test_an_origin_that_now_holds_another_patient_gets_no_dicom_mask(project, tmp_path):
    project.add_scan(save_series(tmp_path / "visit", IMAGE), save_nifti(tmp_path / "mask.nii", LABELS))
    mask = project.read_mask("visit", project.read_scan("visit"))
    write_mask(mask, tmp_path / "own.dcm")
    save_series(tmp_path / "visit", IMAGE, PatientID="somebody else")
    with pytest.raises(CausaugError):
        write_mask(mask, tmp_path / "other.dcm")
    assert not (tmp_path / "other.dcm").exists()


@pytest.mark.parametrize("name", ["RG1_J2KI.dcm", "RG3_J2KI.dcm"])
def test_an_xray_in_a_project_takes_a_dicom_mask(project, data, tmp_path, name):
    case = project.add_scan(data / "formats/single-files" / name)
    scan = case.read()
    labels = np.zeros(scan.voxels.shape, np.uint8)
    labels[0, 100:300, 50:90] = 1
    project.save_mask(case.name, Mask(labels, scan.geometry, (Structure.named(1, "rib"),)))
    write_mask(project.read_mask(case.name, scan), tmp_path / "seg.dcm")
    assert np.array_equal(read_mask(tmp_path / "seg.dcm", read_scan(case.origin.path)).labels, labels)


@pytest.mark.parametrize("suffix", [".nii.gz", ".seg.nrrd", ".mha"])
@pytest.mark.parametrize("way", ["files", "folder", "python", "dataset"])
def test_a_prediction_stays_one_wherever_it_is_dropped(project, tmp_path, way, suffix):
    scans = [read_scan(save_nifti(tmp_path / f"d/images/c{seed}.nii.gz", body(seed)[0])) for seed in range(2)]
    masks = [
        write_mask(prediction(scan, body(seed)[1] % 2, ["liver"]), tmp_path / f"d/labels/c{seed}{suffix}")[0]
        for seed, scan in enumerate(scans)
    ]
    if way == "python":
        for scan, mask in zip(scans, masks, strict=True):
            project.add_scan(scan, mask)
    elif way == "dataset":
        take_in(project, [tmp_path / "d"])
    else:
        take_in(project, [scan.path for scan in scans])
        take_in(project, masks if way == "files" else [tmp_path / "d/labels"], project.cases[0])
    assert [(case.state, case.is_ground_truth) for case in project.cases] == [("predicted", False)] * 2
    assert np.array_equal(stored(project, "c1")["liver"], body(1)[1] == 1)
    assert read_mask(shutil.copy(project.cases[0].mask, tmp_path)).provenance.unapproved == {1}
    project.approve("c0")
    assert [case.is_ground_truth for case in project.cases] == [True, False]
    assert not read_mask(shutil.copy(project.cases[0].mask, tmp_path)).provenance.unapproved


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("pattern", ["c1_{}.nii.gz", "c1-{}-mask.nii.gz", "{}.nii.gz", "c1/{}.nii.gz", "{}_c1.nii.gz"])
def test_a_file_for_each_structure_is_named_by_the_file(project, tmp_path, pattern, together):
    case = project.add_scan(save_nifti(tmp_path / "scans/c1.nii.gz", IMAGE))
    paths = [
        save_nifti(tmp_path / "drawn" / pattern.format(name), np.uint8(value == LABELS))
        for value, name in ((1, "liver"), (2, "spleen"))
    ]
    for drop in [paths] if together else [[path] for path in paths]:
        take_in(project, drop, case)
    assert {name: region.sum() for name, region in stored(project, "c1").items()} == {
        "liver": np.sum(LABELS == 1),
        "spleen": np.sum(LABELS == 2),
    }


@pytest.fixture
def with_aorta(project, tmp_path):
    case = project.add_scan(save_nifti(tmp_path / "c.nii.gz", IMAGE))
    take_in(project, [save_nifti(tmp_path / "c_aorta.nii.gz", AORTA)])
    return case.read()


def test_an_approved_prediction_joins_an_approved_structure(project, with_aorta, tmp_path):
    project.save_mask(
        "c", prediction(with_aorta, np.maximum(LABELS, AORTA), ("liver", "left kidney", "aorta")), "approved"
    )
    found = stored(project, "c")
    assert np.array_equal(found["aorta"], AORTA)
    assert np.array_equal(found["liver"], LABELS == 1)
    assert taught(project, tmp_path) == ["aorta", "liver", "left kidney"]


def test_an_unapproved_prediction_neither_replaces_nor_teaches(project, with_aorta, tmp_path):
    notes = project.save_mask("c", prediction(with_aorta, names=("liver", "aorta")), "predicted")
    assert "aorta that is there stays" in notes[0]
    assert np.array_equal(stored(project, "c")["aorta"], AORTA)
    assert np.array_equal(stored(project, "c")["liver"], LABELS == 1)
    assert (project.case("c").state, taught(project, tmp_path)) == ("approved", ["aorta"])
    project.approve("c")
    assert taught(project, tmp_path) == ["aorta", "liver"]


def edit_toml(project, change):
    path = project.folder / "project.toml"
    document = tomlkit.parse(path.read_text())
    change(document)
    path.write_text(tomlkit.dumps(document))


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_new_structure_does_not_inherit_a_removed_ones_voxels(dataset, tmp_path, by_hand):
    project = Project.create(tmp_path / "project", dataset)
    edit_toml(project, lambda document: document["structures"].pop(1))
    tumour = {"value": 2, "name": "tumour", "color": "#ff0000"}
    if by_hand:
        edit_toml(project, lambda document: document["structures"].append(tumour))
    else:
        project.edit(lambda manifest: {"structures": [*manifest.structures, Structure(**tumour)]})
    assert (list(stored(project, "case0")), taught(project, tmp_path)) == (["liver"], ["liver"])
    assert [each.name for each in read_mask(project.cases[0].mask).drawn_only().structures] == ["liver"]

    take_in(project, [save_nifti(tmp_path / "case0_tumour.nii", AORTA)])
    assert np.array_equal(stored(project, "case0")["tumour"], AORTA)
    project.restore_mask("case0", project.earlier_masks("case0")[0])
    assert np.array_equal(stored(project, "case0")["left kidney"], LABELS == 2)
    assert np.array_equal(stored(project, "case1")["left kidney"], body(1)[1] == 2)


def test_renaming_and_renumbering_by_hand_keep_each_structures_voxels(dataset, tmp_path):
    project = Project.create(tmp_path / "project", dataset)
    write_mask(project.read_mask("case0", project.read_scan("case0")), tmp_path / "exported.nii.gz")

    def swap(document):
        document["structures"][0].update({"value": 2, "name": "Leber"})
        document["structures"][1].update({"value": 1})
        document["cases"][0]["name"] = "renamed"

    edit_toml(project, swap)
    for _ in range(2):
        assert np.array_equal(stored(project, "renamed")["Leber"], LABELS == 1)
        assert len(project.structures) == 2
        take_in(project, [tmp_path / "exported.nii.gz"])


def test_a_state_that_is_set_by_hand_holds(project, with_aorta, tmp_path):
    case = project.add_scan(scan := read_scan(save_nifti(tmp_path / "d.nii", body(1)[0])), prediction(scan))
    for state, names in (("approved", ["aorta", "liver", "left kidney"]), ("predicted", ["aorta"])):
        update_case(project, case.name, state=state)
        assert taught(project, tmp_path) == names


def test_every_replaced_mask_can_be_brought_back(project, tmp_path):
    versions = [np.roll(LABELS, shift, axis=1) for shift in range(4)]
    case = project.add_scan(save_nifti(tmp_path / "c.nii", IMAGE), save_nifti(tmp_path / "0.nii", versions[0]))
    for labels in versions[1:3]:
        take_in(project, [save_nifti(tmp_path / "c_mask.nii", labels)])
    project.save_mask("c", read_mask(save_nifti(tmp_path / "3.nii", versions[3])))
    for earlier, labels in zip(project.earlier_masks("c"), versions[2::-1], strict=True):
        project.restore_mask("c", earlier)
        assert np.array_equal(stored(project, "c")["label 1"], labels == 1)
        assert project.case("c").state == "approved"
    assert len(project.earlier_masks(case.id)) == 6


def test_a_damaged_mask_is_kept_and_does_not_block_a_good_one(project, with_aorta, tmp_path):
    project.case("c").mask.write_bytes(b"half a file")
    take_in(project, [tmp_path / "c_aorta.nii.gz"])
    assert np.array_equal(stored(project, "c")["aorta"], AORTA)
    assert project.earlier_masks("c")[0].path.read_bytes() == b"half a file"


def test_a_new_case_never_takes_the_files_of_one_that_was_removed_by_hand(project, tmp_path):
    take_in(project, patient(tmp_path / "A", 0))
    text = (project.folder / "project.toml").read_text()
    edit_toml(project, lambda document: document["cases"].pop(0))
    take_in(project, patient(tmp_path / "B", 1))
    (project.folder / "project.toml").write_text(text)
    assert has_own_mask(project, "t2", 0)


def test_a_header_that_names_the_patient_is_not_copied(project, tmp_path):
    secret, image = PATIENT["PatientID"], sitk.GetImageFromArray(IMAGE)
    image.SetMetaData("0010|0020", secret)
    for name in ("a.nrrd", "b.mha"):
        sitk.WriteImage(image, tmp_path / name)
    nifti = nibabel.Nifti1Image(IMAGE, np.eye(4))
    nifti.header["descrip"] = secret
    nibabel.save(nifti, tmp_path / "c.nii")
    (text := PngImagePlugin.PngInfo()).add_text("Comment", secret)
    Image.fromarray(np.uint8(IMAGE[6].clip(0, 255))).save(tmp_path / "d.png", pnginfo=text)
    paths = sorted(tmp_path.glob("?.*"))
    assert all(secret.encode() in path.read_bytes() for path in paths)
    take_in(project, paths)
    assert [case.read().id for case in project.cases] == [read_scan(path).id for path in paths]
    assert not any(secret.encode() in content for content in contents(project.folder))


def test_slices_that_were_skipped_in_the_viewer_are_not_taught_as_background(project, tmp_path):
    """A small round lesion on thick slices tapers just as a whole one does, so only the record can tell."""
    case = project.add_scan(save_nifti(tmp_path / "c.nii", IMAGE))
    scan, lesion = case.read(), np.zeros_like(LABELS)
    lesion[[4, 7], 20:25, 20:25] = lesion[[4, 7], 19:26, 22] = 1
    base = Mask(np.zeros(scan.voxels.shape, np.uint8), scan.geometry, (Structure.named(1, "lesion"),))
    project.save_edit(case.id, scan, base, replace(base, labels=scan.geometry.from_upright(lesion)), None, "axial")
    project.approve("c")
    author = project.read_mask("c", scan).provenance.authors[1]
    assert author == Authorship("drawn", approved=True, plane="axial", slices=(4, 7))
    known = prepared(project.dataset, tmp_path / "cache", "axial").training[0].known[:, 0]
    assert known[[4, 7]].all()
    assert not known[2:10][[0, 1, 3, 4, 6, 7]].any()


def test_a_cancelled_drop_keeps_what_it_had_added_and_the_same_drop_goes_on(project, tmp_path):
    paths = [save_nifti(tmp_path / f"in/c{seed}.nii", body(seed)[0]) for seed in range(6)]

    def cancel(share, activity):
        if "5 of 6" in activity:
            raise Cancelled

    with pytest.raises(Cancelled):
        take_in(project, paths, None, cancel)
    assert [case.name for case in project.cases] == ["c0", "c1", "c2", "c3"]
    take_in(project, paths)
    assert [case.name for case in project.cases] == [f"c{seed}" for seed in range(6)]


def test_a_dataset_dropped_again_adds_what_failed_and_undoes_no_correction(project, dataset):
    broken = dataset / "images/case3.nii.gz"
    content = broken.read_bytes()
    broken.write_bytes(b"cut")
    assert "case3.nii.gz" in take_in(project, [dataset]).notes[0]
    project.save_mask("case0", read_mask(save_nifti(dataset.parent / "mended.nii", LABELS % 2)))
    broken.write_bytes(content)
    take_in(project, [dataset])
    assert sorted(case.name for case in project.cases) == [f"case{number}" for number in range(5)]
    assert list(stored(project, "case0")) == ["liver"]


@pytest.mark.parametrize(
    ("own", "others"),
    [
        ("smith/smith_t2.nii", ["jones/jones_t2.nii", "jones/seg.nii"]),
        ("A/anat/t2.nii", ["B/anat/t2.nii", "B/rois/t2_mask.nii"]),
        ("a/case001.nii", ["b/other.nii", "c/002.nii"]),
        ("a/pat_1.nii", ["b/other.nii", "c/mask_2.nii"]),
        ("a/scan.nii", ["b/other.nii", "c/ID4711_seg.nii"]),
    ],
)
def test_a_mask_whose_name_or_place_points_elsewhere_is_not_put_on_the_open_case(project, tmp_path, own, others):
    case = project.add_scan(save_nifti(tmp_path / own, IMAGE))
    with pytest.raises(OtherPatient):
        take_in(project, patient(tmp_path, 1, *others)[1:], case)


def test_a_mask_beside_another_patients_dicom_is_not_put_on_the_open_case(project, tmp_path):
    for seed, name in enumerate("AB"):
        save_series(tmp_path / name / "dicom", body(seed)[0])
        save_nifti(tmp_path / name / "liver.nii", body(seed)[1] % 2)
    case = project.add_scan(tmp_path / "A/dicom")
    with pytest.raises(OtherPatient):
        take_in(project, [tmp_path / "B/liver.nii"], case)
    take_in(project, [tmp_path / "A/liver.nii"])
    assert np.array_equal(stored(project, "dicom")["liver"], LABELS == 1)


def test_of_several_patients_masks_only_the_own_is_taken(project, tmp_path):
    masks = [save_nifti(tmp_path / f"m/{name}_mask.nii", body(seed)[1]) for seed, name in enumerate(("smith", "jones"))]
    notes = take_in(project, [save_nifti(tmp_path / "smith.nii", IMAGE), *masks]).notes
    assert has_own_mask(project, "smith", 0)
    assert "jones_mask.nii" in notes[0]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (("c1_L", "c1_R"), ["L", "R"]),
        (("c1_T1", "c1_T2"), ["T1", "T2"]),
        (("c1_reader1", "c1_reader2"), ["reader1", "reader2"]),
        (("c1_label-SC_seg", "c1_label-lesion_seg"), ["SC", "lesion"]),
        (("c1_liver_corrected", "c1_kidney (1)"), ["liver", "kidney"]),
    ],
)
def test_masks_of_one_drop_do_not_erase_each_other(project, tmp_path, files, names):
    project.add_scan(save_nifti(tmp_path / "c1.nii", IMAGE))
    take_in(project, [save_nifti(tmp_path / f"{name}.nii", np.uint8(at == LABELS)) for at, name in enumerate(files, 1)])
    assert {name: region.sum() for name, region in stored(project, "c1").items()} == {
        name: np.sum(at == LABELS) for at, name in enumerate(names, 1)
    }


def test_of_two_versions_in_one_drop_the_first_can_be_brought_back(project, tmp_path):
    project.add_scan(save_nifti(tmp_path / "c1.nii", IMAGE))
    take_in(project, [save_nifti(tmp_path / f"c1_v{seed}.nii", body(seed)[1]) for seed in (0, 1)])
    project.restore_mask("c1", project.earlier_masks("c1")[0])
    assert has_own_mask(project, "c1", 0)


def test_a_file_named_for_two_things_does_not_pass_for_the_projects_first_two(dataset, tmp_path):
    project = Project.create(tmp_path / "study", dataset)
    take_in(project, [save_nifti(tmp_path / "case0_vessels.nii", AORTA + 2 * np.roll(AORTA, 4, axis=1))])
    assert list(stored(project, "case0")) == ["liver", "left kidney", "vessels 1", "vessels 2"]


@pytest.mark.parametrize("state", [None, "approved"])
def test_an_editor_that_saves_an_old_project_file_decides_nothing(project, tmp_path, state):
    case = project.add_scan(save_nifti(tmp_path / "c.nii", IMAGE))
    scan, path, texts = case.read(), project.folder / "project.toml", []
    project.edit(lambda _: {"structures": prediction(scan).structures})
    texts.append(path.read_text())
    for labels, earlier in ((LABELS, "partly drawn"), (LABELS, "approved"), (LABELS * 0, None)):
        project.save_mask("c", replace(prediction(scan, labels), provenance=Provenance()), earlier)
        texts.append(path.read_text())
    project.save_mask("c", prediction(scan), state)
    for text in texts:
        path.write_text(text)
        assert (project.case("c").state, list(stored(project, "c"))) == (state or "predicted", ["liver", "left kidney"])


def test_another_editors_save_of_a_prediction_keeps_its_approval(project, tmp_path):
    case = project.add_scan(scan := read_scan(save_nifti(tmp_path / "c.nii", IMAGE)), prediction(scan))
    opened = nibabel.Nifti1Image.from_bytes(gzip.decompress(case.mask.read_bytes()))
    project.approve("c")
    nibabel.save(nibabel.Nifti1Image(np.asarray(opened.dataobj) % 2, opened.affine, opened.header), case.mask)
    assert taught(project, tmp_path) == ["liver"]


def test_a_folder_dropped_again_undoes_no_correction_but_brings_new_masks(project, tmp_path):
    save_nifti(tmp_path / "in/c1.nii", IMAGE)
    save_nifti(tmp_path / "in/c1_liver.nii", LABELS % 2)
    take_in(project, [tmp_path / "in"])
    take_in(project, [save_nifti(tmp_path / "mended/c1_liver.nii", body(1)[1] % 2)])
    save_nifti(tmp_path / "in/c1_aorta.nii", AORTA)
    take_in(project, [tmp_path / "in"])
    assert list(stored(project, "c1")) == ["liver", "aorta"]
    assert np.array_equal(stored(project, "c1")["liver"], body(1)[1] == 1)


def test_the_first_releases_batch_is_known_by_its_table(project, tmp_path):
    scan = project.add_scan(save_nifti(tmp_path / "c.nii", IMAGE)).read()
    write_mask(replace(prediction(scan), provenance=Provenance()), tmp_path / "out/c.nii.gz")
    (tmp_path / "out/volumes.csv").write_text("case,structure,size,unit,remark\nc,liver,1,mL,\n")
    take_in(project, [tmp_path / "out"])
    assert project.case("c").state == "predicted"
