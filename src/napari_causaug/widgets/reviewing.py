"""The part of the Cases panel that lists the cases and judges them."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QComboBox, QInputDialog, QLineEdit, QMenu, QPushButton, QWidget

from napari_causaug.data.case import Split
from napari_causaug.imaging.terms import Modality
from napari_causaug.widgets import case_actions, job_actions
from napari_causaug.widgets import cohort_actions as actions
from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.canvas import Canvas
from napari_causaug.widgets.case_table import CaseTable
from napari_causaug.widgets.layers import bind_keys
from napari_causaug.widgets.parts import button, column, offer, row
from napari_causaug.widgets.task import Task

_REASONS = ("outline is wrong", "wrong structure", "structure is missed", "poor scan")


class ReviewTools(QWidget):
    """Its keys work in the table, and on the canvas while one of our layers is selected."""

    def __init__(self, canvas: Canvas, activity: Activity) -> None:
        super().__init__()
        self.canvas, self.state, self.activity = canvas, canvas.state, activity
        self.filter, self.table = QLineEdit(), CaseTable(self.state.case_list, rows=5)
        self.filter.setPlaceholderText("Filter: low, MRI…")
        self.filter.textChanged.connect(lambda words: self.state.case_list.arrange(words=words))
        self.table.opened.connect(lambda case_id: self._run(case_actions.open_case, case_id))
        self.previous, self.next = (button(sign, partial(self.step, way)) for sign, way in (("<", -1), (">", 1)))
        self.modality, self.split = QComboBox(), QComboBox()
        self.modality.addItems(get_args(Modality))
        self.split.addItems(get_args(Split))
        self.modality.textActivated.connect(partial(self._run, actions.set_modality))
        self.split.textActivated.connect(partial(self._run, actions.set_split))
        self.segment_button = button("Segment all", partial(self._run, actions.segment_all))
        self.approve_button, self.reject_button = button("Approve", self.approve), button("Reject…", self.reject)
        self.more, self.menu = QPushButton("More"), QMenu(self)
        self.more.setMenu(self.menu)
        entries: dict[str, Callable[[], object]] = {
            "Suggest what to correct": partial(self._run, actions.suggest),
            "Improve the model": partial(self._run, actions.improve),
            "Tune the click model": partial(self._run, job_actions.tune_clicks),
            "Un-approve": partial(self._run, actions.set_approved, approved=False),
            "Rename…": self.rename,
            "Remove": partial(self._run, actions.remove),
            "Undo": partial(self._run, actions.undo),
        }
        self.entries = {name: self.menu.addAction(name) for name in entries}
        for name, action in entries.items():
            self.entries[name].triggered.connect(lambda *_, action=action: action())
        self.dialog: QInputDialog | None = None
        """The last question."""
        self.keys: dict[str, Callable[[], object]] = {
            "A": partial(self.approve, go_on=True),
            "R": partial(self.reject, go_on=True),
            "N": partial(self.step, 1),
            "Shift+N": partial(self.step, -1),
        }
        for key, action in self.keys.items():
            shortcut = QShortcut(QKeySequence(key), self.table, action, context=Qt.ShortcutContext.WidgetShortcut)
            shortcut.setAutoRepeat(False)
        column(
            row(self.filter, self.segment_button, self.more),
            self.table,
            row(self.previous, self.next, self.modality, self.split, self.approve_button, self.reject_button),
            on=self,
        )
        self.state.changed.connect(self.refresh)
        self.state.case_list.changed.connect(self.refresh)
        self.refresh()

    def _run(self, action: Callable[..., Task], *arguments: Any, **named: Any) -> None:
        self.activity.run(action(self.state, *arguments, **named))

    def _is_on_screen(self) -> bool:
        """Whether the case on screen is all that is selected."""
        return [case.id for case in self.state.case_list.targets] == [self.state.case and self.state.case.id]

    def _cannot_approve(self) -> str:
        case, document = self.state.case, self.state.masked
        if not (case and self._is_on_screen()):
            return "" if any(each.mask for each in self.state.case_list.targets) else "Click a case first."
        if not document:
            return "Click the case, to see its mask."
        authors = [document.author(each.value) for each in document.structures]
        is_done = case.state == "approved" and not case.rejected and all(each.approved for each in authors if each)
        return (
            ("It is approved." if is_done else "")
            if document.is_stored
            else "Approve this prediction in the Segment panel."
        )

    def refresh(self) -> None:
        """Offer what can be done to the selected cases."""
        state, targets = self.state, self.state.case_list.targets
        self.setVisible(bool(state.cases))
        closed, masked = "" if targets else "Click a case first.", any(case.mask for case in targets)
        self.previous.setToolTip("The previous case (Shift+N)")
        self.next.setToolTip("The next case (N)")
        self.segment_button.setToolTip("Every case without a mask, as a job, by the model chosen in the Segment panel.")
        offer(self.modality, closed, "What kind of scans the selected cases are")
        offer(self.split, closed, "Train learns from it, validate checks on it, and test is never trained on.")
        offer(self.approve_button, self._cannot_approve(), "The mask is right, and may be learned from (A).")
        offer(self.reject_button, closed or ("" if masked else "It has no mask."), "The mask is wrong (R).")
        last = state.undoable[-1] if state.undoable and state.undoable[-1][0] is state.project else None
        self.entries["Undo"].setText(f"Undo: {last[1]}".replace("&", "&&") if last else "Undo")
        enabled = {
            "Improve the model": any(case.trains for case in state.cases),
            "Tune the click model": any(case.trains and case.state == "approved" for case in state.cases),
            "Un-approve": any(case.state == "approved" for case in targets),
            "Rename…": len(targets) == 1,
            "Remove": targets,
            "Undo": last,
        }
        for name, may in enabled.items():
            self.entries[name].setEnabled(bool(may))
        if targets:
            self.modality.setCurrentText(targets[0].modality or "other")
            self.split.setCurrentText(targets[0].split)
        for layer in filter(None, (self.canvas.image, self.canvas.labels)):
            bind_keys(layer, self.keys)

    def step(self, way: int) -> None:
        """Show the next case of the table, or with -1 the previous one."""
        if self.state.case_list.rows:
            self._run(case_actions.step, way)

    def _judge(self, verdict: Task, *, go_on: bool) -> None:
        self.activity.run(actions.then_next(self.state, verdict) if go_on and self._is_on_screen() else verdict)

    def approve(self, *, go_on: bool = False) -> None:
        """Approve the selected masks. A key that is pressed while a case still loads would judge an unseen one."""
        if not (self.activity.busy or self._cannot_approve()):
            one = self._is_on_screen()
            self._judge(
                case_actions.approve(self.state) if one else actions.set_approved(self.state, approved=True),
                go_on=go_on,
            )

    def reject(self, *, go_on: bool = False) -> None:
        """Ask for the reason, and reject the selected masks."""
        if self.reject_button.isEnabled() and not self.activity.busy:
            self._ask(
                "Why is the mask wrong?",
                lambda why: self._judge(actions.reject(self.state, why), go_on=go_on),
                *_REASONS,
            )

    def rename(self) -> None:
        """Ask for the selected case's new name."""
        self._ask("The case's new name", partial(self._run, actions.rename), self.state.case_list.targets[0].name)

    def _ask(self, question: str, then: Callable[[str], object], *answers: str) -> None:
        self.dialog = dialog = QInputDialog(self)
        dialog.setWindowTitle("CausAug")
        dialog.setLabelText(question)
        dialog.setComboBoxEditable(True)
        dialog.setComboBoxItems(answers)
        dialog.setTextValue(answers[0])
        dialog.accepted.connect(lambda: then(dialog.textValue()))
        dialog.open()
