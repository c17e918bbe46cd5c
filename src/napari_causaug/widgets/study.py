"""The Study panel: the cohort at a glance, its measurements, what leaves the project, and which model is better."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QAbstractTableModel, Qt
from qtpy.QtWidgets import QAbstractItemView, QComboBox, QSizePolicy, QTableView, QTabWidget
from typing_extensions import override

from napari_causaug.api.exporting import NNUNET
from napari_causaug.study.measurements import Measurement
from napari_causaug.study.table import COLUMNS
from napari_causaug.widgets import case_actions
from napari_causaug.widgets import cohort_actions as actions
from napari_causaug.widgets.case_table import ContactSheet
from napari_causaug.widgets.panel import NO_PROJECT, Panel
from napari_causaug.widgets.parts import Table, ask_folder, button, column, offer, row, text
from napari_causaug.widgets.saving import MASK_FORMATS, ask_path
from napari_causaug.widgets.task import Task

_TABLES = {"Excel (*.xlsx)": ".xlsx", "CSV (*.csv)": ".csv"}


class _Measured(QAbstractTableModel):
    def __init__(self, rows: list[Measurement], parent: QTableView) -> None:
        super().__init__(parent)
        self.rows = rows

    @override
    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    @override
    def columnCount(self, parent: Any = None) -> int:
        return len(COLUMNS)

    @override
    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        return COLUMNS[section] if (role, orientation) == (0, Qt.Orientation.Horizontal) else None

    @override
    def data(self, index: Any, role: int = 0) -> Any:
        value = getattr(self.rows[index.row()], COLUMNS[index.column()])
        if role != Qt.ItemDataRole.DisplayRole or value is None:
            return None
        return f"{value:,.1f}" if isinstance(value, float) else str(value)


class StudyPanel(Panel):
    """It needs a project."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        state, run = self.state, self.activity.run
        self.sheet = ContactSheet(state.case_list)
        self.sheet.opened.connect(lambda case_id: run(case_actions.open_case(state, case_id)))
        self.table = QTableView()
        self.table.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self._measured: object = None
        self.measure_button = button("Measure", lambda: run(actions.measure(state)))
        self.save_button = button("Save the table…", lambda: self._ask("measurements", _TABLES, actions.measure))
        self.report_button = button("Report…", lambda: self._ask("report", {"HTML (*.html)": ".html"}, actions.report))
        self.formats = QComboBox()
        for title, suffix in (MASK_FORMATS | {"nnU-Net dataset": NNUNET}).items():
            self.formats.addItem(title.partition(" (")[0], suffix)
        self.export_button = button("Export masks…", lambda: ask_folder(self, "Choose a folder", self.export))
        self.models = Table("Model", "Dice", "On", rows=6, wide=2)
        self.models.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self._ranked: object = None
        self.score_button = button("Score the models", lambda: run(actions.score_models(state)))
        self.both_button = button("Show two", self.show_both)
        self.folds_button = button("Cross-validate", lambda: run(actions.cross_validate(state)))
        self.models.itemSelectionChanged.connect(self.refresh)
        held_out = text(
            "Every model is scored on the cases that are set to validate or test. With few labelled cases, "
            "cross-validate: then each subject is held out once."
        )
        ranking = column(held_out, self.models, row(self.score_button, self.both_button, self.folds_button))
        ranking.layout().addStretch()  # type: ignore[union-attr]
        self.tabs = QTabWidget()
        self.tabs.addTab(self.sheet, "Contact sheet")
        self.tabs.addTab(column(row(self.measure_button, self.save_button), self.table), "Measurements")
        self.tabs.addTab(ranking, "Models")
        self.arrange(self.tabs, row(self.report_button, self.formats, self.export_button), stretching=self.tabs)

    def _chosen_models(self) -> list[Path]:
        places = sorted(index.row() for index in self.models.selectionModel().selectedRows())
        return [
            path for each in places if each < len(self.state.standings) and (path := self.state.standings[each].path)
        ]

    @override
    def refresh(self) -> None:
        state = self.state
        if self._measured is not state.measurements:
            self._measured = state.measurements
            self.table.setModel(_Measured(list(state.measurements), self.table))
            self.table.horizontalHeader().setResizeContentsPrecision(30)
            self.table.resizeColumnsToContents()
        if self._ranked is not state.standings:
            self._ranked = state.standings
            self.models.fill([(e.name, "" if e.mean is None else f"{e.mean:.1f}", e.basis) for e in state.standings])
        unmasked = (
            ("" if any(case.mask for case in state.cases) else "Segment or draw a case first.")
            if state.project
            else NO_PROJECT
        )
        undrawn = unmasked or ("" if any(case.is_ground_truth for case in state.cases) else "Approve a mask first.")
        offer(self.measure_button, unmasked, "Volumes, intensities and diameters of every case.")
        offer(self.save_button, unmasked)
        offer(self.report_button, unmasked, "One HTML file, in which cases go by number.")
        offer(self.export_button, undrawn, "Every mask that a person has drawn or approved.")
        offer(self.score_button, "" if state.project else NO_PROJECT)
        offer(self.folds_button, undrawn)
        unchosen = "" if len(self._chosen_models()) == 2 else "Select two models first."
        offer(self.both_button, unchosen or ("" if state.scan else "Open a scan first."), "On the scan on screen.")

    def _ask(self, name: str, kinds: dict[str, str], action: Callable[[Any, Path], Task]) -> None:
        if path := ask_path(self, f"Save the {name}", name, kinds):
            self.activity.run(action(self.state, path))

    def export(self, folder: Path) -> None:
        """Write the drawn and approved masks, in the chosen format."""
        self.activity.run(actions.export(self.state, folder, self.formats.currentData()))

    def show_both(self) -> None:
        """Lay the two selected models' masks over each other."""
        self.activity.run(actions.show_both(self.state, *self._chosen_models()))
