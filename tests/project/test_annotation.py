"""What a case teaches and is scored on: the slices that were drawn, and the structures that are truly absent."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from phantoms import UPRIGHT_RAS, body
from PIL import Image
from projects import update_case

from napari_causaug import CausaugError, Project, read_mask, score, write_mask
from napari_causaug.data.sample import IGNORED
from napari_causaug.data.slices import prepare, share_within_subjects
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.slicing import Slicing

IMAGE, LABELS = body()
LIVER = np.uint8(LABELS == 1)


@pytest.fixture
def project(tmp_path, dataset):
    return Project.create(tmp_path / "project", dataset)


@pytest.fixture
def case(project, tmp_path):
    """Without a mask, and stored upside down with its axes in another order."""
    image = nibabel.Nifti1Image(body(9)[0], UPRIGHT_RAS).as_reoriented([[1, -1], [2, 1], [0, -1]])
    nibabel.save(image, tmp_path / "new.nii")
    return project.add_scan(tmp_path / "new.nii").name


@pytest.fixture
def sliced(project, tmp_path):
    slicing = Slicing("axial", 6.0, 56)
    return lambda name: prepare(project.case(name), project.structures, None, slicing, tmp_path / "cache")


def paint(project, name, region, value, plane="axial"):
    scan = project.read_scan(name)
    base = project.read_mask(name, scan)
    labels = np.where(scan.geometry.from_upright(region), value, base.labels)
    project.save_edit(project.case(name).id, scan, base, replace(base, labels=labels), None, plane)


def predicted(project, name, labels=LABELS):
    scan = project.read_scan(name)
    made = scan.provenance({each.value: Authorship("predicted", "mine") for each in project.structures})
    return Mask(scan.geometry.from_upright(labels).copy(), scan.geometry, project.structures, provenance=made)


def on_slices(*numbers):
    """A small round lesion, which tapers by its shape wherever it ends."""
    region = np.zeros(LABELS.shape, bool)
    region[numbers, 20:25, 20:25] = region[numbers, 19:26, 22] = True
    return region


def test_an_absent_structure_teaches_as_background_until_that_is_taken_back(project, case, sliced):
    project.save_mask(case, predicted(project, case, LIVER), "approved")
    assert sliced(case).known.all(axis=0).tolist() == [True, False]
    project.set_absent(case, "Kidney_L")
    assert sliced(case).known.all()
    project.set_absent(case, "left kidney", absent=False)
    assert sliced(case).known.any(axis=0).tolist() == [True, False]
    with pytest.raises(CausaugError, match="no structure 'spleen'; it lists liver, left kidney"):
        project.set_absent(case, "spleen")


def test_a_case_with_all_absent_is_a_healthy_one(project, case, sliced, tmp_path):
    with pytest.raises(CausaugError, match="mark them absent"):
        project.approve(case)
    project.set_absent(case, "liver", "left kidney")
    assert (project.case(case).state, project.case(case).trains) == ("approved", True)
    assert sliced(case).known.all()
    assert not sliced(case).present.any()
    for each in project.cases:
        write_mask(predicted(project, each.name), tmp_path / f"out/{each.name}.nii.gz")
    assert [(each.fault, each.false) for each in score(tmp_path / "out", project.folder).cases[case]] == [
        ("false", 1)
    ] * 2


def test_absence_survives_an_export(project, case, tmp_path):
    project.set_absent(case, "left kidney")
    write_mask(project.case(case).read_mask(), tmp_path / "mask.nii.gz")
    assert [each.name for each in read_mask(tmp_path / "mask.nii.gz").absent] == ["left kidney"]


def test_marking_absent_erases_only_that_structure_and_keeps_the_earlier_mask(project):
    before = project.case("case0").read_mask().counts()
    project.set_absent("case0", "left kidney")
    assert project.case("case0").read_mask().counts() == before | {"left kidney": 0}
    project.restore_mask("case0", project.earlier_masks("case0")[0])
    restored = project.case("case0").read_mask()
    assert (restored.counts(), restored.absent) == (before, ())


def test_absence_yields_to_a_stroke_but_not_to_a_prediction(project, case, sliced):
    project.set_absent(case, "left kidney")
    assert "stays absent" in project.save_mask(case, predicted(project, case))[0]
    project.save_mask(case, predicted(project, case, LIVER), "approved")
    assert [each.name for each in project.case(case).read_mask().absent] == ["left kidney"]
    paint(project, case, on_slices(0), 2)
    assert not project.case(case).read_mask().absent
    assert np.flatnonzero(sliced(case).known[:, 1]).tolist() == [0]


def test_absence_on_one_picture_says_nothing_of_the_subjects_others(project, sliced, tmp_path):
    for name in ("a", "b"):
        Image.fromarray(np.uint8(body(ord(name))[0][6].clip(0, 255))).save(tmp_path / f"{name}.png")
        update_case(project, project.add_scan(tmp_path / f"{name}.png").id, subject="one")
    project.set_absent("a", "left kidney")
    project.set_absent("b", "liver")
    known = [each.known[0].tolist() for each in share_within_subjects([sliced("a"), sliced("b")])]
    assert known == [[False, True], [True, False]]


@pytest.mark.parametrize(
    ("drawn", "once_approved"),
    [
        ((2, 5, 8), (2, 5, 8)),
        ((4,), (4,)),
        ((2, 3, 6, 7), (2, 3, 6, 7)),
        ((3, 4), range(12)),
        ((1, 2, 3, 7, 8, 9), range(12)),
    ],
)
def test_only_drawn_slices_teach_until_a_whole_structure_is_approved(project, case, sliced, drawn, once_approved):
    paint(project, case, on_slices(*drawn), 1)
    assert np.flatnonzero(sliced(case).known[:, 0]).tolist() == [*drawn]
    project.approve(case)
    assert np.flatnonzero(sliced(case).known[:, 0]).tolist() == [*once_approved]


def test_a_stroke_across_the_slices_draws_none_of_them(project, case, sliced):
    paint(project, case, on_slices(2, 5), 1)
    paint(project, case, on_slices(*range(2, 9)) & (np.arange(56) == 22), 1, "sagittal")
    assert np.flatnonzero(sliced(case).known[:, 0]).tolist() == [2, 5]


def test_each_structure_keeps_the_plane_that_it_was_drawn_in(project, case, sliced):
    paint(project, case, on_slices(5, 8), 1)
    paint(project, case, (LABELS == 2) & (np.arange(56) % 3 == 0), 2, "sagittal")
    project.approve(case)
    found = sliced(case)
    assert np.flatnonzero(found.known[:, 0]).tolist() == [5, 8]
    assert np.mean(found.read(7, 1).classes == IGNORED) > 0.8


def test_what_is_drawn_where_the_model_found_nothing_records_its_slices(project, case, sliced):
    project.save_mask(case, predicted(project, case, LIVER))
    paint(project, case, on_slices(0, 11), 2)
    project.approve(case)
    assert np.flatnonzero(sliced(case).known[:, 1]).tolist() == [0, 11]


def test_skipped_slices_are_not_scored_and_leave_a_lesion_in_one_piece(project, case):
    paint(project, case, on_slices(2, 5, 8), 1)
    project.approve(case)
    found = score(predicted(project, case, np.uint8(on_slices(*range(1, 10)))), project.case(case).read_mask())
    (each,) = found.cases[case]
    assert (each.dice, each.found, each.missed, each.false) == (100, 1, 0, 0)
    assert "liver is scored only on the slices" in found.notes[0]
