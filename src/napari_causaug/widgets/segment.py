"""The Segment panel: drop a scan, see its structures, review them, and save or approve them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QCheckBox

from napari_causaug.errors import CausaugError, Progress
from napari_causaug.imaging.finding import read_either
from napari_causaug.imaging.io import read_mask
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import write_mask
from napari_causaug.inference.batch import check_folder, expand
from napari_causaug.inference.model import SUFFIX, Model, Models
from napari_causaug.inference.segment import predict
from napari_causaug.project.case import Case
from napari_causaug.project.project import Project
from napari_causaug.widgets.model_list import ModelList
from napari_causaug.widgets.opened import Opened
from napari_causaug.widgets.panel import NO_PROJECT, Panel
from napari_causaug.widgets.parts import Table, ask_files, ask_folder, button, drop_zone, fold, offer, row, text
from napari_causaug.widgets.review import Difference, Doubt
from napari_causaug.widgets.saving import ask_mask_path


@lru_cache(maxsize=2)
def _loaded(path: Path | None, changed: float) -> Models:
    return Models(path)


def _models(path: Path | None) -> Models:
    return _loaded(path, path.stat().st_mtime if path and path.exists() else 0)


@dataclass(frozen=True)
class Result:
    opened: Opened
    model: Model
    doubt: Doubt
    difference: Difference | None


class SegmentPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.setAcceptDrops(True)
        self.result: Result | None = None
        self.difference: Difference | None = None
        self.models, self.card = (
            ModelList(self.bench, "Automatic: abdomen, or lungs for X-rays"),
            text("Choose a model to read its card."),
        )
        self.models.currentIndexChanged.connect(self._read_card)
        self.segment_button = button("Segment the open scan", self.segment_open_scan)
        self.table = Table("Structure", "Size", "Dice", "HD95", rows=5)
        self.doubt_box = QCheckBox("Uncertainty")
        self.doubt_box.clicked.connect(self._show_doubt)
        self.jump_button = button("Most doubtful slice", self.jump)
        self.compare_button = button(
            "Compare…", lambda: ask_files(self, "Choose a reference mask", lambda paths: self.compare_with(paths[0]))
        )
        self.save_button, self.approve_button = (button("Save…", self._ask_to_save), button("Approve", self.approve))
        self.improve_button = button("Improve the model", self.improve)
        browse = button("Choose files…", lambda: ask_files(self, "Choose scans", self.receive))
        self.arrange(
            self.models,
            fold("Model card", self.card),
            drop_zone("Drop a scan here: a file, a DICOM folder or a zip.\nMany scans become a job."),
            row(browse, self.segment_button),
            self.table,
            row(self.doubt_box, self.jump_button, self.compare_button),
            row(self.save_button, self.approve_button, self.improve_button),
            text("Correct the mask with the tools of the Cases panel. For research, not for diagnosis."),
        )

    def refresh(self) -> None:
        bench, (sizes, unit) = self.bench, self.bench.sizes
        if self.result and self.result.opened is not bench.opened:
            self.result = None
        scores = (
            {each.structure: each for each in self.difference.scores}
            if self.difference and bench.extra("difference")
            else {}
        )
        names = list(dict.fromkeys([*(each.name for each in bench.structures), *scores]))
        rows = []
        for name in names:
            each = scores.get(name)
            measures = (
                (f"{each.dice:.1f}", "" if each.hd95 is None else f"{each.hd95:.1f} {each.unit}") if each else ("", "")
            )
            rows.append((name, f"{sizes[name]:,.0f} {unit}" if name in sizes else "", *measures))
        self.table.fill(rows)
        for number, structure in enumerate(bench.structures):
            self.table.cell(number, 0).setData(Qt.ItemDataRole.DecorationRole, QColor(structure.color))
        for across in (2, 3):
            self.table.setColumnHidden(across, not scores)
        no_mask, no_result = ("" if there else "Segment a scan first." for there in (bench.structures, self.result))
        no_project = "" if bench.project else NO_PROJECT
        offer(self.segment_button, "" if bench.scan else "Open a scan first, or drop one here.")
        offer(self.doubt_box, no_result, "Bright where the model could not decide.")
        self.doubt_box.setChecked(bool(bench.extra("doubt") and bench.extra("doubt").visible))
        offer(self.jump_button, no_result)
        offer(self.compare_button, no_mask, "Score against a reference mask. You can also drop one here.")
        offer(self.save_button, no_mask, "As NIfTI, for 3D Slicer, for a PACS, as surfaces or as a table.")
        offer(
            self.approve_button, no_mask or no_project, "The mask is right: keep it in the project, to be learned from."
        )
        offer(
            self.improve_button,
            no_project or ("" if self.models.chosen or self.result else "Choose a model first."),
            "Train on from this model, with the project's masks.",
        )

    def _read_card(self) -> None:
        path = self.models.chosen
        self.card.setText("Choose a model to read its card.")
        if path:
            self.activity.courier.fetch(
                lambda: Model.load(path).card.describe(), self.card.setText, self.activity.report
            )
        self.refresh()

    def receive(self, paths: Sequence[Path]) -> None:
        for path in (path for path in paths if path.suffix == SUFFIX):
            self.models.choose(path)
        dropped, chosen, shown = (
            [path for path in paths if path.suffix != SUFFIX],
            self.models.chosen,
            self.bench.scan,
        )

        def work(progress: Progress, **choice: Any) -> Opened | list[Path] | Path:
            found = expand(dropped, keep_masks=True)
            if len(found) > 1:
                return found
            scan = read_either(found[0], shown, progress=progress, **choice)
            self.bench.save_edits()
            return Opened.of(scan) if isinstance(scan, Scan) else found[0]

        def then(found: Opened | list[Path] | Path) -> None:
            if isinstance(found, Opened):
                # Started first, so that the model works while napari draws the scan.
                self.activity.run(lambda progress: self._segment(found.scan, chosen, None, None, progress), self._show)
                self.bench.show_scan(found)
            elif isinstance(found, Path):
                self.compare_with(found)
            else:
                ask_folder(
                    self, f"Choose a folder for the {len(found)} masks", lambda folder: self.segment_many(found, folder)
                )

        if dropped:
            self.activity.run(work, then)

    def segment_open_scan(self) -> None:
        scan, chosen, project, case = self.bench.scan, self.models.chosen, self.bench.project, self.bench.case
        assert scan
        self.activity.run(lambda progress: self._segment(scan, chosen, project, case, progress), self._show)

    def _segment(
        self, scan: Scan, chosen: Path | None, project: Project | None, case: Case | None, progress: Progress
    ) -> Result:
        model = _models(chosen).for_scan(scan)
        prediction = predict(scan, model, progress)
        mask, doubt = prediction.mask, Doubt.of(prediction)
        progress(1, "Showing")
        self.bench.save_edits()
        if not (project and case):
            return Result(Opened.of(scan, mask), model, doubt, None)
        if project.case(case.name).state == "unlabelled":
            project.save_mask(case.name, mask, "predicted")
            return Result(Opened.of_case(project, case.name, scan), model, doubt, None)
        # The case's own mask stays until the user approves this one, and serves as the reference.
        return Result(
            Opened.of(scan, mask, project, case.name),
            model,
            doubt,
            Difference.between(mask, project.read_mask(case.name, scan).drawn_only()),
        )

    def _show(self, result: Result) -> None:
        self.result, self.difference = None, result.difference
        self.bench.show(result.opened)
        self.result = result
        if result.difference:
            result.difference.show(self.bench)
        self.card.setText(result.model.card.describe())
        notes = result.doubt.prediction.mask.notes
        self.activity.say(
            *notes,
            "Compared with this case's own mask, which stays unless you approve this one." if result.difference else "",
            alarm=bool(notes),
        )
        self.refresh()

    def segment_many(self, scans: Sequence[Path], folder: Path) -> None:
        chosen = self.models.chosen

        def work(progress: Progress) -> Any:
            from napari_causaug.jobs import home, plan, work
            from napari_causaug.project.settings import Placement

            check_folder(scans, folder)
            (job,) = plan.submit(
                [work.Segment(scans=tuple(scans), output=folder, model=chosen)], Placement.of(on="background"), None
            )
            home.Recent.load().with_job(job.folder).save()
            return job

        self.activity.run(work, lambda job: self.bring_up("Jobs").select(job))

    def _show_doubt(self, shown: bool) -> None:
        if layer := self.bench.extra("doubt"):
            layer.visible = shown
        elif self.result:
            self.result.doubt.show(self.bench)

    def jump(self) -> None:
        if self.result:
            self.result.doubt.jump(self.bench)

    def compare_with(self, path: Path) -> None:
        if not self.bench.structures:
            self.activity.say(
                f"{path} is a mask, not a scan; segment its scan first, and then drop it to compare.", alarm=True
            )
            return
        opened, scan, get_mask = self.bench.opened, self.bench.scan, self.bench.mask_getter()

        def work(progress: Progress) -> Difference:
            difference = Difference.between(get_mask(), read_mask(path, scan))
            if not difference.scores:
                raise CausaugError(f"{path} shares no structure's name with this mask.")
            return difference

        def show(difference: Difference) -> None:
            if self.bench.opened is opened:
                self.difference = difference
                difference.show(self.bench)
                self.activity.say("Red is only in this mask, and blue only in the reference.")
                self.refresh()

        self.activity.run(work, show)

    def _ask_to_save(self) -> None:
        assert self.bench.scan
        if path := ask_mask_path(self, self.bench.scan):
            self.save(path)

    def save(self, path: Path) -> None:
        get_mask = self.bench.mask_getter()

        def work(progress: Progress) -> list[Path]:
            self.bench.save_edits()
            return write_mask(get_mask(), path)

        def saved(paths: list[Path]) -> None:
            if path.suffix.lower() not in (".csv", ".stl"):
                self.bench.forget_recovery()
            self.activity.say(*(f"Saved {each}" for each in paths))

        self.activity.run(work, saved)

    def approve(self) -> None:
        project, opened, get_mask = self.bench.project, self.bench.opened, self.bench.mask_getter()
        assert project
        assert opened

        def work(progress: Progress) -> tuple[Opened, list[str]]:
            self.bench.save_edits()
            mask: Mask = get_mask()
            if not mask.labels.any():
                raise CausaugError("This mask is empty, so there is nothing to approve.")
            name, notes = opened.case or project.add_scan(opened.scan).name, []
            if opened.is_stored:
                project.approve(name, mask)
            else:
                notes = project.replace_mask(name, mask, "approved")
            return Opened.of_case(project, name, opened.scan), [
                f"{name} is approved, and the next training learns from it.",
                *notes,
            ]

        def show(found: tuple[Opened, list[str]]) -> None:
            self.bench.forget_recovery()
            if self.result and not self.models.chosen:
                self.models.choose(self.result.model.path)
            self.bench.show(found[0])
            self.activity.say(*found[1])

        self.activity.run(work, show)

    def improve(self) -> None:
        self.bring_up("Train").parent_model.choose(self.models.chosen or (self.result and self.result.model.path))
