"""In the real viewer: the model's name and quality, a scan that no model fits, and marking a structure absent."""

import numpy as np
from phantoms import head, save_nifti
from qtpy.QtGui import QColor

from napari_causaug import Project
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.widgets.parts import ALARM

QUALITY = 4


def test_low_quality_stands_out_until_the_structure_is_edited(desk, doubted):
    doubted({"liver": 41})
    panel = desk.segment
    desk.drop(panel, SAMPLE_CT)
    assert "abdomen" in panel.made_by.text()
    assert (panel.warning.isHidden(), panel.warning.text()) == (False, "Low quality: check liver (41).")
    cells = [panel.table.cell(number, QUALITY) for number in (0, 3)]
    assert [(cell.text(), cell.background().color() == QColor(ALARM)) for cell in cells] == [
        ("41", True),
        ("95", False),
    ]
    cut = [name for name, is_cut in desk.state.masked.mask().cut_off.items() if is_cut]
    rows = [[panel.table.cell(number, across).text() for across in (0, 1)] for number in range(4)]
    assert [name for name, size in rows if size.startswith("≥")] == cut != []
    assert cut[0] in panel.cut_off.text()
    desk.canvas.labels.paint((1, 5, 5), 1)
    desk.wait(panel.warning.isHidden, 20)
    assert [panel.table.cell(number, QUALITY).text() for number in (0, 3)] == ["", "95"]


def test_a_scan_that_no_model_fits_stays_on_screen_for_a_named_one(desk, tmp_path):
    panel = desk.segment
    desk.drop(panel, SAMPLE_CT)
    desk.drop(panel, save_nifti(tmp_path / "head.nii", head()))
    assert panel.activity.message.text().startswith("No ready model")
    assert np.array_equal(desk.canvas.image.data, head())
    assert (desk.canvas.labels, panel.table.rowCount(), panel.made_by.isHidden()) == (None, 0, True)
    panel.models.setCurrentText("abdomen (ready)")
    desk.click(panel.segment_button)
    assert "abdomen" in panel.made_by.text()


def test_a_structure_is_marked_absent_with_one_click(desk, dataset, tmp_path):
    project, tools = Project.create(tmp_path / "project", dataset), desk.cases.drawing
    desk.drop(desk.cases, project.folder)
    desk.state.set(structure=2)
    desk.click(tools.absent_box)
    assert (tools.absent_box.isChecked(), tools.table.cell(1, 4).text()) == (True, "absent")
    assert np.unique(desk.canvas.labels.data).tolist() == [0, 1]
    assert [each.name for each in project.case("case0").read_mask().absent] == ["left kidney"]
    desk.state.set(structure=1)
    assert not tools.absent_box.isChecked()
    desk.state.set(structure=2)
    desk.click(tools.absent_box)
    assert not (tools.absent_box.isChecked())
    assert not (project.case("case0").read_mask().absent)


def test_the_train_panel_shows_the_plan_of_the_settings_on_show(desk, dataset, tmp_path):
    desk.drop(desk.cases, Project.create(tmp_path / "project", dataset).folder)
    desk.click(desk.train.plan_button)
    assert "plane axial" in desk.train.activity.message.text()
    assert "lesions" not in desk.train.activity.message.text()
    desk.train.expert.fields["kind"].value = "lesion"
    desk.click(desk.train.plan_button)
    assert "lesions: liver, left kidney" in desk.train.activity.message.text()
