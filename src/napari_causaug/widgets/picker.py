"""Letting the user pick one of the scans that a path holds."""

from collections.abc import Callable
from typing import TypeVar

from qtpy.QtWidgets import QApplication, QInputDialog, QWidget

from napari_causaug.imaging.formats.stored import SeveralScans

T = TypeVar("T")


def scan_picker(several: SeveralScans, parent: QWidget | None) -> QInputDialog:
    dialog = QInputDialog(parent)
    dialog.setWindowTitle("Several scans")
    dialog.setLabelText("Which one do you want?")
    dialog.setOption(QInputDialog.InputDialogOption.UseListViewForComboBoxItems)
    dialog.setComboBoxItems([f"{number}: {text}" for number, text in enumerate(several.descriptions, 1)])
    return dialog


def picked(dialog: QInputDialog) -> int:
    return int(dialog.textValue().partition(":")[0])


def picking(read: Callable[..., T]) -> T:
    """Call `read`, and again with the user's choice if it finds several scans."""
    try:
        return read()
    except SeveralScans as several:
        window = QApplication.activeWindow()
        if window is None or not (dialog := scan_picker(several, window)).exec():
            raise
        return read(**{several.option: picked(dialog)})
