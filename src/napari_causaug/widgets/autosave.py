"""Saving a labels layer soon after each edit, off the event loop."""

import atexit
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask
from napari_causaug.widgets.background import Courier
from napari_causaug.widgets.layers import KEY, as_mask

_DELAY_MS = 500


class Autosave(QObject):
    """Undo tells nobody, so each redraw counts as a possible edit, and the voxels decide."""

    saved = Signal(object)
    """With the mask."""
    failed = Signal(object)

    def __init__(self, parent: QObject, layer: Any, stored: Array, store: Callable[[Mask], object]) -> None:
        """`stored` is the layer's data as it stands on disk, in an array of its own."""
        super().__init__(parent)
        self.layer, self._stored, self._store = layer, stored, store
        self._lock, self._courier = threading.Lock(), Courier(self)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._save_in_background)
        self._events = (layer.events.paint, layer.events.set_data, layer.events.data)
        for event in self._events:
            event.connect(self._touch)
        atexit.register(self.save)

    def _touch(self) -> None:
        if not self._timer.isActive():
            self._timer.start(_DELAY_MS)

    def _save_in_background(self) -> None:
        self._courier.fetch(self.save, lambda mask: mask and self.saved.emit(mask), self.failed.emit)

    def save(self) -> Mask | None:
        """Store the layer now if it has changed. Any thread may call this."""
        with self._lock:
            if all(map(np.array_equal, self.layer.data, self._stored)):
                return None
            mask = as_mask(self.layer.data, self.layer.metadata[KEY])
            self._store(mask)
            self._stored = mask.geometry.upright(mask.labels)
            return mask

    def close(self) -> None:
        """Save for the last time. If that fails, it is tried again when the program ends."""
        self._timer.stop()
        for event in self._events:
            event.disconnect(self._touch)
        self.save()
        atexit.unregister(self.save)
        self.setParent(None)
