"""Reading a scan as in a PACS viewer: the wheel, window and level by dragging, the value under the pointer, a ruler.

All of it holds only while one of our layers is selected; with any other, the canvas is napari's own.
"""

from typing import Any

import numpy as np
from napari.components.overlays import TextOverlay
from qtpy.QtCore import QEvent, QObject, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from superqt.utils import qthrottled
from typing_extensions import override

from napari_causaug.imaging.geometry import UPRIGHT_DIRECTIONS
from napari_causaug.widgets.canvas import Canvas
from napari_causaug.widgets.radiology import go_to

_OVERLAY = "causaug_values"
_NOTCH = 120
"""Of a wheel, in Qt's eighths of a degree. A touchpad sends less at a time."""
_ZOOM_PER_NOTCH = 1.15
_DRAG_PIXELS = 250
"""A drag this long moves the level by a whole window, or changes the window e-fold."""
_REDRAW_MS = 40


class Reading(QObject):
    """A filter on the events of napari's canvas."""

    def __init__(self, canvas: Canvas, parent: QObject) -> None:
        super().__init__(parent)
        self.canvas, self.viewer = canvas, canvas.viewer
        self.surface = canvas.surface
        self._turned = 0
        self._grabbed: tuple[QPointF, float, float] | None = None
        """Where a drag began, and the window and the level then."""
        self._write_soon = qthrottled(self._write, _REDRAW_MS, leading=False, parent=self)
        self.surface.installEventFilter(self)
        for event in (
            self.viewer.cursor.events.position,
            self.viewer.dims.events.point,
            self.viewer.layers.selection.events.active,
        ):
            event.connect(self.refresh)

    @property
    def applies(self) -> bool:
        """Whether a slice of our scan is on screen, with one of our layers selected."""
        canvas = self.canvas
        return bool(
            canvas.image and self.viewer.dims.ndisplay == 2 and canvas.owns(self.viewer.layers.selection.active)
        )

    def refresh(self) -> None:
        """Write the figures in the canvas's corner anew."""
        self._write_soon()

    def _write(self) -> None:
        overlays, image, scan = self.viewer.canvas.overlays, self.canvas.image, self.canvas.state.scan
        if not (self.applies and scan):
            if _OVERLAY in overlays:
                overlays[_OVERLAY].visible = False
            return
        if _OVERLAY not in overlays:
            overlays[_OVERLAY] = TextOverlay(position="bottom_left", color="#e09000", font_size=10, box=False)
        low, high = image.contrast_limits
        words = [f"W {high - low:.4g}  L {(high + low) / 2:.4g}"]
        point = np.array(self.viewer.dims.point[-3:])
        if len(self.viewer.cursor.position) >= 3:
            shown = [axis - self.viewer.dims.ndim + 3 for axis in self.viewer.dims.displayed]
            point[shown] = np.array(self.viewer.cursor.position[-3:])[shown]
            index = np.round(image.world_to_data(point)).astype(int)
            if ((index >= 0) & (index < image.data.shape)).all():
                words.append(f"{image.data[*index]:.5g}{' HU' * (scan.modality == 'CT')}")
        overlays[_OVERLAY].update({"text": "    ".join(words), "visible": True})

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QWheelEvent):
            return self.applies and self._turn(event)
        return isinstance(event, QMouseEvent) and self._drag(event)

    def _turn(self, event: QWheelEvent) -> bool:
        """The wheel goes through the slices, and with Ctrl it zooms, as it does on a 2D image."""
        dims, image, turned = self.viewer.dims, self.canvas.image, event.angleDelta().y()
        axis = dims.order[-3] - dims.ndim + 3
        if event.modifiers() == Qt.KeyboardModifier.ControlModifier:
            self.viewer.scene.camera.zoom *= _ZOOM_PER_NOTCH ** (turned / _NOTCH)
            return True
        if event.modifiers() or axis < 0 or image.data.shape[axis] == 1:
            return False
        notches = int((self._turned + turned) / _NOTCH)
        self._turned += turned - notches * _NOTCH
        index = np.round(image.world_to_data(dims.point[-3:]))
        index[axis] = np.clip(index[axis] - notches, 0, image.data.shape[axis] - 1)
        go_to(self.viewer, image.data_to_world(index), [axis])
        return True

    def _drag(self, event: QMouseEvent) -> bool:
        """With the right button: sideways for the window, and up or down for the level."""
        is_right, image = event.button() == Qt.MouseButton.RightButton, self.canvas.image
        if is_right and event.type() == QEvent.Type.MouseButtonPress:
            # The polygon tool takes a point back with this button.
            if self.applies and getattr(self.canvas.labels, "mode", "") != "polygon" and not event.modifiers():
                low, high = image.contrast_limits
                self._grabbed = event.position(), high - low, (high + low) / 2
            return bool(self._grabbed)
        if not self._grabbed:
            return False
        if is_right or not (image and event.buttons() & Qt.MouseButton.RightButton):
            self._grabbed = None
            return is_right
        start, window, level = self._grabbed
        moved = (event.position() - start) / _DRAG_PIXELS
        level, window = level + window * moved.y(), window * float(np.exp(moved.x()))
        image.contrast_limits = level - window / 2, level + window / 2
        return True

    def start_ruler(self) -> None:
        """The next drags draw lines, each with its length. They go when another scan comes on screen."""
        scan = self.canvas.state.scan
        assert scan
        unit = "mm" if scan.geometry.has_size else "pixels"
        if (ruler := self.canvas.layer("ruler")) is None:
            fields: dict[str, Any] = {
                "name": "ruler",
                "ndim": 3,
                "units": self.canvas.image.units,
                "edge_color": "gold",
            }
            fields |= {"opacity": 1, "features": {"length": np.empty(0, str)}}
            fields["text"] = {"string": "{length}", "color": "gold", "anchor": "upper_right", "size": 10}
            # On the scan's own grid, so that a line stays on its slice.
            fields |= {"scale": self.canvas.image.scale, "translate": self.canvas.image.translate, "edge_width": 0.7}
            ruler = self.canvas.show_extra("ruler", None, fields, "shapes")
            steps = scan.geometry.affine[:3, scan.geometry.upright_axes]
            steps = steps * np.sign(np.diag(UPRIGHT_DIRECTIONS @ steps))  # In the patient, also on a sheared grid.

            def measure(event: Any) -> None:
                if str(event.action) in ("added", "changed"):
                    lengths = (np.linalg.norm(steps @ (each[-1] - each[0])) for each in ruler.data)
                    ruler.features = {"length": [f"{length:.1f} {unit}" for length in lengths]}

            ruler.events.data.connect(measure)
        self.viewer.layers.selection.active = ruler
        ruler.mode = "add_line"
