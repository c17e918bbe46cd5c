"""Two views of the viewer's list of cases: a table, and a contact sheet."""

from functools import lru_cache
from html import escape
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QItemSelection, QItemSelectionModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon
from qtpy.QtWidgets import QAbstractItemView, QApplication, QListView, QSizePolicy, QTableView, QWidget
from typing_extensions import override

from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.study.glances import Glance
from napari_causaug.widgets.case_list import COLUMNS, CaseList, Row
from napari_causaug.widgets.parts import ALARM, fitted, pixmap

_ROLE = Qt.ItemDataRole
_QUALITY = COLUMNS.index("Quality")
_WIDTHS = (105, 80, 58, 125, 80, 66, 60)
_TILE = 116


@lru_cache(maxsize=512)
def _icon(webp: str) -> QIcon:
    icon = QIcon(picture := fitted(pixmap(Glance(key="", webp=webp).picture), _TILE, _TILE))
    icon.addPixmap(picture, QIcon.Mode.Selected)
    return icon


class _Rows(QAbstractTableModel):
    """Qt asks only for the cells in sight, so thousands of cases cost no more than ten."""

    def __init__(self, parent: QWidget, *, pictured: bool) -> None:
        super().__init__(parent)
        self.pictured, self.rows, self.titles = pictured, list[Row](), list[str]()

    @override
    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    @override
    def columnCount(self, parent: Any = None) -> int:
        return len(self.titles)

    @override
    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _ROLE.DisplayRole) -> Any:
        return self.titles[section] if (role, orientation) == (_ROLE.DisplayRole, Qt.Orientation.Horizontal) else None

    @override
    def data(self, index: Any, role: int = _ROLE.DisplayRole) -> Any:
        row, column = self.rows[index.row()], index.column()
        quality = row.glance.quality if row.glance else None
        is_marked = quality is not None and quality < LOW_QUALITY and (self.pictured or column == _QUALITY)
        match role:
            case _ROLE.DisplayRole if self.pictured:
                return f"{row.case.name}\n{row.text(1)} {row.text(_QUALITY)}".rstrip()
            case _ROLE.DisplayRole:
                return row.text(column)
            case _ROLE.DecorationRole if self.pictured:
                return _icon(row.glance.webp if row.glance else "")
            case _ROLE.ToolTipRole:
                return "".join(f"<p>{escape(each)}</p>" for each in (row.case.name, *row.flags))
            case _ROLE.BackgroundRole if is_marked:
                return QColor(ALARM)
            case _ROLE.ForegroundRole if is_marked:
                return QColor("white")
        return None


class _Link:
    """Keeps a view's rows and selection those of the list. A plain click opens a case."""

    def __init__(self, view: "CaseTable | ContactSheet", cases: CaseList, *, pictured: bool) -> None:
        self.view, self.cases, self.rows, self._showing = view, cases, _Rows(view, pictured=pictured), False
        view.setModel(self.rows)
        view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        view.selectionModel().selectionChanged.connect(self._picked)
        view.clicked.connect(self._clicked)
        self.show()

    def _ids(self) -> list[str]:
        spans = self.view.selectionModel().selection()
        return [row.case.id for span in spans for row in self.rows.rows[span.top() : span.bottom() + 1]]  # type: ignore[attr-defined]

    def _picked(self) -> None:
        if not self._showing:
            self.cases.select(self._ids())

    def _clicked(self, index: QModelIndex) -> None:
        if not QApplication.keyboardModifiers():
            self.view.opened.emit(self.rows.rows[index.row()].case.id)

    def show(self) -> None:
        rows, wanted, self._showing = self.rows, set(self.cases.selected), True
        is_new = rows.rows is not self.cases.rows
        if is_new:
            scrolled = self.view.verticalScrollBar().value()
            rows.beginResetModel()
            rows.rows, rows.titles = self.cases.rows, self.cases.titles[: 1 if rows.pictured else None]
            rows.endResetModel()
            self.view.doItemsLayout()
            self.view.verticalScrollBar().setValue(scrolled)
        if set(self._ids()) != wanted:
            places, selection = [n for n, row in enumerate(rows.rows) if row.case.id in wanted], QItemSelection()
            for place in places:
                selection.select(rows.index(place, 0), rows.index(place, len(rows.titles) - 1))
            self.view.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
            if places and not is_new:
                self.view.scrollTo(rows.index(places[0], 0))
        self._showing = False


class CaseTable(QTableView):
    """A click on a title sorts by it, a second the other way, and a third puts the worst first again."""

    opened = Signal(str)

    def __init__(self, cases: CaseList, rows: int) -> None:
        super().__init__()
        self._link, header = _Link(self, cases, pictured=False), self.horizontalHeader()
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(height := self.fontMetrics().height() + 6)
        self.setWordWrap(False)
        self.setFixedHeight(height * (rows + 2) + 8)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setHighlightSections(False)
        header.sortIndicatorChanged.connect(
            lambda column, order: cases.arrange(column=column, descending=order == Qt.SortOrder.DescendingOrder)
        )
        header.sectionCountChanged.connect(self._size_columns)
        self._size_columns()
        cases.changed.connect(self.refresh)

    def _size_columns(self) -> None:
        for column, width in enumerate(_WIDTHS):
            self.setColumnWidth(column, width)

    def refresh(self) -> None:
        """Show the list."""
        self._link.show()


class ContactSheet(QListView):
    """Every listed case with its outlines."""

    opened = Signal(str)

    def __init__(self, cases: CaseList) -> None:
        super().__init__()
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setIconSize(QSize(_TILE, _TILE))
        self.setGridSize(QSize(_TILE + 4, _TILE + 2 * self.fontMetrics().height() + 10))
        self.setMinimumHeight(3 * self.gridSize().height() + 8)
        self._link = _Link(self, cases, pictured=True)
        cases.changed.connect(self.refresh)

    def refresh(self) -> None:
        """Show the list."""
        self._link.show()
