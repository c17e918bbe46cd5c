import napari
import pytest
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication

from napari_causaug.widgets.workbench import arrange_panels


class Desk:
    """A real viewer with the panels, and a user's hands."""

    def __init__(self, qtbot):
        self.qtbot, self.viewer = qtbot, napari.Viewer()
        self.panels = arrange_panels(self.viewer)
        self.cases, self.styles, self.train, self.jobs, self.segment, self.study = self.panels.values()
        self.canvas, self.state = self.cases.canvas, self.cases.state

    def wait(self, condition=lambda: True, seconds=120):
        workers = [self.cases.drawing.pointing, *(each.activity for each in self.panels.values())]
        self.qtbot.waitUntil(
            lambda: not any(each.busy for each in workers) and bool(condition()),
            timeout=seconds * 1000,
        )

    def click(self, button):
        self.wait(button.isEnabled)
        button.click()
        self.wait()

    def answer(self, panel, verb):
        """Press a button of the question that a panel has open."""
        assert panel.activity.dialog.isVisible()
        next(each for each in panel.activity.dialog.buttons() if verb in each.text()).click()
        self.wait()

    def drop(self, panel, *paths):
        files = QMimeData()
        files.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        rest = (Qt.DropAction.CopyAction, files, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(panel, QDragEnterEvent(QPoint(9, 9), *rest))
        QApplication.sendEvent(panel, QDropEvent(QPointF(9, 9), *rest))
        assert panel.activity.busy
        self.wait()


@pytest.fixture
def open_desk(qtbot, tmp_path, monkeypatch):
    monkeypatch.setattr("napari.settings._SETTINGS", napari.settings.NapariSettings(config_path=None))
    yield lambda: Desk(qtbot)
    napari.Viewer.close_all()


@pytest.fixture
def desk(open_desk):
    return open_desk()
