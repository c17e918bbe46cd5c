"""Pictures with captions: small in a panel, or large over napari's canvas."""

from collections.abc import Container, Sequence

from qtpy.QtCore import QEvent, QObject, QSignalBlocker, QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem, QWidget
from typing_extensions import override

from napari_causaug.widgets.parts import fitted, pixmap
from napari_causaug.widgets.variants import Tile


class Gallery(QListWidget):
    """Two rows of pictures; more scroll."""

    def __init__(self, side: int = 166, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._drawn: list[Tile] = []
        self._dimmed: list[bool] = []
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)  # A prompt ends in its modality.
        self._set_side(side)
        if parent is None:
            self.setFixedHeight(2 * self.gridSize().height() + 10)

    def _set_side(self, side: int) -> None:
        self.setIconSize(QSize(side, side))
        self.setGridSize(QSize(side + 6, side + self.fontMetrics().height() + 10))

    def fill(self, tiles: Sequence[Tile], dimmed: Container[Tile] = ()) -> None:
        """Show these. The same tiles keep their place and selection."""
        with QSignalBlocker(self):
            if self._drawn != list(tiles):
                self.clear()
                for tile in tiles:
                    QListWidgetItem(tile.title, self)
            elif self._dimmed == [each in dimmed for each in tiles]:
                return
            self._drawn, self._dimmed = list(tiles), [each in dimmed for each in tiles]
            self._draw()

    def _draw(self) -> None:
        side = self.iconSize().width()
        for number, (tile, is_dim) in enumerate(zip(self._drawn, self._dimmed, strict=True)):
            icon = QIcon(picture := fitted(pixmap(tile.rgb // 3 if is_dim else tile.rgb), side, side))
            icon.addPixmap(picture, QIcon.Mode.Selected)
            if item := self.item(number):
                item.setIcon(icon)


class LargeGallery(Gallery):
    """Covers the canvas while it has any picture, with each as large as fits."""

    def __init__(self, surface: QWidget) -> None:
        super().__init__(parent=surface)
        self.surface = surface
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setStyleSheet("background: black; color: white")
        self.setToolTip("Click to go back to the scan.")
        surface.installEventFilter(self)
        self.hide()

    @override
    def _draw(self) -> None:
        self.setGeometry(self.surface.rect())
        width, height, count = self.width() - 24, self.height() - 8, max(len(self._drawn), 1)
        caption = self.fontMetrics().height() + 10
        sides = (min(width // across - 6, height // -(-count // across) - caption) for across in range(1, count + 1))
        self._set_side(max(*sides, 16))
        cell = self.gridSize().width()
        self.setViewportMargins(max(width - cell * min(width // cell, count), 0) // 2, 0, 0, 0)
        super()._draw()
        self.setVisible(bool(self._drawn))
        self.raise_()

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and watched is getattr(self, "surface", None) and self._drawn:
            self._draw()
        return False
