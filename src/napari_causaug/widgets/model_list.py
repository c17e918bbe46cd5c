"""A list of the ready models, the project's, and any file."""

from pathlib import Path

from qtpy.QtWidgets import QComboBox
from typing_extensions import override

from napari_causaug.inference.model import SUFFIX, find_model, ready_models
from napari_causaug.widgets.parts import ask_files
from napari_causaug.widgets.state import ViewerState


class ModelList(QComboBox):
    """A view of one field of the state, `model` or `parent_model`. `first` is what None is called."""

    def __init__(self, state: ViewerState, field: str, first: str) -> None:
        super().__init__()
        self.state, self.field = state, field
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.addItem(first)
        for name in ready_models():
            self.addItem(f"{name} (ready)", str(find_model(name)))
        self.addItem("A file…")
        self.activated.connect(self._activated)
        self.currentIndexChanged.connect(self._chosen)
        state.changed.connect(self.refresh)
        self.refresh()

    def _add(self, path: Path) -> int:
        if self.findData(str(path)) < 0:
            self.insertItem(self.count() - 1, path.stem, str(path))
        return self.findData(str(path))

    def refresh(self) -> None:
        """Select the state's model, and list it first if it is new."""
        path = getattr(self.state, self.field)
        self.setCurrentIndex(self._add(path) if path else 0)

    def _chosen(self, index: int) -> None:
        path = Path(self.currentData()) if self.currentData() else None
        if index != self.count() - 1 and path != getattr(self.state, self.field):
            self.state.set(**{self.field: path})

    @override
    def showPopup(self) -> None:
        for path in sorted(self.state.project.models.glob(f"[!.]*{SUFFIX}")) if self.state.project else ():
            self._add(path.resolve())
        super().showPopup()

    def _activated(self, index: int) -> None:
        if index == self.count() - 1:
            self.refresh()
            ask_files(
                self,
                "Choose a model",
                lambda paths: self.state.set(**{self.field: paths[0].resolve()}),
                f"Models (*{SUFFIX})",
            )
