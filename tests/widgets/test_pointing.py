import numpy as np
import pytest
from phantoms import body, dice, save_nifti
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_causaug import Project
from napari_causaug.widgets.radiology import go_to

IMAGE, LABELS = body()
LIVER, KIDNEY = (np.argwhere(value == LABELS).mean(axis=0).round() for value in (1, 2))
LEFT, PLAIN, CTRL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier


class Hand:
    """Points at voxels with real mouse events."""

    def __init__(self, desk):
        self.desk, self.viewer, self.tools = desk, desk.viewer, desk.cases.drawing
        self.surface = desk.cases.views.reading.surface

    @property
    def labels(self):
        return self.desk.canvas.labels.data

    def pixel(self, voxel):
        world, camera = np.array(self.desk.canvas.labels.data_to_world(voxel)), self.viewer.scene.camera
        go_to(self.viewer, world, self.viewer.dims.not_displayed)
        down, across = (world[[*self.viewer.dims.displayed]] - camera.center[1:]) * camera.zoom
        return self.surface.rect().center() + QPoint(round(across), round(down))

    def drag(self, *voxels, modifier=PLAIN, wait=True):
        first, *others = map(self.pixel, voxels)
        QTest.mousePress(self.surface, LEFT, modifier, first)
        for each in others:
            QTest.mouseMove(self.surface, each)
            self.desk.qtbot.wait(60)
        QTest.mouseRelease(self.surface, LEFT, modifier, [first, *others][-1])
        if wait:
            self.desk.wait()

    def press(self, key, modifier=PLAIN):
        QTest.keyClick(self.surface, key, modifier)
        self.desk.wait()

    def add(self, name):
        self.tools.name.setText(name)
        self.desk.click(self.tools.add_button)


@pytest.fixture
def hand(desk, tmp_path):
    desk.cases.create_project(tmp_path / "p")
    desk.wait()
    desk.drop(desk.cases, *(save_nifti(tmp_path / f"{n}.nii.gz", body(n)[0]) for n in range(2)))
    desk.cases.open_case("0")
    desk.wait(lambda: desk.state.case and desk.state.case.name == "0")
    hand = Hand(desk)
    hand.add("liver")
    hand.press(Qt.Key.Key_C)
    return hand


def test_clicks_make_an_ordinary_mask_step_by_step(hand, desk, tmp_path):
    hand.drag(LIVER)
    assert dice(hand.labels == 1, LABELS == 1) > 85
    first = hand.labels.copy()
    hand.add("kidney")
    hand.drag(LIVER)
    assert "That is liver; tick Overpaint" in desk.cases.activity.message.text()
    for voxel, said in (((6, 2, 2), "on air"), ((6, -3, 20), "outside the scan")):
        hand.drag(voxel)
        assert said in desk.cases.activity.message.text()
    assert np.array_equal(hand.labels, first)
    hand.drag(KIDNEY - (0, 2, 0), KIDNEY + np.array((0, 2, 0)))
    assert dice(hand.labels == 2, LABELS == 2) > 75
    second = hand.labels.copy()
    hand.drag(KIDNEY, modifier=CTRL)
    assert hand.labels[*KIDNEY.astype(int)] == 0
    assert np.array_equal(hand.labels == 1, first == 1)
    for before in (second, first):
        desk.click(hand.tools.brushes[-1])
        assert np.array_equal(hand.labels, before)

    desk.state.save_edits()
    stored = Project(tmp_path / "p").read_mask("0", desk.state.scan)
    author = stored.provenance.authors[1]
    assert (author.made_by, author.plane, author.edited) == ("clicked", None, False)
    assert np.array_equal(stored.geometry.upright(stored.labels), first)
    desk.state.set(structure=1)
    hand.press(Qt.Key.Key_P)
    assert not hand.tools.pointing.buttons["inside"].isChecked()
    hand.drag((6, 40, 28))
    desk.state.save_edits()
    assert Project(tmp_path / "p").read_mask("0", desk.state.scan).provenance.authors[1].edited


def test_a_box_in_another_plane_and_deleting_by_keys(hand, desk):
    desk.click(desk.cases.views.buttons["Coronal"])
    hand.press(Qt.Key.Key_G)
    hand.drag((1, 21, 6), (10, 21, 27))
    assert dice(hand.labels == 1, LABELS == 1) > 80
    liver = hand.labels.copy()
    hand.press(Qt.Key.Key_C)
    hand.drag(KIDNEY)
    assert hand.labels[*KIDNEY.astype(int)] == 1
    QTest.mouseMove(hand.surface, hand.pixel(KIDNEY))
    desk.qtbot.wait(100)
    hand.press(Qt.Key.Key_D)
    assert np.array_equal(hand.labels, liver)
    hand.press(Qt.Key.Key_D)
    assert "no mask under the pointer" in desk.cases.activity.message.text()
    hand.press(Qt.Key.Key_D, Qt.KeyboardModifier.ShiftModifier)
    assert not hand.labels.any()
    desk.click(hand.tools.brushes[-1])
    assert np.array_equal(hand.labels, liver)


def test_quick_clicks_all_count_but_never_on_the_next_patient(hand, desk):
    for voxel in (LIVER, KIDNEY):
        hand.drag(voxel, wait=False)
    desk.wait()
    assert dice(hand.labels > 0, LABELS > 0) > 85
    assert hand.labels[*KIDNEY.astype(int)]
    desk.cases.open_case("1")
    desk.wait(lambda: desk.state.case.name == "1")
    other = desk.state.document
    desk.cases.open_case("0")
    desk.wait(lambda: desk.state.case.name == "0")
    hand.tools.pointing.prompt("inside", np.array([(6, 40, 28)]))
    desk.state.show(other)
    desk.wait()
    assert not hand.labels.any()
