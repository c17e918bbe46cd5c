"""The Segment panel: drop a scan, see its structures, review them, and save or approve them."""

from collections.abc import Sequence
from pathlib import Path

import napari
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QCheckBox
from typing_extensions import override

from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.widgets import case_actions
from napari_causaug.widgets import mask_actions as actions
from napari_causaug.widgets.model_list import ModelList
from napari_causaug.widgets.panel import NO_PROJECT, Panel
from napari_causaug.widgets.parts import (
    ALARM,
    Table,
    ask_files,
    banner,
    button,
    drop_zone,
    fold,
    offer,
    row,
    show_text,
    text,
)
from napari_causaug.widgets.saving import ask_mask_path

_DICE, _HD95, _QUALITY = 2, 3, 4


class SegmentPanel(Panel):
    """Takes drops of scans, reference masks and models. It needs no project."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.setAcceptDrops(True)
        self.models, self.card = ModelList(self.state, "model", "Automatic: the ready model that fits"), text()
        self.segment_button = button("Segment the open scan", self.segment_open_scan)
        self.made_by, self.warning, self.cut_off = text(), banner(), text()
        self.table = Table("Structure", "Size", "Dice", "HD95", "Quality", rows=5)
        self.table.setToolTip(f"Quality is the Dice that the model expects, from 0 to 100. Under {LOW_QUALITY} is low.")
        self.uncertainty_box = QCheckBox("Uncertainty")
        self.uncertainty_box.clicked.connect(lambda shown: self.state.set(shows_uncertainty=shown))
        self.jump_button = button("Most doubtful slice", self.canvas.show_worst_slice)
        self.compare_button = button(
            "Compare…", lambda: ask_files(self, "Choose a reference mask", lambda paths: self.compare_with(paths[0]))
        )
        self.save_button, self.approve_button = button("Save…", self._ask_to_save), button("Approve", self.approve)
        self.improve_button = button("Improve the model", self.improve)
        browse = button("Choose files…", lambda: ask_files(self, "Choose scans", self.receive))
        self.arrange(
            self.models,
            fold("Model card", self.card),
            drop_zone("Drop a scan here: a file, a DICOM folder or a zip.\nMany scans become a job."),
            row(browse, self.segment_button),
            self.made_by,
            self.warning,
            self.table,
            self.cut_off,
            row(self.uncertainty_box, self.jump_button, self.compare_button),
            row(self.save_button, self.approve_button, self.improve_button),
            text("Correct the mask with the tools of the Cases panel. For research, not for diagnosis."),
        )

    def _fill_table(self) -> None:
        state, summary = self.state, self.state.summary
        scores = {each.structure: each for each in state.difference.scores} if state.difference else {}
        rows = []
        for name in dict.fromkeys([*(each.name for each in state.structures), *scores]):
            each, size = scores.get(name), summary.sizes.get(name)
            measures = (
                (f"{each.dice:.1f}", "" if each.hd95 is None else f"{each.hd95:.1f} {each.unit}") if each else ("", "")
            )
            shown = "" if size is None else f"{'≥ ' * summary.cut_off[name]}{size:,.0f} {summary.unit}"
            rows.append((name, shown, *measures, str(summary.quality.get(name, ""))))
        self.table.fill(rows)
        for number, structure in enumerate(state.structures):
            self.table.cell(number, 0).setData(Qt.ItemDataRole.DecorationRole, QColor(structure.color))
        low = summary.low_quality
        for number, (name, *_) in enumerate(rows):
            for role, color in ((Qt.ItemDataRole.BackgroundRole, ALARM), (Qt.ItemDataRole.ForegroundRole, "white")):
                self.table.cell(number, _QUALITY).setData(role, QColor(color) if name in low else None)
        for across in (_DICE, _HD95):
            self.table.setColumnHidden(across, not scores)
        self.table.setColumnHidden(_QUALITY, not summary.model)

    @override
    def refresh(self) -> None:
        state, summary = self.state, self.state.summary
        self._fill_table()
        show_text(self.made_by, f"Segmented by the model {summary.model}." if summary.model else "")
        show_text(self.warning, summary.quality_warning)
        show_text(self.cut_off, summary.cut_off_note)
        if reading := state.card.follow():
            self.activity.dispatcher.run(reading, self.activity.report)
        self.card.setText(str(state.card))
        no_mask, no_result = ("" if there else "Segment a scan first." for there in (state.structures, state.review))
        no_project = "" if state.project else NO_PROJECT
        offer(self.segment_button, "" if state.scan else "Open a scan first, or drop one here.")
        offer(self.uncertainty_box, no_result, "Bright where the model could not decide.")
        self.uncertainty_box.setChecked(state.shows_uncertainty)
        offer(self.jump_button, no_result)
        offer(self.compare_button, no_mask, "Score against a reference mask. You can also drop one here.")
        offer(self.save_button, no_mask, "As NIfTI, for 3D Slicer, for a PACS, as surfaces or as a table.")
        offer(
            self.approve_button, no_mask or no_project, "The mask is right: keep it in the project, to be learned from."
        )
        offer(
            self.improve_button,
            no_project or ("" if state.model or state.review else "Choose a model first."),
            "Train on from this model, with the project's masks.",
        )

    @override
    def receive(self, paths: Sequence[Path]) -> None:
        self.activity.run(actions.receive(self.state, paths))

    def segment_open_scan(self) -> None:
        """With the chosen model, or else the ready one that suits the scan."""
        self.activity.run(actions.segment(self.state))

    def compare_with(self, path: Path) -> None:
        """Score the mask on screen against the reference in this file."""
        self.activity.run(actions.compare_with(self.state, path))

    def _ask_to_save(self) -> None:
        assert self.state.scan
        if path := ask_mask_path(self, self.state.scan):
            self.save(path)

    def save(self, path: Path) -> None:
        """Write the mask on screen, in the format that the path's ending names."""
        self.activity.run(actions.save(self.state, path))

    def approve(self) -> None:
        """Keep the mask in the project, for training."""
        self.activity.run(case_actions.approve(self.state))

    def improve(self) -> None:
        """Go to the Train panel, with this model as the one to start from."""
        self.state.set(parent_model=self.state.model or (self.state.review and self.state.review.model.path))
        self.bring_up("Train")
