"""The viewing controls, and three small views that a crosshair links to napari's canvas."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, QSizeF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from qtpy.QtWidgets import QComboBox, QGridLayout, QWidget
from superqt.utils import qthrottled
from typing_extensions import override

from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.intensity import brightness_curve
from napari_causaug.imaging.overlay import overlay
from napari_causaug.imaging.terms import Plane
from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.canvas import Canvas
from napari_causaug.widgets.layers import CT_WINDOWS, surface_layer
from napari_causaug.widgets.parts import button, column, offer, pixmap, row
from napari_causaug.widgets.radiology import SIDES, go_to, plane_on_screen, show_3d, show_plane
from napari_causaug.widgets.reading import Reading
from napari_causaug.widgets.surfaces import surfaces
from napari_causaug.widgets.task import Message, Task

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

    def __init__(self, canvas: Canvas, plane: Plane, enlarge: Callable[[Plane], object]) -> None:
        super().__init__()
        self.canvas, self.plane, self._enlarge = canvas, plane, enlarge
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
        area = self._area()
        size = max(1, round(area.width())), max(1, round(area.height()))
        every = tuple(slice(None, None, max(1, side // (2 * max(size)))) for side in voxels.shape)
        grey = np.interp(voxels[every], canvas.image.contrast_limits, (0, 255)).astype(np.uint8)
        classes = np.zeros(grey.shape, np.uint8)
        if canvas.labels:
            labels = canvas.labels.data.transpose(axes)[at][every].copy()  # Its voxels lie far apart.
            for number, each in enumerate(canvas.state.structures, 1):
                classes[labels == each.value] = number
        # At the size on screen, so that an outline is thin on thick slices too.
        grey = np.array(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR))
        classes = np.array(Image.fromarray(classes).resize(size, Image.Resampling.NEAREST))
        picture = pixmap(overlay(grey, classes, canvas.state.structures, fill=0.25))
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
            self._enlarge(self.plane)

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.canvas.image:
            index = crosshair(self.canvas)
            index[PLANE_AXES[self.plane][0]] -= np.sign(event.angleDelta().y())
            self._go(index)


class ThreePlanes(QWidget):
    """Covers napari's canvas with the three planes, at equal size."""

    def __init__(self, canvas: Canvas, surface: QWidget, enlarge: Callable[[Plane], object]) -> None:
        super().__init__(surface)
        self.slices = {plane: SliceView(canvas, plane, enlarge) for plane in PLANE_AXES}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.setStyleSheet("background: black")
        surface.installEventFilter(self)
        self._cover(surface)
        self.hide()

    def _cover(self, surface: QWidget) -> None:
        self.setGeometry(surface.rect())
        # In a row, in a square or in a column: whichever gives the largest views.
        across = max((3, 2, 1), key=lambda count: min(surface.width() / count, surface.height() / -(-3 // count)))
        for place, view in enumerate(self.slices.values()):
            self._grid.addWidget(view, *divmod(place, across))

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self._cover(watched)
        return False


class ViewControls(QWidget):
    """Plane, 3D and brightness window, over the three small views."""

    def __init__(self, canvas: Canvas, activity: Activity) -> None:
        super().__init__()
        self.canvas, self.activity, self.reading = canvas, activity, Reading(canvas, self)
        self.slices = {plane: SliceView(canvas, plane, self._show) for plane in PLANE_AXES}
        for view in self.slices.values():
            view.setFixedHeight(_SIDE)
        self.three = ThreePlanes(canvas, self.reading.surface, self._show)
        self.destroyed.connect(self.three.deleteLater)
        self._before_3d: tuple[Plane, Sequence[float], object] | None = None
        """The plane, the point and the scan that were on screen."""
        self.buttons = {
            plane.capitalize(): button(plane.capitalize(), partial(self._show, plane)) for plane in PLANE_AXES
        }
        self.buttons |= {"3 planes": button("3 planes", self._show_three), "3D": button("3D", self._toggle_3d)}
        self.ruler_button = button("Ruler", self._start_ruler)
        self.windows = QComboBox()
        self.windows.addItems([*CT_WINDOWS, "Auto"])
        self.windows.textActivated.connect(self.set_window)
        column(
            row(*self.buttons.values()), row(*self.slices.values(), column(self.windows, self.ruler_button)), on=self
        )
        self.windows.parentWidget().setFixedWidth(_SIDE - 20)  # type: ignore[union-attr]
        self._redraw_soon = qthrottled(self._redraw, _REDRAW_MS, leading=False, parent=self)
        canvas.viewer.dims.events.point.connect(self._moved)
        canvas.viewer.dims.events.ndisplay.connect(self._follow_dimensions)
        canvas.viewer.mouse_move_callbacks.append(self._follow_cursor)
        canvas.state.changed.connect(self.refresh)
        self.refresh()

    def _moved(self) -> None:
        self._redraw_soon()

    def refresh(self) -> None:
        """Follow the scan on screen."""
        scan = self.canvas.state.scan if self.canvas.image else None
        for control in (*self.buttons.values(), self.windows, self.ruler_button):
            offer(control, "" if scan else "Open a scan first.")
        if scan:
            self.canvas.image.events.contrast_limits.connect(self._moved)
        else:
            self.three.hide()
        self._redraw()

    def _redraw(self) -> None:
        limits = tuple(self.canvas.image.contrast_limits) if self.canvas.image else None
        self.windows.setCurrentText(next((name for name, own in CT_WINDOWS.items() if own == limits), "Auto"))
        self.update()
        self.three.update()
        self.reading.refresh()

    def set_window(self, name: str) -> None:
        """Use one of `CT_WINDOWS`; any other name is the automatic window."""
        assert self.canvas.state.scan
        self.canvas.image.contrast_limits = CT_WINDOWS.get(name) or brightness_curve(self.canvas.state.scan).limits

    def _show(self, plane: Plane) -> None:
        self.three.hide()
        show_plane(self.canvas.viewer, plane)

    def _show_three(self) -> None:
        self.canvas.viewer.dims.ndisplay = 2
        self.three.setVisible(not self.three.isVisible())

    def _start_ruler(self) -> None:
        self.three.hide()
        self.canvas.viewer.dims.ndisplay = 2
        self.reading.start_ruler()

    def _toggle_3d(self) -> None:
        canvas, state = self.canvas, self.canvas.state
        document, shown = state.document, [each for each in state.structures if each.value not in state.hidden]
        if self._before_3d:
            self._show(self._before_3d[0])
            return
        assert document
        geometry = document.scan.geometry

        def then(found: tuple[Array, Array, Array] | None) -> Message | None:
            if found is None:
                return Message(["There is no mask to show in 3D."])
            if state.document is document and canvas.image and canvas.labels:
                self._before_3d = plane_on_screen(canvas.viewer), canvas.viewer.dims.point[-3:], document.scan
                self.three.hide()
                canvas.image.visible = canvas.labels.visible = False
                show_3d(canvas.viewer)
                canvas.viewer.layers.selection.active = canvas.show_extra("surface", *surface_layer(*found, geometry))
            return None

        spacing = geometry.spacing[geometry.upright_axes]
        self.activity.run(Task(lambda progress: surfaces(document.labels, spacing, shown), then))

    def _follow_dimensions(self) -> None:
        """Back in 2D by whichever button, the same slice shows."""
        if self._before_3d and self.canvas.viewer.dims.ndisplay == 2:
            (_, point, scan), self._before_3d = self._before_3d, None
            self.canvas.leave_3d()
            if scan is self.canvas.state.scan:
                go_to(self.canvas.viewer, point)

    def _follow_cursor(self, viewer: Any, event: Any) -> None:
        """As in 3D Slicer, the crosshair follows the mouse while Shift is down."""
        if self.canvas.image and "Shift" in event.modifiers and viewer.dims.ndisplay == 2:
            go_to(viewer, event.position[-3:])
