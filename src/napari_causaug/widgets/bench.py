"""What the five panels of one viewer share: the project, and the scan and mask on screen."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from napari_causaug.errors import CausaugError
from napari_causaug.files import file_name, state_folder
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import write_mask
from napari_causaug.jobs.home import Recent
from napari_causaug.project.case import Case
from napari_causaug.project.manifest import FILE_NAME
from napari_causaug.project.project import Project
from napari_causaug.widgets.autosave import Autosave
from napari_causaug.widgets.background import Courier
from napari_causaug.widgets.layers import KEY, as_mask, naming, refill, scans_among
from napari_causaug.widgets.opened import Opened
from napari_causaug.widgets.radiology import show_upright

_WATCH_MS = 1500
_WARM_UP_MS = 300


def _load_libraries() -> None:
    """While the user looks for a scan to drop."""
    for name in ("napari_causaug.imaging.formats.dicom_masks", "napari_causaug.imaging.formats.nifti", "onnxruntime"):
        import_module(name)


class Bench(QObject):
    changed = Signal()
    """The project, its cases, the scan or the mask is not what it was."""
    leaving = Signal()
    """Another scan comes on screen, and what was said of the last no longer holds."""
    trouble = Signal(object)
    """An edit could not be saved, or the project could not be read."""

    def __init__(self, viewer: Any, window: QObject) -> None:
        super().__init__(window)
        self.viewer, self.courier = viewer, Courier(self)
        self.project: Project | None = None
        self.cases: Sequence[Case] = ()
        self.opened: Opened | None = None
        self.sizes: tuple[dict[str, float], str] = ({}, "")
        self.recovery_file: Path | None = None
        """Where edits go that belong to no case."""
        self._layers: dict[str, Any] = {}
        self._autosave: Autosave | None = None
        self._seen: object = None
        viewer.layers.events.removed.connect(self._layer_removed)
        viewer.layers.events.inserted.connect(self._layer_inserted)
        QCoreApplication.instance().aboutToQuit.connect(self.save_edits)  # type: ignore[union-attr]
        watch = QTimer(self)
        watch.timeout.connect(self.reload)
        watch.start(_WATCH_MS)
        QTimer.singleShot(_WARM_UP_MS, threading.Thread(target=_load_libraries, daemon=True).start)
        if (last := Recent.load().project) and Project.is_at(last):
            self.set_project(Project(last))

    @classmethod
    def of(cls, viewer: Any) -> "Bench":
        viewer = getattr(viewer, "__wrapped__", viewer)
        window = viewer.window._qt_window
        found: Bench | None = window.findChild(cls)
        return found or cls(viewer, window)

    @property
    def scan(self) -> Scan | None:
        """The one that a panel opened, or else the topmost that the reader did."""
        return self.opened.scan if self.opened else next(reversed(scans_among(self.viewer.layers)), None)

    @property
    def case(self) -> Case | None:
        name = self.opened and self.opened.case
        return next((case for case in self.cases if case.name == name), None)

    @property
    def structures(self) -> tuple[Structure, ...]:
        return tuple(self.labels.metadata[KEY].structures) if self.labels else ()

    @property
    def image(self) -> Any:
        return self._layers.get("image")

    @property
    def labels(self) -> Any:
        return self._layers.get("labels")

    def mask_getter(self) -> Callable[[], Mask]:
        """Take it on the event loop, and call it off it."""
        labels, drawn = self.labels.data, self.labels.metadata[KEY]
        return lambda: as_mask(labels, drawn)

    def set_project(self, project: Project) -> None:
        if self.opened and self.opened.case and (self.project and self.project.folder) != project.folder:
            self.clear()
        self.project, self.cases, self._seen = project, (), None
        Recent.load().model_copy(update={"project": project.folder}).save()
        self.reload()
        self.changed.emit()

    def reload(self) -> None:
        """Read the project again if it has changed, also by another program's hand."""
        project, seen = self.project, None
        if project is None:
            return
        with suppress(OSError):
            seen = (project.folder / FILE_NAME).stat()[:7], (project.folder / FILE_NAME).stat().st_mtime_ns

        def take(found: tuple[Sequence[Case], Sequence[Structure]]) -> None:
            if self.project is project and self._seen == seen:
                self.cases = found[0]
                if self.opened and self.opened.is_stored and self.labels and tuple(found[1]) != self.structures:
                    self.set_structures(found[1])
                self.changed.emit()

        if seen != self._seen:
            self._seen = seen
            self.courier.fetch(lambda: (project.cases, project.drawable), take, self.trouble.emit)

    def set_structures(self, structures: Sequence[Structure]) -> None:
        if (largest := max((each.value for each in structures), default=0)) > np.iinfo(self.labels.data.dtype).max:
            self.labels.data = self.labels.data.astype(np.min_scalar_type(largest))
        for name, value in naming(self.labels.metadata[KEY].geometry, structures).items():
            setattr(self.labels, name, value)
        self.changed.emit()

    def save_edits(self) -> None:
        """Call it off the event loop before leaving a mask: if it raises, stay."""
        if self._autosave:
            self._autosave.save()

    def show_scan(self, opened: Opened) -> None:
        """Put a scan on screen in place of the last, as yet without a mask."""
        self._remove([role for role in self._layers if role != "image"])
        if not (self.opened and self.opened.scan is opened.scan and self.image):
            self.leaving.emit()
            self._show_image(opened)
            show_upright(self.viewer, opened.scan.geometry)
        self.opened, self.sizes, self.recovery_file = opened, opened.sizes, None
        self.changed.emit()

    def show(self, opened: Opened) -> None:
        """Put a scan and its mask on screen. The view goes to the mask, unless the scan showed one already."""
        stays = bool(self.opened and self.opened.scan is opened.scan and any(self.sizes[0].values()))
        self.show_scan(opened)
        self.opened = opened = opened.current()
        labels = self._layers["labels"] = self.viewer.add_labels(opened.labels[0], **opened.labels[1])
        labels.selected_label = opened.mask.structures[0].value if opened.mask.structures else 1
        self._autosave = Autosave(
            self, labels, opened.scan.geometry.upright(opened.mask.labels), self._store_for(opened)
        )
        self._autosave.saved.connect(self._saved)
        self._autosave.failed.connect(self.trouble)
        if not stays:
            self.viewer.dims.point = opened.centre
        self.reload()
        self.changed.emit()

    def _show_image(self, opened: Opened) -> None:
        voxels, fields, _ = opened.image
        if own := [layer for layer in self.viewer.layers if layer.metadata.get(KEY) is opened.scan]:
            self._remove(["image"])
            self._layers["image"] = own[0]
        elif self.image:
            refill(self.image, voxels, fields)
        else:
            self._layers["image"] = self.viewer.add_image(voxels, **fields)
        for layer in self.viewer.layers:
            if KEY in layer.metadata:
                layer.visible = layer is self.image

    def _store_for(self, opened: Opened) -> Callable[[Mask], object]:
        project, case, scan = opened.project, opened.case, opened.scan
        if project and case and opened.is_stored:
            # By value, since a structure may have been renamed meanwhile.
            return lambda mask: project.save_mask(
                case, replace(mask, structures=tuple(Structure.named(each.value) for each in mask.structures))
            )
        name = f"{file_name(stem(scan.path) if scan.path else 'scan')} {time.strftime('%Y-%m-%d %H%M%S')}"
        path = (
            state_folder("unsaved-masks")
            / f"{name}{'.nii.gz' if scan.geometry.has_position or not scan.geometry.is_flat else '.png'}"
        )

        def store(mask: Mask) -> None:
            write_mask(mask, path)
            if self.opened is opened:
                self.recovery_file = path

        return store

    def forget_recovery(self) -> None:
        if self.recovery_file:
            self.recovery_file.unlink(missing_ok=True)
            self.recovery_file = None
            self.changed.emit()

    def _saved(self, mask: Mask) -> None:
        opened = self.opened

        def take(sizes: tuple[dict[str, float], str]) -> None:
            if self.opened is opened:
                self.sizes = sizes
                self.changed.emit()

        self.reload()
        self.courier.fetch(mask.sizes, take, self.trouble.emit)

    def extra(self, role: str) -> Any:
        return self._layers.get(role)

    def show_extra(self, role: str, kind: str, data: Array, **fields: Any) -> None:
        """A layer that goes with the mask on screen, such as its uncertainty."""
        self._remove([role])
        self._layers[role] = getattr(self.viewer, f"add_{kind}")(data, **fields)
        if self.labels:
            if role == "variant":
                self.viewer.layers.move(self.viewer.layers.index(self.labels), len(self.viewer.layers))
            self.viewer.layers.selection.active = self.labels

    def clear(self) -> None:
        self._remove(list(self._layers))
        self.opened = None

    def _remove(self, roles: Sequence[str]) -> None:
        for role in reversed(roles):
            if (layer := self._layers.pop(role, None)) is not None:
                if role == "labels":
                    self._close_autosave()
                self.viewer.layers.remove(layer)

    def _close_autosave(self) -> None:
        autosave, self._autosave = self._autosave, None
        try:
            if autosave:
                autosave.close()
        except CausaugError as error:
            self.trouble.emit(error)

    def _layer_inserted(self, event: Any) -> None:
        self.courier.send(self.changed.emit)

    def _layer_removed(self, event: Any) -> None:
        role = next((role for role, layer in self._layers.items() if layer is event.value), None)
        if role:
            del self._layers[role]
            if role == "labels":
                self._close_autosave()
            if not (self.image or self.labels):
                self.opened = None
        self.courier.send(self.changed.emit)
