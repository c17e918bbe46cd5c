"""The tools that work by pointing at the canvas: clicks, scribbles, boxes, and deleting a piece."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.layers.labels._labels_mouse_bindings import pick
from qtpy.QtCore import QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QCheckBox, QWidget
from typing_extensions import override

from napari_causaug.imaging.edit import Edit
from napari_causaug.imaging.geometry import Array
from napari_causaug.inference.clicks import Kind, Prompt
from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.assistant import Assistant, value_at
from napari_causaug.widgets.canvas import Canvas
from napari_causaug.widgets.document import Document
from napari_causaug.widgets.parts import button, offer

TOOLS = {
    "inside": ("Click", "C", "Click or scribble inside the structure, and it is found in 3D. With Ctrl: outside it."),
    "outside": ("Exclude", "Shift+C", "Click or scribble on what is wrongly part of the structure."),
    "box": ("Box", "G", "Drag a box around the structure, on one slice of any plane."),
    "delete": (
        "Delete",
        "D",
        "Click a piece of any structure to delete it. The key takes that under the pointer.",
    ),
}
_COLOURS = {"inside": "#3ddc5a", "outside": "#ff4d4d", "box": "#ffd700", "delete": "#ff4d4d"}
_DRAG_PIXELS = 5
"""A shorter move is a click by a hand that slipped."""


class Trace(QWidget):
    """Shows a prompt over the canvas until it is answered. A layer would take longer to add than the answer takes."""

    def __init__(self, surface: QWidget) -> None:
        super().__init__(surface)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self.surface, self.tool, self.points = surface, "inside", list[QPointF]()
        self.hide()

    def draw(self, tool: str, pixels: list[Array]) -> None:
        """`pixels` are (x, y) on the canvas."""
        self.tool, self.points = tool, [QPointF(*map(float, each)) for each in pixels]
        self.setGeometry(self.surface.rect())
        self.show()
        self.update()

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(_COLOURS[self.tool]), 2))
            if self.tool == "box":
                painter.drawRect(QRectF(self.points[0], self.points[-1]))
            else:
                painter.drawEllipse(self.points[0], 4, 4)
                painter.drawPolyline(QPolygonF(self.points))


def _joined(corners: Array) -> Array:
    """The voxels along a line through `corners`, which a quick hand leaves far apart."""
    lengths = np.concatenate([[0], np.abs(np.diff(corners, axis=0)).max(axis=1).cumsum()])
    steps = np.arange(lengths[-1] + 1)
    return np.stack([np.interp(steps, lengths, each) for each in corners.T], axis=1).round().astype(int)


class PointingTools(QObject):
    """They stand in for the picker of napari's mask layer, so that the cursor and Space for panning work as there.

    Prompts are answered in turn, so a hurried user loses none.
    """

    def __init__(self, canvas: Canvas, activity: Activity, parent: QObject) -> None:
        super().__init__(parent)
        self.canvas, self.state, self.activity = canvas, canvas.state, activity
        self.assistant, self.tool = Assistant(), ""
        self.trace = Trace(canvas.surface)
        self.destroyed.connect(self.trace.deleteLater)
        self._waiting = deque[tuple[Document, Callable[[], Edit], bool]]()
        self.buttons = {tool: button(title, partial(self.toggle, tool)) for tool, (title, *_) in TOOLS.items()}
        for each in self.buttons.values():
            each.setCheckable(True)
        self.overpaint = QCheckBox("Overpaint")
        self.overpaint.setToolTip("Let clicks and boxes take voxels from other structures.")
        self.state.leaving.connect(self.assistant.forget)

    @property
    def busy(self) -> bool:
        """Whether a prompt is yet to be answered."""
        return bool(self._waiting)

    @property
    def in_use(self) -> str:
        """The tool that a click on the canvas would use, if any."""
        return self.tool if self.canvas.labels and self.canvas.labels.mode == "pick" else ""

    def refresh(self, obstacle: str) -> None:
        """Offer the tools, unless there is an `obstacle`."""
        for tool, (_, key, tip) in TOOLS.items():
            offer(self.buttons[tool], obstacle, f"{tip} ({key})")
        if layer := self.canvas.labels:
            layer.events.mode.connect(self._follow_mode)
        self._follow_mode()

    def _follow_mode(self) -> None:
        if layer := self.canvas.labels:
            self.tool = self.tool if layer.mode in ("pick", "pan_zoom") else ""
            others = [each for each in layer.mouse_drag_callbacks if each not in (pick, self._drag)]
            layer.mouse_drag_callbacks[:] = others + [self._drag if self.tool else pick] * (layer.mode == "pick")
        for tool, each in self.buttons.items():
            each.setChecked(tool == self.in_use)

    def toggle(self, tool: str) -> None:
        """Take up a tool, or lay it down if it is in use."""
        if (layer := self.canvas.labels) and self.buttons[tool].isEnabled():
            self.tool = "" if tool == self.in_use else tool
            self.canvas.viewer.layers.selection.active = layer
            layer.mode = "pick" if self.tool else "pan_zoom"
            self._follow_mode()
            self.canvas.take_keys()

    def _index(self, position: Any) -> Array:
        """Of the upright scan, on the slice that shows."""
        viewer, point = self.canvas.viewer, np.array(self.canvas.viewer.dims.point)
        point[[*viewer.dims.displayed]] = np.array(position)[[*viewer.dims.displayed]]
        return np.asarray(np.round(self.canvas.labels.world_to_data(point)).astype(int))

    def _drag(self, layer: Any, event: Any) -> Iterator[None]:
        document, tool = self.state.masked, self.tool
        if event.button != 1 or self.canvas.viewer.dims.ndisplay != 2:
            return
        tool = "outside" if tool == "inside" and {"Control", "Meta"} & {key.name for key in event.modifiers} else tool
        pixels, points = [np.array(event.pos)], [self._index(event.position)]
        self.trace.draw(tool, pixels)
        yield
        while event.type == "mouse_move" and self.state.masked is document:
            pixels.append(np.array(event.pos))
            points.append(self._index(event.position))
            self.trace.draw(tool, pixels)
            yield
        is_drag = np.ptp(pixels, axis=0).max() >= _DRAG_PIXELS
        if self.state.masked is not document:
            self.trace.hide()
        elif tool == "delete":
            self.delete_piece(points[0])
        elif tool == "box" and is_drag:
            self.prompt("box", np.array([points[0], points[-1]]))
        else:
            self.prompt(
                "outside" if tool == "outside" else "inside", _joined(np.array(points if is_drag else points[:1]))
            )

    def prompt(self, kind: Kind, points: Array) -> None:
        """Change the chosen structure as these (point, 3) upright indices ask."""
        if document := self.state.masked:
            tuned, overpaint = document.project and document.project.click_model, self.overpaint.isChecked()
            answer = partial(self.assistant.answer, overpaint=overpaint)
            self._queue(document, partial(answer, document, self.state.structure, Prompt(kind, points), tuned), True)

    def delete_piece(self, point: Array | None = None) -> None:
        """That at an upright index, or else under the pointer."""
        viewer = self.canvas.viewer
        if (document := self.state.masked) and viewer.dims.ndisplay == 2:
            at = self._index(viewer.cursor.position) if point is None else point

            def work() -> Edit:
                from napari_causaug.imaging.editing import without_piece

                value = value_at(document, at)
                return without_piece(document.labels, 0 if value in self.state.hidden else value, at)

            self._queue(document, work, False)

    def _queue(self, document: Document, work: Callable[[], Edit], is_prompt: bool) -> None:
        self._waiting.append((document, work, is_prompt))
        if len(self._waiting) == 1:
            self._start()

    def _start(self) -> None:
        document, work, is_prompt = self._waiting[0]
        labels = document.labels

        def finish(outcome: Edit | Exception) -> None:
            self._waiting.popleft()
            try:
                if isinstance(outcome, Exception):
                    self.activity.report(outcome)
                elif self.state.masked is document and document.labels is labels:
                    self.canvas.paint(outcome, by_prompt=is_prompt)
                    self.activity.tell(
                        "" if outcome.size else "That changed nothing; point at where the mask is wrong."
                    )
            finally:
                self._start() if self._waiting else self.trace.hide()

        self.activity.dispatcher.fetch(work, finish, finish)
