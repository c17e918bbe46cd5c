"""The galleries of the Styles panel."""

from collections.abc import Sequence

from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem, QWidget

from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.panel import NO_PROJECT
from napari_causaug.widgets.parts import button, column, fitted, offer, pixmap, row, text
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.variants import Tile

_TILE = 108


class Gallery(QListWidget):
    """Two rows of pictures with captions; more scroll."""

    def __init__(self) -> None:
        super().__init__()
        self._drawn: list[Tile] = []
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)  # A prompt ends in its modality.
        self.setIconSize(QSize(_TILE, _TILE))
        self.setGridSize(QSize(_TILE + 6, _TILE + self.fontMetrics().height() + 10))
        self.setFixedHeight(2 * self.gridSize().height() + 10)

    def fill(self, tiles: Sequence[Tile], ticked: Sequence[bool] = ()) -> None:
        """Show these, with a switch each if `ticked` is given. The same tiles keep their place and selection."""
        with QSignalBlocker(self):
            if self._drawn != list(tiles):
                self._drawn = list(tiles)
                self.clear()
                for tile in tiles:
                    icon = QIcon(picture := fitted(pixmap(tile.rgb), _TILE, _TILE))
                    icon.addPixmap(picture, QIcon.Mode.Selected)
                    QListWidgetItem(icon, tile.title, self)
            for number, tick in enumerate(ticked):
                if item := self.item(number):
                    item.setCheckState(Qt.CheckState.Checked if tick else Qt.CheckState.Unchecked)


class StyleBrowser(QWidget):
    """A view of the state's page of the style set."""

    def __init__(self, state: ViewerState, activity: Activity) -> None:
        super().__init__()
        self.state, self.page, self.activity = state, state.style_page, activity
        self.gallery, self.summary = Gallery(), text()
        self.gallery.itemChanged.connect(self._ticked)
        self.gallery.itemClicked.connect(self._describe)
        self.buttons = [
            button("Worst first", lambda: activity.run(self.page.turn_to(0))),
            button("<", lambda: activity.run(self.page.turn_to(self.page.number - 1))),
            button(">", lambda: activity.run(self.page.turn_to(self.page.number + 1))),
        ]
        column(row(*self.buttons), self.summary, self.gallery, on=self)
        for signal in (state.changed, self.page.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        for control in self.buttons:
            offer(control, "" if self.state.project else NO_PROJECT)
        self.summary.setText(self.page.summary)
        self.gallery.fill(self.page.tiles, [each.entry.id not in self.page.rejected for each in self.page.tiles])

    def _describe(self, item: QListWidgetItem) -> None:
        entry = self.page.tiles[self.gallery.row(item)].entry
        self.activity.tell(f'{entry.case}, slice {entry.slice + 1}: "{entry.prompt}", seed {entry.seed}')

    def _ticked(self, item: QListWidgetItem) -> None:
        self.page.reject(self.page.tiles[self.gallery.row(item)].entry, item.checkState() != Qt.CheckState.Checked)
