"""What every dock panel is: a scrolling column that takes drops and shows one activity."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QVBoxLayout, QWidget
from typing_extensions import override

from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.canvas import Canvas
from napari_causaug.widgets.task import Message

WIDTH = 400
NO_PROJECT = "Create or open a project in the Cases panel first."


class Panel(QWidget):
    """A view of the viewer's state."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.canvas, self.activity = Canvas.of(viewer), Activity()
        self.state = self.canvas.state

    def arrange(self, *widgets: QWidget, stretching: QWidget | None = None) -> None:
        """The activity stays below the scrolling part, so that a message is always in sight."""
        content = QWidget()
        inner = QVBoxLayout(content)
        inner.setContentsMargins(2, 2, 4, 2)
        inner.setSpacing(5)
        for widget in widgets:
            inner.addWidget(widget, 100 * (widget is stretching))
        inner.addStretch()
        scroll = QScrollArea()
        scroll.setWidget(content)
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        outer = QVBoxLayout(self)
        outer.setContentsMargins(4, 2, 2, 4)
        outer.addWidget(scroll, 1)
        outer.addWidget(self.activity)
        self.setMinimumWidth(WIDTH - 40)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.state.changed.connect(self.refresh)
        self.state.leaving.connect(self._forget_message)
        self.state.trouble.connect(self.activity.report)
        self.activity.ended.connect(self._ended)
        self.refresh()

    def _forget_message(self) -> None:
        self.activity.tell()

    def _ended(self, message: Message) -> None:
        if message.job:
            self.state.set(job=message.job)
            self.bring_up("Jobs")

    @override
    def sizeHint(self) -> QSize:
        return QSize(WIDTH, 2000)

    def refresh(self) -> None:
        """Show the state."""
        raise NotImplementedError

    def receive(self, paths: Sequence[Path]) -> None:
        """Take dropped files, in a panel that accepts drops."""
        raise NotImplementedError

    def bring_up(self, name: str) -> None:
        """Open another panel in front of this one."""
        dock, _ = self.canvas.viewer.window.add_plugin_dock_widget("napari-causaug", name, tabify=True)
        dock.show()
        dock.raise_()

    @override
    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    @override
    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)  # A move would let the file manager delete the originals.
        event.accept()
        self.receive([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])
