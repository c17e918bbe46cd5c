"""napari's layers as a view of the viewer's state, and the timers that save strokes and watch the project."""

import atexit
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QCoreApplication, QObject, QTimer
from qtpy.QtGui import QGuiApplication
from superqt.utils import qthrottled

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.edit import Edit
from napari_causaug.imaging.geometry import PLANE_AXES
from napari_causaug.widgets import layers
from napari_causaug.widgets.activity import Dispatcher
from napari_causaug.widgets.case_actions import read_ahead
from napari_causaug.widgets.document import Document
from napari_causaug.widgets.layers import KEY
from napari_causaug.widgets.radiology import go_to, plane_on_screen, show_plane, show_upright
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.warm_up import warm_up

_SAVE_MS = 500
_WATCH_MS = 1500
_WARM_UP_MS = 300


def _leave(state: ViewerState, *_: object) -> None:
    state.save_edits()
    atexit.unregister(state.save_edits)


class Canvas(QObject):
    """There is one for each viewer, and it holds that viewer's state."""

    def __init__(self, viewer: Any, window: QObject) -> None:
        super().__init__(window)
        self.viewer, self.state, self.dispatcher = viewer, ViewerState(), Dispatcher(self)
        self._layers: dict[str, Any] = {}
        """By role: image, labels, uncertainty, difference, variant, ruler and surface."""
        self._shown: dict[str, object] = {}
        """For each role, what its layer was last made to show."""
        self._document: Document | None = None
        self._applying = False
        self._save_soon = qthrottled(self._save, _SAVE_MS, leading=False, parent=self)
        watch = QTimer(self)
        watch.timeout.connect(self._watch)
        watch.start(_WATCH_MS)
        self._reading_ahead = partial(read_ahead, self.state)
        self.state.changed.connect(self._sync)
        self.state.variants.changed.connect(self._sync_variant)
        self.state.case_list.changed.connect(self._list_changed)
        viewer.layers.events.removed.connect(self._layer_removed)
        viewer.layers.events.inserted.connect(self._layer_inserted)
        QCoreApplication.instance().aboutToQuit.connect(self.state.save_edits)  # type: ignore[union-attr]
        atexit.register(self.state.save_edits)
        self.destroyed.connect(partial(_leave, self.state))
        QTimer.singleShot(_WARM_UP_MS, partial(warm_up, self.dispatcher))
        self._find_loose_scan()
        self._watch()

    @classmethod
    def of(cls, viewer: Any) -> "Canvas":
        """The viewer's own, made when its first panel opens."""
        viewer = getattr(viewer, "__wrapped__", viewer)
        window = viewer.window._qt_window
        found: Canvas | None = window.findChild(cls)
        return found or cls(viewer, window)

    @property
    def image(self) -> Any:
        """The scan's layer, or None."""
        return self._layers.get("image")

    @property
    def labels(self) -> Any:
        """The mask's layer, or None."""
        return self._layers.get("labels")

    def layer(self, role: str) -> Any:
        """That which has this role, or None."""
        return self._layers.get(role)

    def owns(self, layer: object) -> bool:
        """Whether it is one of the layers that show the state."""
        return any(layer is each for each in self._layers.values())

    @property
    def surface(self) -> Any:
        """The Qt widget on which napari draws."""
        return self.viewer.window._qt_viewer.canvas.native

    def take_keys(self) -> None:
        """Move the keyboard's focus to the canvas, where the tools' keys work."""
        self.surface.setFocus()

    def _watch(self) -> None:
        for make in (self.state.reload, self.state.case_list.read):
            self.dispatcher.poll(make, self.state.trouble.emit)

    def _list_changed(self) -> None:
        # Once what is being shown now is on screen.
        for make in (self.state.case_list.read, self._reading_ahead):
            self.dispatcher.send(self.dispatcher.poll, make, self.state.trouble.emit)

    def _save(self) -> None:
        self.dispatcher.run(self.state.autosave(), self.state.trouble.emit)

    def _sync(self) -> None:
        state, document = self.state, self.state.document
        if document is not self._document:
            self._show(document)
        if not (document and self.labels):
            return
        if self._is_new("labels", (document.revision, state.hidden)):
            if self.labels.data is not document.labels:
                self.labels.data = document.labels
                self.labels._reset_history()  # An undo would paint values that now mean other structures.
            layers.restyle(self.labels, document, state.hidden)
        self.labels.selected_label = state.structure
        if self._is_new("difference", state.difference and id(state.difference)):
            self._remove(["difference"])
            if state.difference:
                self.show_extra("difference", *layers.difference_layer(state.difference, document.scan.geometry))
                self._layers["difference"].editable = False
        if self._is_new("uncertainty", state.shows_uncertainty):
            self._remove(["uncertainty"])
            if state.review and state.shows_uncertainty:
                self.show_extra("uncertainty", *layers.uncertainty_layer(state.review))

    def _is_new(self, role: str, content: object) -> bool:
        is_new, self._shown[role] = self._shown.get(role) != content, content
        return is_new

    def _show(self, document: Document | None) -> None:
        self.state.variants.set(shown=None)
        old, self._document, self._shown = self._document, document, {}
        self.leave_3d()
        # A stroke under way would go on in a layer that is kept, on another patient.
        is_idle = self.labels and not QGuiApplication.mouseButtons()
        is_above = (
            self.image and is_idle and self.viewer.layers.index(self.labels) > self.viewer.layers.index(self.image)
        )
        keeps_labels = document and document.has_mask and is_above and not self._own_layers(document)
        kept = {"image": document, "labels": keeps_labels}
        self._remove([role for role in self._layers if not kept.get(role)])
        if document is None:
            return
        if self.labels:
            layers.refill_labels(self.labels, document)
        same_scan = bool(old and old.scan is document.scan and self.image)
        if not same_scan:
            self._show_image(document)
            show_upright(self.viewer, document.scan.geometry)
        if not document.has_mask:
            return
        labels = self.labels or self._add_labels(document)
        self._shown["labels"] = (document.revision, frozenset())
        labels.selected_label, labels.visible = self.state.structure, True
        self.viewer.layers.selection.active = labels
        # The view goes to the mask, unless the scan showed one already.
        if not (same_scan and old and any(old.summary.sizes.values())):
            go_to(self.viewer, labels.data_to_world(document.centre))

    def _add_labels(self, document: Document) -> Any:
        labels = self._layers["labels"] = self.viewer.add_labels(document.labels, **layers.document_fields(document))
        labels.selected_label = self.state.structure
        labels.events.selected_label.connect(self._picked)
        # Undo tells nobody, so each redraw counts as a possible edit, and the voxels decide.
        for event in (labels.events.paint, labels.events.set_data, labels.events.data):
            event.connect(self._touched)
        labels.events.paint.connect(self._painted)
        return labels

    def _own_layers(self, document: Document) -> list[Any]:
        """Those that show its scan already."""
        return [layer for layer in self.viewer.layers if layer.metadata.get(KEY) is document.scan]

    def _show_image(self, document: Document) -> None:
        voxels, fields, _ = layers.image_layer(document.scan)
        if own := self._own_layers(document):
            self._remove(["image"] if self.image is not own[0] else [])
            self._layers["image"] = own[0]
        elif self.image:
            layers.refill(self.image, voxels, fields)
        else:
            self._layers["image"] = self.viewer.add_image(voxels, **fields)
        for layer in self.viewer.layers:
            if KEY in layer.metadata:
                layer.visible = layer is self.image

    def show_extra(self, role: str, data: object, fields: dict[str, Any], kind: str) -> Any:
        """A layer that goes with the mask on screen, such as its uncertainty."""
        self._remove([role, *["ruler"] * (role == "surface")])
        self._layers[role] = getattr(self.viewer, f"add_{kind}")(data, **fields)
        if self.labels:
            if role == "variant":
                self.viewer.layers.move(self.viewer.layers.index(self.labels), len(self.viewer.layers))
            self.viewer.layers.selection.active = self.labels
        return self._layers[role]

    def leave_3d(self) -> None:
        """Put the scan and its mask back in the place of the surfaces."""
        if "surface" in self._layers:
            self._remove(["surface"])
            self.viewer.dims.ndisplay = 2
            for layer in filter(None, (self.image, self.labels)):
                layer.visible = True
                self.viewer.layers.selection.active = layer

    def _sync_variant(self) -> None:
        """A restyled slice or volume lies over its scan, under the outlines of the mask."""
        variants, scan = self.state.variants, self.state.scan
        variant = variants.shown
        if self._is_new("variant", variant):
            self._remove(["variant"])
            if self.labels:
                self.labels.contour = int(bool(variant))
            if variant and scan:
                self.show_extra("variant", *layers.variant_layer(variant, scan.geometry))
                if plane_on_screen(self.viewer) != variant.plane:
                    show_plane(self.viewer, variant.plane)
                if variant.voxels.shape[variant.axis] == 1:
                    go_to(self.viewer, self._layers["variant"].translate, [variant.axis])
        if variant and (layer := self._layers.get("variant")):
            across = PLANE_AXES[plane_on_screen(self.viewer)][2]
            width = round(variants.wipe * variant.voxels.shape[across])
            layer.data, layer.visible = variant.voxels[(slice(None),) * across + (slice(max(width, 1)),)], width > 0

    def show_worst_slice(self) -> None:
        """Go to where the model was least sure."""
        if review := self.state.review:
            self.state.set(shows_uncertainty=True)
            layer, axis = self._layers["uncertainty"], review.prediction.grid.upright_axis
            show_plane(self.viewer, review.prediction.grid.plane)
            go_to(self.viewer, layer.data_to_world(np.eye(3)[axis] * review.worst_slice), [axis])

    def _remove(self, roles: Sequence[str]) -> None:
        for role in reversed(roles):
            if (layer := self._layers.pop(role, None)) is not None:
                self.viewer.layers.remove(layer)

    def _picked(self) -> None:
        if self.labels and self.labels.selected_label != self.state.structure:
            self.state.set(structure=self.labels.selected_label)

    def _painted(self) -> None:
        if self._document and not self._applying:
            self._document.plane = plane_on_screen(self.viewer)
            self._document.clicked -= {self.state.structure}

    def paint(self, edit: Edit, *, by_prompt: bool = False) -> None:
        """Apply `edit` to the mask on screen, as one step of napari's history."""
        layer, document = self.labels, self._document
        assert document
        document.clicked |= {edit.value} if by_prompt else set()
        preserves, self._applying = layer.preserve_labels, by_prompt
        try:
            layer.preserve_labels = False
            with layer.block_history():
                for value, region in ((edit.value, edit.gained), (0, edit.lost)):
                    # `data_setitem` takes lists of indices, which cost 24 bytes of history a voxel.
                    layer._paint_region_with_mask(edit.box, region, value, [0, 1, 2])
        finally:
            layer.preserve_labels, self._applying = preserves, False

    def _touched(self, event: Any) -> None:
        if self._document and event.source is self.labels:
            if event.type == "data":
                self._document.labels = self.labels.data
            self._save_soon()

    def _find_loose_scan(self) -> None:
        self.state.set(loose_scan=next(reversed(layers.scans_among(self.viewer.layers)), None))

    def _layer_inserted(self, event: Any) -> None:
        self.dispatcher.send(self._find_loose_scan)

    def _layer_removed(self, event: Any) -> None:
        self.dispatcher.send(self._find_loose_scan)
        role = next((role for role, layer in self._layers.items() if layer is event.value), None)
        if role is None:
            return
        # The user did that, or the window closes. The state may remove other layers only once napari is done.
        del self._layers[role]
        document = self._document
        try:
            if role == "labels":
                self.state.save_edits()
        except CausaugError as error:
            self.state.trouble.emit(error)
        self.dispatcher.send(self._follow_removal, role, document)

    def _follow_removal(self, role: str, document: Document | None) -> None:
        if self.state.document is not document or role in self._layers:
            return
        if not (self.image or self.labels):
            self.state.show(None)
        elif role == "labels":
            self.state.close_mask()
        elif role == "uncertainty":
            self.state.set(shows_uncertainty=False)
        elif role == "variant":
            self.state.variants.set(shown=None)
        elif role == "difference":
            self.state.set(difference=None)
        else:
            self.state.changed.emit()
