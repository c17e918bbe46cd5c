"""The viewer's state and actions, with no window."""

import shutil
import subprocess
import sys
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from phantoms import body, save_nifti
from projects import update_case

from napari_causaug import CausaugError, Project, read_mask
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.widgets import case_actions, mask_actions
from napari_causaug.widgets.state import ViewerState

IMAGE, LABELS = body()


@pytest.fixture
def state(dataset, tmp_path):
    state = ViewerState()
    case_actions.open_project(state, Project.create(tmp_path / "project", dataset).folder).run()
    return state


def on_disk(state, name="case0"):
    project = Project(state.project.folder)
    scan = project.read_scan(name)
    return scan.geometry.upright(project.read_mask(name, scan).labels)


def test_it_needs_neither_qt_nor_napari():
    code = (
        "import sys; from napari_causaug.widgets import case_actions, job_actions, mask_actions; "
        "sys.exit(bool({'qtpy', 'napari', 'torch'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_views_hear_of_each_change(state):
    heard = []
    state.changed.connect(lambda: heard.append(state.case.name))
    case_actions.step(state, -1).run()
    assert set(heard) == {"case4"}


@pytest.mark.parametrize("program", ["ours", "another"])
def test_a_stroke_keeps_what_another_program_has_saved_meanwhile(state, program):
    theirs = LABELS.copy()
    theirs[2, 9, 9] = 1
    if program == "ours":
        other, scan = Project(state.project.folder), state.scan
        other.save_mask("case0", replace(other.read_mask("case0", scan), labels=scan.geometry.from_upright(theirs)))
    else:
        save_nifti(state.case.mask, theirs)
    state.document.labels[1, 5, 5] = 2
    state.autosave().run()
    for labels in (on_disk(state), state.document.labels):
        assert np.argwhere(labels != LABELS).tolist() == [[1, 5, 5], [2, 9, 9]]
    kept = read_mask(state.project.earlier_masks("case0")[0].path)
    assert np.array_equal(kept.geometry.upright(kept.labels), theirs)


def test_a_mask_that_changed_unseen_is_not_approved(state):
    update_case(state.project, "case0", state="predicted")
    save_nifti(state.case.mask, LABELS % 2)
    with pytest.raises(CausaugError, match="Another program"):
        case_actions.approve(state).run()
    state.reload().run()
    case_actions.approve(state).run()
    assert state.case.state == "approved"


def test_strokes_of_one_sitting_make_one_backup(state):
    for row in range(3):
        state.document.labels[1, row, 5] = 2
        state.autosave().run()
    assert len(state.project.earlier_masks("case0")) == 1
    assert (state.case.state, state.document.author(2).edited, state.document.author(1).edited) == (
        "approved",
        True,
        False,
    )


@pytest.mark.parametrize("has_mask", [True, False])
def test_a_stroke_survives_a_typo_in_the_project_file(state, tmp_path, has_mask):
    if not has_mask:
        case_actions.receive(state, [save_nifti(tmp_path / "new.nii", body(7)[0])]).run()
    name, path, troubles = state.case.name, state.project.folder / "project.toml", []
    state.trouble.connect(troubles.append)
    text = path.read_text()
    path.write_text(f"{text}\n[trian")
    state.reload().run()
    state.document.labels[1, 5, 5] = 2
    state.show(None)
    assert "not valid TOML" in str(troubles[0])
    path.write_text(text)
    assert on_disk(state, name)[1, 5, 5] == 2
    assert Project(state.project.folder).case(name).is_ground_truth


def test_strokes_that_the_project_cannot_take_are_kept_aside_until_it_can(state, tmp_path):
    troubles, document = [], state.document
    state.trouble.connect(troubles.append)
    shutil.move(state.project.folder, tmp_path / "unplugged")
    document.labels[1, 5, 5] = 2
    state.autosave().run()
    assert str(document.recovery_file) in str(troubles[0])
    assert nibabel.load(document.recovery_file).dataobj[1, 5, 5] == 2
    assert not state.project.folder.exists()
    shutil.move(tmp_path / "unplugged", state.project.folder)
    state.reload().run()
    assert (on_disk(state)[1, 5, 5], document.recovery_file) == (2, None)


def test_a_stroke_keeps_its_structure_when_the_values_change_under_it(state):
    first, second = state.project.structures
    state.project.edit(lambda _: {"structures": [replace(first, value=2), replace(second, value=300)]})
    state.document.labels[1, 5, 5] = first.value
    state.autosave().run()
    expected = np.array([0, 2, 300])[LABELS]
    expected[1, 5, 5] = 2
    assert np.array_equal(on_disk(state), expected)
    assert np.array_equal(state.document.labels, expected)


def test_approving_a_prediction_keeps_the_aorta_that_was_drawn(tmp_path):
    state = ViewerState()
    case_actions.create_project(state, tmp_path / "project").run()
    case_actions.receive(state, [SAMPLE_CT]).run()
    mask_actions.add_structure(state, "aorta").run()
    state.document.labels[5:9, 60:64, 60:64] = state.structure
    case_actions.approve(state).run()
    mask_actions.segment(state).run()
    predicted = state.document.mask().counts()
    assert not state.document.is_stored
    case_actions.approve(state).run()
    assert state.project.read_mask(state.case.id, state.scan).counts() == {"aorta": 64} | predicted
    assert [state.document.author(each.value).model for each in state.structures] == ["", *["abdomen"] * 4]


def test_a_prediction_for_a_scan_that_has_left_the_screen_is_not_shown(state):
    task = mask_actions.segment(state)
    case_actions.step(state, 1).run()
    task.run()
    assert (state.case.name, state.review) == ("case1", None)


def test_a_mask_that_was_drawn_and_saved_is_not_replaced_by_a_conversion(state, dataset, tmp_path, refusal):
    state.document.labels[1, 5, 5] = 2
    mask_actions.save(state, tmp_path / "drawn.nii.gz").run()
    assert "--overwrite" in refusal("convert", dataset / "labels/case1.nii.gz", tmp_path / "drawn.nii.gz")
