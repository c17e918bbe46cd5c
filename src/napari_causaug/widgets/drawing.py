"""The structure table, which picks what napari's brush paints, and the tools that mend a structure."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QLineEdit, QTableWidgetItem, QVBoxLayout, QWidget

from napari_causaug.errors import CausaugError, Progress
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.labels import MAX_LABEL
from napari_causaug.imaging.mask import Structure, check_structures, free_value
from napari_causaug.widgets.background import Activity
from napari_causaug.widgets.bench import Bench
from napari_causaug.widgets.layers import colormap
from napari_causaug.widgets.parts import Table, button, offer, row

_TOOLS = {
    "fill_between": ("Fill between", "Join the slices that you drew, through those that you skipped."),
    "remove_islands": ("Islands", "Remove the pieces that are under a tenth of the largest."),
    "fill_holes": ("Holes", "Fill what the structure encloses."),
    "smooth": ("Smooth", "Round the outline."),
}
_SHOWN, _COLOUR, _NAME = range(3)


class Drawing(QWidget):
    def __init__(self, bench: Bench, activity: Activity) -> None:
        super().__init__()
        self.bench, self.activity = bench, activity
        self._hidden: set[int] = set()
        self._layer: Any = None
        self.table = Table("Show", "", "Structure", "Size", rows=5, wide=_NAME)
        self.table.setToolTip("Click a structure to paint it. Double-click its name or colour to change that.")
        self.table.cellClicked.connect(self._pick)
        self.table.cellDoubleClicked.connect(self._edit)
        self.table.itemChanged.connect(self._changed)
        self.name = QLineEdit()
        self.name.setPlaceholderText("Name a new structure")
        self.name.returnPressed.connect(self.add)
        self.add_button = button("Add", self.add)
        self.brushes = [
            button(title, partial(self._use, mode)) for title, mode in (("Paint", "paint"), ("Erase", "erase"))
        ]
        self.brushes.append(button("Undo", lambda: bench.labels.undo()))
        self.tools = {name: button(title, partial(self.apply, name)) for name, (title, _) in _TOOLS.items()}
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.table, row(self.name, self.add_button, *self.brushes), row(*self.tools.values())):
            layout.addWidget(widget)
        bench.changed.connect(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        layer, structures, (sizes, unit) = self.bench.labels, self.bench.structures, self.bench.sizes
        if layer is not self._layer:
            self._layer, self._hidden = layer, set()
            if layer:
                layer.events.selected_label.connect(self.refresh)
        active = next((number for number, each in enumerate(structures) if each.value == layer.selected_label), None)
        self.table.fill([("", "", each.name, f"{sizes.get(each.name, 0):,.1f} {unit}") for each in structures], active)
        self.table.blockSignals(True)
        for number, each in enumerate(structures):
            self.table.cell(number, _SHOWN).setCheckState(
                Qt.CheckState.Unchecked if each.value in self._hidden else Qt.CheckState.Checked
            )
            self.table.cell(number, _COLOUR).setData(Qt.ItemDataRole.DecorationRole, QColor(each.color))
        self.table.blockSignals(False)
        closed = "" if layer else "Open a scan first."
        for control in (self.name, self.add_button):
            offer(control, closed)
        empty = closed or ("" if structures else "Name a structure and add it first.")
        for control in self.brushes:
            offer(control, empty)
        for name, control in self.tools.items():
            offer(control, empty, _TOOLS[name][1])

    def _use(self, mode: str) -> None:
        self.bench.viewer.layers.selection.active = self.bench.labels
        self.bench.labels.mode = mode

    def _pick(self, number: int, across: int) -> None:
        if across != _SHOWN:
            self.bench.labels.selected_label = self.bench.structures[number].value
            self._use(self.bench.labels.mode if self.bench.labels.mode in ("fill", "polygon") else "paint")

    def _edit(self, number: int, across: int) -> None:
        if across == _NAME:
            self.table.editItem(self.table.cell(number, _NAME))
        elif (
            across == _COLOUR
            and (colour := QColorDialog.getColor(QColor(self.bench.structures[number].color), self)).isValid()
        ):
            self.change(self.bench.structures[number].value, color=colour.name())

    def _changed(self, item: QTableWidgetItem) -> None:
        value = self.bench.structures[item.row()].value
        if item.column() == _NAME:
            self.change(value, name=item.text().strip())
            return
        self._hidden = self._hidden - {value} if item.checkState() == Qt.CheckState.Checked else self._hidden | {value}
        self.bench.labels.colormap = colormap(self.bench.structures, self._hidden)

    def change(self, value: int, **fields: Any) -> None:
        self._restructure(
            lambda known, ignore: [replace(each, **fields) if each.value == value else each for each in known]
        )

    def add(self) -> None:
        name = self.name.text().strip()

        def start_painting() -> None:
            self.name.clear()
            self._pick([each.name for each in self.bench.structures].index(name), _NAME)

        self._restructure(
            lambda known, ignore: [*known, Structure.named(free_value(known, ignore), name or " ")], start_painting
        )

    def _restructure(
        self,
        change: Callable[[Sequence[Structure], int | None], list[Structure]],
        then: Callable[[], None] = lambda: None,
    ) -> None:
        opened, shown = self.bench.opened, self.bench.structures
        assert opened

        def checked(known: Sequence[Structure], ignore: int | None) -> list[Structure]:
            try:
                check_structures(new := change(known, ignore), MAX_LABEL)
            except ValueError as error:
                raise CausaugError("Give the structure a name that no other has.") from error
            return new

        def work(progress: Progress) -> Sequence[Structure]:
            if not (opened.project and opened.is_stored):
                return checked(shown, None)
            opened.project.edit(lambda manifest: {"structures": checked(manifest.structures, manifest.ignore)})
            return opened.project.drawable

        def show(structures: Sequence[Structure]) -> None:
            if self.bench.opened is opened:
                sizes, names = self.bench.sizes[0], {each.value: each.name for each in shown}
                self.bench.sizes = (
                    {each.name: sizes.get(names.get(each.value, ""), 0) for each in structures},
                    self.bench.sizes[1],
                )
                self._hidden.clear()
                self.bench.set_structures(structures)
                then()

        self.activity.run(work, show)
        self.activity.courier.send(self.refresh)

    def apply(self, tool: str) -> None:
        layer = self.bench.labels
        labels, value, spacing = layer.data, layer.selected_label, layer.scale

        def work(progress: Progress) -> dict[int, tuple[Array, ...]]:
            from napari_causaug.imaging import editing

            progress(0.3, _TOOLS[tool][0])
            return editing.changes(labels, value, spacing, getattr(editing, tool))

        def paint(moves: dict[int, tuple[Array, ...]]) -> None:
            with layer.block_history():
                for to, voxels in moves.items():
                    layer.data_setitem(voxels, to, refresh=False)
            layer.refresh()
            self.activity.say(
                f"Changed {sum(len(voxels[0]) for voxels in moves.values()):,} voxels. Undo takes it back."
            )

        self.activity.run(work, paint)
