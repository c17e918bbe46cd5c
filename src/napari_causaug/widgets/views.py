"""The viewing controls, and three small views that a crosshair links to napari's canvas."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, QSizeF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from qtpy.QtWidgets import QComboBox, QWidget
from superqt.utils import qthrottled
from typing_extensions import override

from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.intensity import brightness_curve
from napari_causaug.imaging.overlay import overlay
from napari_causaug.imaging.terms import Plane
from napari_causaug.widgets.canvas import Canvas
from napari_causaug.widgets.layers import CT_WINDOWS, MASK_OPACITY
from napari_causaug.widgets.parts import button, column, offer, pixmap, row
from napari_causaug.widgets.radiology import SIDES, go_to, show_3d, show_plane

_SIDE = 116
_REDRAW_MS = 40


def crosshair(canvas: Canvas) -> Array:
    """napari's current point, as an index into the upright scan."""
    index = np.round(canvas.image.world_to_data(canvas.viewer.dims.point[-3:])).astype(int)
    return np.asarray(index.clip(0, np.array(canvas.image.data.shape) - 1))


class SliceView(QWidget):
    """A click or a drag moves the crosshair, the wheel turns the slices, and a double click enlarges the plane.

    Painted here, since pyqtgraph would add 0.1 s for its import and 0.03 s for each view to opening the panel.
    """

    def __init__(self, canvas: Canvas, plane: Plane) -> None:
        super().__init__()
        self.canvas, self.plane = canvas, plane
        self.setFixedHeight(_SIDE)
        self.setToolTip(
            "Click to move the crosshair; double-click to show this plane large. On the canvas, Shift and move."
        )

    def _area(self) -> QRectF:
        """Where the slice is drawn: undistorted, in the middle."""
        image = self.canvas.image
        height, width = (image.data.shape[axis] * image.scale[axis] for axis in PLANE_AXES[self.plane][1:])
        area = QRectF(QPointF(), QSizeF(width, height).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio))
        area.moveCenter(QRectF(self.rect()).center())
        return area

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            if self.canvas.image and self.canvas.state.document:
                self._paint_slice(painter)

    def _paint_slice(self, painter: QPainter) -> None:
        canvas, axes = self.canvas, PLANE_AXES[self.plane]
        at, *centre = crosshair(canvas)[list(axes)]
        voxels = canvas.image.data.transpose(axes)[at]
        every = tuple(slice(None, None, max(1, side // (2 * _SIDE))) for side in voxels.shape)
        grey = np.interp(voxels[every], canvas.image.contrast_limits, (0, 255)).astype(np.uint8)
        classes = np.zeros(grey.shape, np.uint8)
        for number, each in enumerate(canvas.state.structures if canvas.labels else (), 1):
            classes[canvas.labels.data.transpose(axes)[at][every] == each.value] = number
        picture, area = pixmap(overlay(grey, classes, canvas.state.structures, fill=0.35)), self._area()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(area, picture, QRectF(picture.rect()))
        offset = (np.array(centre) + 0.5) / voxels.shape * (area.height(), area.width())
        down, across = area.top() + offset[0], area.left() + offset[1]
        painter.setPen(QColor(255, 215, 0, 150))
        painter.drawLine(QPointF(across, 0), QPointF(across, self.height()))
        painter.drawLine(QPointF(0, down), QPointF(self.width(), down))
        if canvas.state.scan and canvas.state.scan.geometry.has_sides:
            painter.setPen(QColor("gold"))
            align = Qt.AlignmentFlag
            painter.drawText(self.rect(), align.AlignTop | align.AlignHCenter, f"   {SIDES[axes[1]][0]}")
            painter.drawText(self.rect(), align.AlignLeft | align.AlignVCenter, f"{SIDES[axes[2]][0]}\n")

    def _go(self, index: Array) -> None:
        image = self.canvas.image
        go_to(self.canvas.viewer, image.data_to_world(index.clip(0, np.array(image.data.shape) - 1)))

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.canvas.image:
            area, index, axes = self._area(), crosshair(self.canvas), list(PLANE_AXES[self.plane][1:])
            at = event.position() - area.topLeft()
            index[axes] = np.array(self.canvas.image.data.shape)[axes] * (at.y() / area.height(), at.x() / area.width())
            self._go(index)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.canvas.image:
            show_plane(self.canvas.viewer, self.plane)

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.canvas.image:
            index = crosshair(self.canvas)
            index[PLANE_AXES[self.plane][0]] -= np.sign(event.angleDelta().y())
            self._go(index)


class ViewControls(QWidget):
    """Plane, 3D and brightness window, over the three small views."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self.canvas = canvas
        self.slices = {plane: SliceView(canvas, plane) for plane in PLANE_AXES}
        self.buttons = {
            plane.capitalize(): button(plane.capitalize(), partial(self._show, plane)) for plane in PLANE_AXES
        }
        self.buttons["3D"] = button("3D", partial(self._show, None))
        self.windows = QComboBox()
        self.windows.addItems([*CT_WINDOWS, "Automatic"])
        self.windows.textActivated.connect(self.set_window)
        column(row(*self.buttons.values(), self.windows), row(*self.slices.values()), on=self)
        self._redraw_soon = qthrottled(self._redraw, _REDRAW_MS, leading=False, parent=self)
        canvas.viewer.dims.events.point.connect(self._moved)
        canvas.viewer.mouse_move_callbacks.append(self._follow_cursor)
        canvas.state.changed.connect(self.refresh)
        self.refresh()

    def _moved(self) -> None:
        self._redraw_soon()

    def refresh(self) -> None:
        """Follow the scan on screen."""
        scan = self.canvas.state.scan if self.canvas.image else None
        for control in (*self.buttons.values(), self.windows):
            offer(control, "" if scan else "Open a scan first.")
        if scan:
            self.canvas.image.events.contrast_limits.connect(self._moved)
        self._redraw()

    def _redraw(self) -> None:
        limits = tuple(self.canvas.image.contrast_limits) if self.canvas.image else None
        self.windows.setCurrentText(next((name for name, own in CT_WINDOWS.items() if own == limits), "Automatic"))
        self.update()

    def set_window(self, name: str) -> None:
        """Use one of `CT_WINDOWS`; any other name is the automatic window."""
        assert self.canvas.state.scan
        self.canvas.image.contrast_limits = CT_WINDOWS.get(name) or brightness_curve(self.canvas.state.scan).limits

    def _show(self, plane: Plane | None) -> None:
        self.canvas.image.visible = plane is not None
        if self.canvas.labels:
            self.canvas.labels.opacity = MASK_OPACITY if plane else 1
        if plane:
            show_plane(self.canvas.viewer, plane)
        else:
            show_3d(self.canvas.viewer)

    def _follow_cursor(self, viewer: Any, event: Any) -> None:
        """As in 3D Slicer, the crosshair follows the mouse while Shift is down."""
        if self.canvas.image and "Shift" in event.modifiers and viewer.dims.ndisplay == 2:
            go_to(viewer, event.position[-3:])
