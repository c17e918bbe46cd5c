"""A list of the ready models, the project's, and any file."""

from pathlib import Path

from qtpy.QtWidgets import QComboBox

from napari_causaug.inference.model import SUFFIX, find_model, ready_models
from napari_causaug.widgets.bench import Bench
from napari_causaug.widgets.parts import ask_files


class ModelList(QComboBox):
    def __init__(self, bench: Bench, first: str) -> None:
        super().__init__()
        self.bench = bench
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.addItem(first)
        for name in ready_models():
            self.addItem(f"{name} (ready)", str(find_model(name)))
        self.addItem("A file…")
        self.activated.connect(self._activated)

    @property
    def chosen(self) -> Path | None:
        return Path(self.currentData()) if self.currentData() else None

    def _add(self, path: Path) -> int:
        if self.findData(str(path)) < 0:
            self.insertItem(self.count() - 1, path.stem, str(path))
        return self.findData(str(path))

    def choose(self, path: Path) -> None:
        self.setCurrentIndex(self._add(path.resolve()))

    def showPopup(self) -> None:
        for path in sorted(self.bench.project.models.glob(f"[!.]*{SUFFIX}")) if self.bench.project else ():
            self._add(path.resolve())
        super().showPopup()

    def _activated(self, index: int) -> None:
        if index == self.count() - 1:
            self.setCurrentIndex(0)
            ask_files(self, "Choose a model", lambda paths: self.choose(paths[0]), f"Models (*{SUFFIX})")
