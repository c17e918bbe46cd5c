"""Small pieces that the panels are built of."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QImage, QPalette, QPixmap
from qtpy.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QFileDialog,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QPushButton,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_causaug.imaging.geometry import Array

GREY = "#808690"
"""Legible in both of napari's themes."""
ALARM = "#c62828"
"""A ground for white text, in both themes."""


def text(words: str = "") -> QLabel:
    """It never takes a user's text for markup, and never widens its panel."""
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label


def heading(words: str) -> QLabel:
    """Bold text over a group of controls."""
    label = text(words)
    label.setStyleSheet("font-weight: bold; margin-top: 4px")
    return label


def banner() -> QLabel:
    """A warning that cannot be overlooked."""
    label = text()
    label.setStyleSheet(f"background: {ALARM}; color: white; font-weight: bold; border-radius: 4px; padding: 6px")
    return label


def show_text(label: QLabel, words: str) -> None:
    """Set a label's text, and hide it while it has none."""
    label.setText(words)
    label.setVisible(bool(words))


def drop_zone(words: str) -> QLabel:
    """A dashed frame that invites a drop. The panel around it takes the files."""
    label = text(words)
    label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    label.setStyleSheet("border: 2px dashed gray; border-radius: 6px; padding: 18px")
    return label


def button(title: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    """`action` is called without Qt's `checked` argument."""
    made = QPushButton(title)
    made.setToolTip(tip)
    made.clicked.connect(lambda *_: action())
    return made


def offer(widget: QWidget, obstacle: str, tip: str = "") -> None:
    """Enable a control, or else let it say what to do first."""
    widget.setEnabled(not obstacle)
    widget.setToolTip(obstacle or tip)


def _stack(layout: QBoxLayout, widgets: Sequence[QWidget], holder: QWidget) -> QWidget:
    holder.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def row(*widgets: QWidget) -> QWidget:
    """Side by side, with no margin."""
    return _stack(QHBoxLayout(), widgets, QWidget())


def column(*widgets: QWidget, on: QWidget | None = None) -> QWidget:
    """One under the other, with no margin, `on` a given widget or a new one."""
    return _stack(QVBoxLayout(), widgets, on or QWidget())


def fold(title: str, *widgets: QWidget) -> QCollapsible:
    """A section that starts closed."""
    folded = QCollapsible(title)
    folded.setDuration(0)
    # superqt paints its arrows once, in the palette's black, which the dark theme swallows.
    palette = folded.toggleButton().palette()
    palette.setColor(QPalette.ColorRole.WindowText, QColor(GREY))
    folded.toggleButton().setPalette(palette)
    folded.setCollapsedIcon("▶")
    folded.setExpandedIcon("▼")
    folded.addWidget(column(*widgets))
    for layout in (folded.layout(), folded.content().layout()):
        assert layout
        layout.setContentsMargins(0, 2, 0, 2)
    return folded


class Table(QTableWidget):
    """Rows of plain text, one of which is selected."""

    def __init__(self, *titles: str, rows: int = 4, wide: int = 0) -> None:
        super().__init__(0, len(titles))
        self.setHorizontalHeaderLabels(titles)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setSectionResizeMode(wide, QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setResizeContentsPrecision(30)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setWordWrap(False)
        self.setFixedHeight(
            self.verticalHeader().defaultSectionSize() * rows + self.horizontalHeader().sizeHint().height() + 6
        )
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def fill(self, rows: Sequence[Sequence[str]], selected: int | None = None) -> None:
        """Show these rows without a signal. Cells that stay the same are left alone."""
        self.blockSignals(True)
        self.setRowCount(len(rows))
        for down, cells in enumerate(rows):
            for across, cell in enumerate(cells):
                if (item := self.item(down, across)) is None or item.text() != cell:
                    self.setItem(down, across, QTableWidgetItem(cell))
        if selected is None:
            self.clearSelection()
        elif [selected] != [index.row() for index in self.selectionModel().selectedRows()]:
            self.selectRow(selected)
        self.blockSignals(False)

    def cell(self, down: int, across: int) -> QTableWidgetItem:
        """The item there, which must have been filled."""
        item = self.item(down, across)
        assert item
        return item


def pixmap(rgb: Array) -> QPixmap:
    """From uint8 of shape (height, width, 3)."""
    pixels = np.ascontiguousarray(rgb)
    return QPixmap.fromImage(
        QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], QImage.Format.Format_RGB888)
    )


def fitted(picture: QPixmap, width: int, height: int) -> QPixmap:
    """As large as fits, undistorted. An empty picture stays empty."""
    modes = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    return picture if picture.isNull() else picture.scaled(width, height, *modes)


def ask_folder(parent: QWidget, title: str, then: Callable[[Path], object]) -> None:
    """Call `then` with the user's choice, unless they cancel."""
    if name := QFileDialog.getExistingDirectory(parent, title):
        then(Path(name))


def ask_files(parent: QWidget, title: str, then: Callable[[list[Path]], object], kinds: str = "") -> None:
    """Call `then` with the user's choice, unless they cancel. `kinds` is a Qt name filter."""
    if names := QFileDialog.getOpenFileNames(parent, title, filter=kinds)[0]:
        then([Path(name) for name in names])
