"""Browsing a project's style set, worst score first, and rejecting images."""

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from napari_causaug.data.style_set import Styled
from napari_causaug.errors import Progress
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.overlay import overlay
from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.panel import NO_PROJECT
from napari_causaug.widgets.parts import button, offer, pixmap, row, text
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.task import Task

_PAGE = 24
_TILE = 108


class Gallery(QListWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)  # A prompt ends in its modality.
        self.setIconSize(QSize(_TILE, _TILE))
        self.setGridSize(QSize(_TILE + 6, _TILE + self.fontMetrics().height() + 10))
        self.setFixedHeight(2 * self.gridSize().height() + 10)

    def add(self, rgb: Array, title: str) -> QListWidgetItem:
        tile = pixmap(rgb).scaled(
            self.iconSize(), Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        )
        icon = QIcon(tile)
        icon.addPixmap(tile, QIcon.Mode.Selected)
        return QListWidgetItem(icon, title, self)


class StyleBrowser(QWidget):
    def __init__(self, state: ViewerState, activity: Activity) -> None:
        super().__init__()
        self.state, self.activity, self._page = state, activity, 0
        self.entries: list[Styled] = []
        self.gallery, self.summary = Gallery(), text("Press Worst first when the style set is made.")
        self.gallery.itemChanged.connect(self._ticked)
        self.gallery.itemClicked.connect(self._describe)
        self.buttons = [
            button("Worst first", lambda: self.show_page(0)),
            button("<", lambda: self.show_page(self._page - 1)),
            button(">", lambda: self.show_page(self._page + 1)),
        ]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (row(*self.buttons), self.summary, self.gallery):
            layout.addWidget(widget)

    def refresh(self) -> None:
        for control in self.buttons:
            offer(control, "" if self.state.project else NO_PROJECT)

    def show_page(self, page: int) -> None:
        assert self.state.project
        styles = self._styles = self.state.project.styles

        def work(progress: Progress) -> tuple[int, int, list[tuple[Styled, Array, bool]]]:
            if not styles.exists:
                return 0, 0, []
            structures, rejected = styles.card.structures, styles.rejected()
            entries = sorted(
                (each for each in styles.entries() if not each.dropped), key=lambda each: (each.score, each.id)
            )
            at = max(0, min(page, (len(entries) - 1) // _PAGE))
            return (
                at,
                len(entries),
                [
                    (each, overlay(styles.image(each), styles.classes(each), structures, fill=0), each.id in rejected)
                    for each in entries[at * _PAGE :][:_PAGE]
                ],
            )

        def show(found: tuple[int, int, list[tuple[Styled, Array, bool]]]) -> None:
            self._page, total, tiles = found
            self.entries = [entry for entry, *_ in tiles]
            self.gallery.blockSignals(True)
            self.gallery.clear()
            for entry, picture, rejected in tiles:
                self.gallery.add(picture, f"score {entry.score:.2f}").setCheckState(
                    Qt.CheckState.Unchecked if rejected else Qt.CheckState.Checked
                )
            self.gallery.blockSignals(False)
            first = self._page * _PAGE
            self.summary.setText(
                f"{first + 1} to {first + len(tiles)} of {total}. Untick an image to keep it out of training."
                if total
                else "This project has no style set yet; make one above."
            )

        self.activity.run(Task(work, show))

    def _describe(self, item: QListWidgetItem) -> None:
        entry = self.entries[self.gallery.row(item)]
        self.activity.tell(f'{entry.case}, slice {entry.slice + 1}: "{entry.prompt}", seed {entry.seed}')

    def _ticked(self, item: QListWidgetItem) -> None:
        self._styles.reject(self.entries[self.gallery.row(item)], item.checkState() != Qt.CheckState.Checked)
