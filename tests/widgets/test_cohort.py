"""A study in the real viewer: segment, review, read, measure and report."""

import csv
import shutil

import numpy as np
import pytest
from phantoms import body, head, save_nifti
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_causaug import Model, Project, read_scan, segment
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.inference.model import find_model
from napari_causaug.widgets import cohort_actions
from napari_causaug.widgets.views import crosshair


def column(view, title):
    model = view.model()
    across = [model.headerData(n, Qt.Orientation.Horizontal) for n in range(model.columnCount())].index(title)
    return [model.index(down, across).data() for down in range(model.rowCount())]


def click_row(view, down, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.mouseClick(
        view.viewport(), Qt.MouseButton.LeftButton, modifier, view.visualRect(view.model().index(down, 0)).center()
    )


@pytest.fixture
def opened(desk, dataset, tmp_path):
    desk.cases.open_project(Project.create(tmp_path / "p", dataset).folder)
    desk.wait(lambda: desk.state.cases and all(row.glance for row in desk.state.case_list.rows))
    return desk


def test_a_cohort_is_segmented_reviewed_by_keys_and_measured(desk, tmp_path):
    project, scan = Project.create(tmp_path / "p"), read_scan(SAMPLE_CT)
    voxels = scan.geometry.upright(scan.voxels)[-14:].clip(-1024).astype(np.int16)
    affine = np.array([[0, 0, -3.0, 0], [0, -3.0, 0, 0], [-10.0, 0, 0, 0], [0, 0, 0, 1]])
    noisy = (voxels + np.random.default_rng(0).normal(0, 90, voxels.shape)).astype(np.int16)
    for name, own in (("a clean", voxels), ("b noisy", noisy), ("c broken", head())):
        project.add_scan(save_nifti(tmp_path / f"{name}.nii", own, affine))
    project.case("c broken").scan.write_bytes(b"")
    review, state = desk.cases.review, desk.state
    desk.cases.open_project(project.folder)
    state.set(model=find_model("abdomen"))
    desk.click(review.segment_button)
    desk.wait(lambda: sum(map(bool, column(review.table, "Quality"))) == 2)
    assert column(review.table, "Case") == ["c broken", "b noisy", "a clean"]
    assert column(review.table, "Flags")[0].count("is empty") == 1
    assert all(each.endswith(" mL") for each in column(review.table, "liver")[1:])

    desk.study.bring_up("Study")
    click_row(desk.study.sheet, 1)
    desk.wait(lambda: state.case and state.case.name == "b noisy" and state.ahead and state.ahead[0].name == "a clean")
    ahead, surface = state.ahead[1], desk.cases.views.reading.surface
    QTest.keyClick(surface, Qt.Key.Key_R)
    review.dialog.setTextValue("=poor scan")
    review.dialog.accept()
    desk.wait(lambda: state.case.name == "a clean")
    assert state.scan is ahead
    assert np.array_equal(desk.canvas.labels.data, project.read_mask("a clean", ahead).labels.transpose(2, 1, 0))
    QTest.keyClick(surface, Qt.Key.Key_A)
    desk.wait(lambda: project.case("a clean").state == "approved")
    assert (project.case("b noisy").rejected, project.case("b noisy").state) == ("=poor scan", "predicted")

    desk.study.activity.run(cohort_actions.measure(state, tmp_path / "table.csv"))
    desk.wait(lambda: state.measurements)
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert {row["case"] for row in rows if row["volume_ml"]} == {"a clean"}
    assert column(desk.study.table, "remark")[4] == "Its mask is rejected: =poor scan"
    desk.study.export(tmp_path / "out")
    desk.wait()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a clean.nii.gz"]


def test_the_table_sorts_filters_and_acts_on_several_cases_with_undo(opened):
    review, table, project = opened.cases.review, opened.cases.review.table, opened.state.project
    sizes = {case.name: case.whole_mask().counts()["liver"] for case in project.cases}
    table.horizontalHeader().setSortIndicator(7, Qt.SortOrder.DescendingOrder)
    assert [sizes[name] for name in column(table, "Case")] == sorted(sizes.values(), reverse=True)
    review.filter.setText("VALID")
    assert column(table, "Case") == ["case4"]
    review.filter.clear()
    table.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
    click_row(table, 1)
    opened.wait(lambda: opened.state.case.name == "case1")
    click_row(table, 2, Qt.KeyboardModifier.ControlModifier)
    review.modality.textActivated.emit("MRI")
    opened.wait()
    assert column(table, "Modality") == ["CT", "MRI", "MRI", "CT", "CT"]
    assert opened.state.scan.modality == "MRI"
    click_row(table, 2)
    opened.wait()
    for entry in ("Un-approve", "Remove"):
        review.entries[entry].trigger()
        opened.wait()
    assert "case2" not in column(table, "Case")
    assert opened.canvas.labels is None
    for states in ("partly drawn", "approved", "approved"):
        review.entries["Undo"].trigger()
        opened.wait()
        assert column(table, "State")[2] == states
    assert set(column(table, "Modality")) == {"CT"}
    assert not review.entries["Undo"].isEnabled()


def test_a_structure_is_renamed_unapproved_and_removed_with_undo(opened):
    drawing, state, undo = opened.cases.drawing, opened.state, opened.cases.review.entries["Undo"]

    def stored():
        mask = state.project.case("case0").whole_mask()
        return {each.name: mask.provenance.authors[each.value].approved for each in mask.structures}

    steps = [stored()]
    drawing.table.cell(0, 2).setText("hepar")
    for action in (None, drawing.unapprove_action, drawing.remove_action):
        if action:
            drawing.table.selectRow(0)
            action.trigger()
        opened.wait()
        steps.append(stored())
    assert [step.get("hepar") for step in steps] == [None, True, False, None]
    assert all(step["left kidney"] for step in steps)
    for before in steps[-2::-1]:
        undo.trigger()
        opened.wait()
        assert stored() == before
    assert state.structures[0].name == "liver"


def test_the_wheel_a_drag_the_pointer_and_the_ruler_read_the_scan(opened):
    viewer, views, canvas = opened.viewer, opened.cases.views, opened.canvas
    surface = views.reading.surface
    middle = surface.rect().center()

    def turn(notches):
        place, nothing = QPointF(middle), Qt.KeyboardModifier.NoModifier
        fields = (QPoint(), QPoint(0, 120 * notches), Qt.MouseButton.NoButton, nothing, Qt.ScrollPhase.NoScrollPhase)
        QApplication.sendEvent(surface, QWheelEvent(place, place, *fields, False))

    def drag(button, by):
        QTest.mousePress(surface, button, pos=middle)
        for share in (0.5, 1):
            QTest.mouseMove(surface, middle + by * share)
            opened.qtbot.wait(60)
        QTest.mouseRelease(surface, button, pos=middle + by)

    before, zoom = crosshair(canvas)[0], viewer.scene.camera.zoom
    turn(-2)
    assert (crosshair(canvas)[0], viewer.scene.camera.zoom) == (before + 2, zoom)
    drag(Qt.MouseButton.RightButton, QPoint(0, 125))
    assert canvas.image.contrast_limits == pytest.approx([40, 390])
    viewer.cursor.position = canvas.image.data_to_world((before + 2, 20, 15))
    said = f"W 350  L 215    {body(0)[0][before + 2, 20, 15]} HU"
    opened.wait(lambda: viewer.canvas.overlays["causaug_values"].text == said, 5)

    opened.click(views.ruler_button)
    drag(Qt.MouseButton.LeftButton, QPoint(100, 0))
    (length,) = canvas.layer("ruler").features["length"]
    assert float(length.removesuffix(" mm")) == pytest.approx(100 / zoom, rel=0.03)

    viewer.add_image(np.zeros((4, 4, 4)))
    turn(1)
    opened.wait(lambda: viewer.scene.camera.zoom != zoom, 5)


def test_three_planes_share_a_crosshair_and_3d_returns_to_the_same_slice(opened):
    views, canvas = opened.cases.views, opened.canvas
    opened.click(views.buttons["3 planes"])
    sizes = np.array([(view.width(), view.height()) for view in views.three.slices.values()])
    assert np.ptp(sizes, axis=0).max() <= 1
    assert sizes.min() > 150
    coronal = views.three.slices["coronal"]
    QTest.mouseClick(coronal, Qt.MouseButton.LeftButton, pos=coronal.rect().center() + QPoint(-30, 0))
    assert crosshair(canvas)[2] < 26
    opened.click(views.buttons["Sagittal"])
    before = crosshair(canvas).tolist(), opened.viewer.dims.order
    opened.click(views.buttons["3D"])
    vertices = canvas.layer("surface").data[0] * canvas.layer("surface").scale / canvas.labels.scale
    drawn = np.argwhere(canvas.labels.data)
    assert np.abs(vertices.min(axis=0) - drawn.min(axis=0)).max() < 1.5
    assert np.abs(vertices.max(axis=0) - drawn.max(axis=0)).max() < 1.5
    opened.click(views.buttons["3D"])
    assert (crosshair(canvas).tolist(), opened.viewer.dims.order) == before
    assert [layer.visible for layer in opened.viewer.layers] == [True, True]
    opened.click(views.buttons["3D"])
    opened.click(opened.cases.review.next)
    assert (opened.viewer.dims.ndisplay, len(opened.viewer.layers)) == (2, 2)
    assert canvas.labels.data is opened.state.document.labels


def test_the_doubtful_are_suggested_a_model_is_improved_and_two_are_compared(desk, dataset, tmp_path):
    project, state, review = Project.create(tmp_path / "p", dataset), desk.state, desk.cases.review
    project.edit(lambda _: {"train": {"steps": 2, "batch": 2}})
    scan = read_scan(SAMPLE_CT)
    predicted = project.add_scan(scan, segment(scan, "abdomen"))
    desk.cases.open_project(project.folder)
    desk.wait(lambda: state.cases and all(row.glance for row in state.case_list.rows))
    review.entries["Suggest what to correct"].trigger()
    desk.wait(lambda: state.case.id == predicted.id)
    assert predicted.name in desk.cases.activity.message.text()
    review.entries["Improve the model"].trigger()
    desk.wait((project.models / "improved.causaug").exists)
    assert Model.load(project.models / "improved.causaug").card.training["parent"] == "abdomen"
    shutil.copy(find_model("abdomen"), project.models / "before.causaug")
    desk.click(desk.study.score_button)
    assert sorted(column(desk.study.models, "Model")) == ["before", "improved"]
    desk.study.models.selectAll()
    stored = predicted.mask.read_bytes()
    desk.click(desk.study.both_button)
    assert desk.canvas.layer("difference").data.any()
    assert predicted.mask.read_bytes() == stored
