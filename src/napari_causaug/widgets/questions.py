"""Asking the user what only they can decide, as a dialog for each kind of question that work can raise."""

from collections.abc import Callable
from typing import TypeVar

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDialog, QInputDialog, QMessageBox, QWidget

from napari_causaug.errors import NeedsConsent
from napari_causaug.gate import WouldReplace
from napari_causaug.imaging.formats.stored import SeveralScans
from napari_causaug.imaging.identity import OtherPatient

T = TypeVar("T")

QUESTIONS = (SeveralScans, WouldReplace, OtherPatient, NeedsConsent)


def dialog_for(question: Exception, parent: QWidget | None, answered: Callable[..., object]) -> QDialog:
    """The dialog for one of `QUESTIONS`. Unless the user declines, it calls `answered` with the answer as a keyword."""
    match question:
        case SeveralScans():
            picker = QInputDialog(parent)
            picker.setWindowTitle("Several scans")
            picker.setLabelText("Which one do you want?")
            picker.setOption(QInputDialog.InputDialogOption.UseListViewForComboBoxItems)
            picker.setComboBoxItems([f"{number}: {text}" for number, text in enumerate(question.descriptions, 1)])
            longest = max(map(picker.fontMetrics().horizontalAdvance, picker.comboBoxItems()))
            picker.resize(min(round(1.25 * longest) + 60, 1000), 280)  # napari's style then enlarges the font.
            picker.accepted.connect(lambda: answered(**{question.option: int(picker.textValue().partition(":")[0])}))
            return picker
        case WouldReplace():
            text, verb, keyword = f"{question.cause}. Replace it?", "Replace", "overwrite"
        case OtherPatient():
            text, verb, keyword = f"{question.cause}. Use it here all the same?", "Use it", "ignore_identity"
        case _:
            text, verb, keyword = str(question), "Go on", "confirmed"
    box = QMessageBox(QMessageBox.Icon.Warning, "CausAug", text, QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    box.addButton(verb, QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda *_: answered(**{keyword: True}))
    return box


def asking(work: Callable[..., T]) -> T:
    """Call `work`, and again with each answer. In a script, where no window is active, a question is an error."""
    answers: dict[str, object] = {}
    while True:
        try:
            return work(**answers)
        except QUESTIONS as question:
            known = len(answers)
            if window := QApplication.activeWindow():
                dialog_for(question, window, answers.update).exec()
            if len(answers) == known:
                raise
