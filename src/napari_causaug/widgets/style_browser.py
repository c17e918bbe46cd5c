"""The part of the Styles panel in which generated images are looked over."""

from functools import partial

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QAbstractItemView, QListWidgetItem, QWidget

from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.gallery import Gallery
from napari_causaug.widgets.panel import NO_PROJECT
from napari_causaug.widgets.parts import button, column, offer, row, text
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.style_page import StyledTile
from napari_causaug.widgets.variants import Tile


class StyleBrowser(QWidget):
    """A view of the state's page of the style set."""

    def __init__(self, state: ViewerState, activity: Activity) -> None:
        super().__init__()
        self.state, self.page, self.activity = state, state.style_page, activity
        self.gallery, self.summary = Gallery(108), text()
        self.gallery.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.gallery.itemClicked.connect(self._describe)
        self.gallery.itemSelectionChanged.connect(self._refresh)
        self.gallery.itemDoubleClicked.connect(lambda _: self._enlarge())
        self.buttons = [
            button("Worst first", lambda: activity.run(self.page.turn_to(0))),
            button("<", lambda: activity.run(self.page.turn_to(self.page.number - 1))),
            button(">", lambda: activity.run(self.page.turn_to(self.page.number + 1))),
        ]
        self.reject_button = button("Reject", partial(self._reject, rejected=True))
        self.restore_button = button("Restore", partial(self._reject, rejected=False))
        self.enlarge_button = button("Show large", self._enlarge)
        self._on_selection = (self.reject_button, self.restore_button, self.enlarge_button)
        column(row(*self.buttons), self.summary, self.gallery, row(*self._on_selection), on=self)
        for signal in (state.changed, self.page.changed, state.drafts["train"].changed):
            signal.connect(self._refresh)
        self._refresh()

    @property
    def _selected(self) -> list[StyledTile]:
        return [self.page.tiles[index.row()] for index in self.gallery.selectedIndexes()]

    def _refresh(self) -> None:
        for control in self.buttons:
            offer(control, "" if self.state.project else NO_PROJECT)
        self.summary.setText(self.page.summary)
        causes = {each: self.page.exclusion(each) for each in self.page.tiles}
        self.gallery.fill(self.page.tiles, [each for each, cause in causes.items() if cause])
        with QSignalBlocker(self.gallery):
            for number, (tile, cause) in enumerate(causes.items()):
                if item := self.gallery.item(number):
                    item.setText(cause or tile.title)
        for control in self._on_selection:
            offer(control, "" if self._selected else "Select images first; several with Ctrl or Shift.")

    def _describe(self, item: QListWidgetItem) -> None:
        entry = self.page.tiles[self.gallery.row(item)].entry
        self.activity.tell(f'{entry.case}, slice {entry.slice + 1}: "{entry.prompt}", seed {entry.seed}')

    def _reject(self, *, rejected: bool) -> None:
        self.page.reject([each.entry for each in self._selected], rejected)

    def _enlarge(self) -> None:
        self.state.variants.set(
            grid=[Tile(self.page.exclusion(each) or each.title, each.rgb) for each in self._selected]
        )
