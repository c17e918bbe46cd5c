"""The structure table, which picks what napari's brush paints, and the tools that mend a structure."""

from collections.abc import Callable
from functools import partial
from html import escape

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction, QColor
from qtpy.QtWidgets import QCheckBox, QColorDialog, QLineEdit, QTableWidgetItem, QWidget

from napari_causaug.errors import Progress
from napari_causaug.imaging.edit import Edit
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Structure
from napari_causaug.widgets import case_actions, cohort_actions
from napari_causaug.widgets import mask_actions as actions
from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.canvas import Canvas
from napari_causaug.widgets.layers import bind_keys
from napari_causaug.widgets.parts import Table, button, column, offer, row
from napari_causaug.widgets.pointing import TOOLS, PointingTools
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.task import Message, Task

_TOOLS = {
    "fill_between": ("Fill between", "J", "Join the slices that you drew, through those that you skipped."),
    "remove_islands": ("Islands", "I", "Remove the pieces that are under a tenth of the largest."),
    "fill_holes": ("Holes", "H", "Fill what the structure encloses."),
    "smooth": ("Smooth", "S", "Round the outline."),
    "clear": ("Clear", "Shift+D", "Erase the whole structure, on all slices."),
}
_BRUSH_TIPS = (
    "Paint the structure on this slice (P).",
    "Erase on this slice (E).",
    "Take back the last step (Ctrl+Z).",
)
_SHOWN, _COLOUR, _NAME, _SIZE, _STATE = range(5)


def _describe(author: Authorship | None, size: float) -> tuple[str, str]:
    """A word for the table, and the whole story."""
    if author is None:
        return "", ""
    if author.absent and not size:
        return "absent", "Marked as not in this scan"
    made = f"Predicted by {author.model}" if author.model else author.made_by.capitalize()
    parts = [
        f"{made} on {len(author.slices)} {author.plane} slices" if author.plane else made,
        *["edited"] * author.edited,
        "approved" if author.approved else "not approved",
    ]
    return "approved" if author.approved else author.made_by, ", ".join(parts)


class DrawingTools(QWidget):
    """The part of the Cases panel that edits the mask on screen."""

    def __init__(self, canvas: Canvas, activity: Activity) -> None:
        super().__init__()
        self.canvas, self.state, self.activity = canvas, canvas.state, activity
        self.table = Table("Show", "", "Structure", "Size", "State", rows=4, wide=_NAME)
        self.table.setToolTip(
            "Click a structure to paint it. Double-click its name or colour to change that; right-click for more."
        )
        self.table.cellClicked.connect(self._pick)
        self.table.cellDoubleClicked.connect(self._edit)
        self.table.itemChanged.connect(self._changed)
        self.unapprove_action = QAction("Un-approve this structure", self.table)
        self.remove_action = QAction("Remove this structure from the project", self.table)
        for action, make in (
            (self.unapprove_action, cohort_actions.unapprove_structure),
            (self.remove_action, cohort_actions.remove_structure),
        ):
            action.triggered.connect(partial(self._on_picked, make))
            self.table.addAction(action)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.name = QLineEdit()
        self.name.setPlaceholderText("New structure")
        self.name.returnPressed.connect(self.add)
        self.add_button = button("Add", self.add)
        self.brushes = [
            button(title, partial(self._use, mode)) for title, mode in (("Paint", "paint"), ("Erase", "erase"))
        ]
        self.brushes.append(button("Undo", lambda: canvas.labels.undo()))
        self.tools = {name: button(title, partial(self.apply, name)) for name, (title, *_) in _TOOLS.items()}
        self.absent_box = QCheckBox("Absent")
        self.absent_box.clicked.connect(self._set_absent)
        self.pointing = PointingTools(canvas, activity, self)
        pointing = self.pointing.buttons
        self.keys: dict[str, Callable[[], object]] = {
            **{key: partial(self.pointing.toggle, tool) for tool, (_, key, _) in TOOLS.items()},
            TOOLS["delete"][1]: self.pointing.delete_piece,
            **{key: partial(self.apply, tool) for tool, (_, key, _) in _TOOLS.items()},
        }
        column(
            self.table,
            row(self.name, self.add_button, self.brushes[-1], self.absent_box, self.pointing.overpaint),
            row(*(pointing[tool] for tool in ("inside", "outside", "box")), *self.brushes[:-1], pointing["delete"]),
            row(*self.tools.values()),
            on=self,
        )
        self.state.changed.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        """Show the state's structures, with their sizes and authors."""
        state, structures = self.state, self.state.structures
        layer = self.canvas.labels if state.masked else None
        sizes, unit = state.summary.sizes, state.summary.unit
        document = state.masked
        authors = (
            [_describe(document.author(each.value), sizes.get(each.name, 0)) for each in structures] if document else []
        )
        picked = next((number for number, each in enumerate(structures) if each.value == state.structure), None)
        self.table.fill(
            [
                ("", "", each.name, f"{sizes.get(each.name, 0):,.1f} {unit}", word)
                for each, (word, _) in zip(structures, authors, strict=True)
            ],
            picked,
        )
        self.table.blockSignals(True)
        for number, each in enumerate(structures):
            self.table.cell(number, _SHOWN).setCheckState(
                Qt.CheckState.Unchecked if each.value in state.hidden else Qt.CheckState.Checked
            )
            self.table.cell(number, _COLOUR).setData(Qt.ItemDataRole.DecorationRole, QColor(each.color))
            self.table.cell(number, _STATE).setToolTip(f"<p>{escape(authors[number][1])}</p>")
        self.table.blockSignals(False)
        closed = "" if layer else "Open a scan first."
        for control in (self.name, self.add_button):
            offer(control, closed)
        empty = closed or ("" if structures else "Name a structure and add it first.")
        for control, tip in zip(self.brushes, _BRUSH_TIPS, strict=True):
            offer(control, empty, tip)
        for name, (_, key, tip) in _TOOLS.items():
            offer(self.tools[name], empty, f"{tip} ({key})")
        self.pointing.refresh(empty)
        if layer:
            bind_keys(layer, self.keys)
        obstacle = (
            empty
            or ("" if document and document.is_stored else "Open a project's case, with its own mask, first.")
            or ("Click a structure first." if picked is None else "")
        )
        offer(self.absent_box, obstacle, "This scan truly does not show the structure: learn it as background here.")
        for action in (self.unapprove_action, self.remove_action):
            action.setEnabled(not obstacle)
        self.absent_box.setChecked(picked is not None and authors[picked][0] == "absent")

    def _on_picked(self, make: Callable[[ViewerState, Structure], Task], *_: object) -> None:
        """A right click selects its row, and does not change what the brush paints."""
        if rows := self.table.selectionModel().selectedRows():
            self.activity.run(make(self.state, self.state.structures[rows[0].row()]))

    def _set_absent(self, absent: bool) -> None:
        structure = next(each for each in self.state.structures if each.value == self.state.structure)
        self.absent_box.setChecked(not absent)  # It shows what is stored, so it changes once that has.
        self.activity.run(case_actions.set_absent(self.state, structure, absent=absent))

    def _use(self, mode: str) -> None:
        if layer := self.canvas.labels:
            self.canvas.viewer.layers.selection.active = layer
            layer.mode = mode
            self.canvas.take_keys()

    def _pick(self, number: int, across: int) -> None:
        if across != _SHOWN:
            self.state.set(structure=self.state.structures[number].value)
            self._start_painting()

    def _start_painting(self) -> None:
        layer = self.canvas.labels
        self._use(layer.mode if layer and (layer.mode in ("fill", "polygon") or self.pointing.in_use) else "paint")

    def _edit(self, number: int, across: int) -> None:
        structure = self.state.structures[number]
        if across == _NAME:
            self.table.editItem(self.table.cell(number, _NAME))
        elif across == _COLOUR and (colour := QColorDialog.getColor(QColor(structure.color), self)).isValid():
            self.activity.run(actions.change_structure(self.state, structure, color=colour.name()))

    def _changed(self, item: QTableWidgetItem) -> None:
        structure, hidden = self.state.structures[item.row()], self.state.hidden
        if item.column() == _NAME:
            self.activity.run(actions.change_structure(self.state, structure, name=item.text().strip()))
            self.activity.dispatcher.send(self.refresh)
        elif item.checkState() == Qt.CheckState.Checked:
            self.state.set(hidden=hidden - {structure.value})
        else:
            self.state.set(hidden=hidden | {structure.value})

    def add(self) -> None:
        """Add the structure whose name is typed, and take up the brush."""
        task = actions.add_structure(self.state, self.name.text().strip())

        def then(result: object) -> None:
            task.then(result)
            self.name.clear()
            self._start_painting()

        self.activity.run(Task(task.work, then))

    def apply(self, tool: str) -> None:
        """Run one of the tools on the structure that the brush paints, as one step of napari's history."""
        layer = self.canvas.labels
        labels, value, spacing = layer.data, self.state.structure, layer.scale

        def work(progress: Progress) -> Edit:
            from napari_causaug.imaging import editing

            progress(0.3, _TOOLS[tool][0])
            return editing.changes(labels, value, spacing, getattr(editing, tool))

        def paint(edit: Edit) -> Message | None:
            if layer is not self.canvas.labels or layer.data is not labels:
                return None
            self.canvas.paint(edit)
            return Message([f"Changed {edit.size:,} voxels. Undo takes it back."])

        if self.tools[tool].isEnabled():
            self.activity.run(Task(work, paint))
