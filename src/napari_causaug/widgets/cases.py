"""The Cases panel: the project's scans, viewing them, and drawing on them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import napari
from qtpy.QtWidgets import QComboBox

from napari_causaug.errors import CausaugError, Progress
from napari_causaug.imaging.finding import read_either
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Modality
from napari_causaug.inference.batch import expand
from napari_causaug.project.case import Split
from napari_causaug.project.dataset import is_dataset
from napari_causaug.project.intake import take_in
from napari_causaug.project.project import Project
from napari_causaug.widgets.drawing import Drawing
from napari_causaug.widgets.opened import Opened
from napari_causaug.widgets.panel import Panel
from napari_causaug.widgets.parts import Table, ask_files, ask_folder, button, drop_zone, offer, row, text
from napari_causaug.widgets.views import Views


class CasesPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.setAcceptDrops(True)
        self.title, self.hint, self.unsaved = text(), drop_zone(""), text()
        self.table = Table("Case", "Modality", "Split", "State", rows=6)
        self.table.cellClicked.connect(lambda number, _: self.open_case(self.bench.cases[number].name))
        self.previous, self.next = button("<", lambda: self.step(-1)), button(">", lambda: self.step(1))
        self.modality, self.split = QComboBox(), QComboBox()
        self.modality.addItems(get_args(Modality))
        self.split.addItems(get_args(Split))
        self.modality.textActivated.connect(self._set_modality)
        self.split.textActivated.connect(self._set_split)
        self.approve_button = button("Approve", self.approve)
        self.views, self.drawing = Views(self.bench), Drawing(self.bench, self.activity)
        new = button(
            "New project…", lambda: ask_folder(self, "Choose an empty folder for the project", self.create_project)
        )
        open_ = button("Open…", lambda: ask_folder(self, "Choose a project's folder", self.open_project))
        add = button(
            "Add files…",
            lambda: ask_files(self, "Choose scans or masks", self.receive),
            "Or drop scans, masks, folders or a dataset on this panel.",
        )
        steering = row(self.previous, self.next, self.modality, self.split, self.approve_button)
        self.arrange(
            row(new, open_, add), self.title, self.hint, self.table, steering, self.views, self.drawing, self.unsaved
        )

    def refresh(self) -> None:
        bench, case = self.bench, self.bench.case
        counts = f"Cases: {len(bench.cases)}. To learn from: {sum(each.teaches for each in bench.cases)}."
        self.title.setText(f"{bench.project.folder.name}. {counts}" if bench.project else "No project is open.")
        self.hint.setText(
            "Drop scans, masks or a whole dataset here."
            if bench.project
            else "Create a project to keep scans and train on them,\nor drop one scan here to look at it."
        )
        self.hint.setVisible(not bench.cases)
        self.table.setVisible(bool(bench.cases))
        self.table.fill(
            [(each.name, each.modality or "", each.split, each.state) for each in bench.cases],
            bench.cases.index(case) if case else None,
        )
        for control, way in ((self.previous, "previous"), (self.next, "next")):
            offer(control, "" if bench.cases else "Add scans to a project first.", f"The {way} case")
        closed = "" if case else "Click a case first."
        offer(self.modality, closed, "What kind of scan this is")
        offer(self.split, closed, "Train learns from it, validate checks on it, and test is never opened.")
        stored = bench.opened is not None and bench.opened.is_stored
        obstacle = (
            closed
            or ("" if stored else "Approve this prediction in the Segment panel.")
            or ("It is approved." if case and case.state == "approved" else "")
        )
        offer(self.approve_button, obstacle, "The mask is right, and may be learned from.")
        if case:
            self.modality.setCurrentText(case.modality or "other")
            self.split.setCurrentText(case.split)
        self.unsaved.setText(
            f"This mask is in no project. Until you save it, a copy is kept at {bench.recovery_file}"
            if bench.recovery_file
            else ""
        )
        self.unsaved.setVisible(bool(bench.recovery_file))

    def create_project(self, folder: Path, dropped: Sequence[Path] = ()) -> None:
        self.activity.run(lambda progress: Project.create(folder), lambda project: self._enter(project, dropped))

    def open_project(self, folder: Path) -> None:
        def work(progress: Progress) -> tuple[Project, Opened | None]:
            project = Project(folder)
            return project, self._load(project, project.cases[0].name, progress) if project.cases else None

        def show(found: tuple[Project, Opened | None]) -> None:
            self._enter(found[0])
            self._show((found[1], ()))

        self.activity.run(work, show)

    def _enter(self, project: Project, dropped: Sequence[Path] = ()) -> None:
        self.bench.set_project(project)
        if dropped:
            self.receive(dropped)

    def _load(self, project: Project, name: str, progress: Progress) -> Opened:
        self.bench.save_edits()
        return Opened.of_case(project, name, project.read_scan(name, progress))

    def _show(self, found: tuple[Opened | None, Sequence[str]]) -> None:
        if found[0]:
            self.bench.show(found[0])
        self.activity.say(*dict.fromkeys(found[1][:6]), f"And {len(found[1]) - 6} more." if len(found[1]) > 6 else "")

    def open_case(self, name: str) -> None:
        project = self.bench.project
        assert project
        self.activity.run(lambda progress: (self._load(project, name, progress), ()), self._show)

    def step(self, way: int) -> None:
        cases, case = self.bench.cases, self.bench.case
        self.open_case(cases[(cases.index(case) + way) % len(cases) if case else 0].name)

    def receive(self, paths: Sequence[Path]) -> None:
        project, case = self.bench.project, self.bench.case

        def add(progress: Progress, **choice: int) -> tuple[Opened | None, list[str]]:
            assert project
            self.bench.save_edits()
            name, notes = take_in(project, paths, case.name if case else None, progress, **choice)
            return self._load(project, name, progress) if name else None, notes

        if len(paths) == 1 and Project.is_at(paths[0]):
            self.open_project(paths[0])
        elif project:
            self.activity.run(add, self._show)
        elif any(map(is_dataset, paths)):
            ask_folder(
                self,
                "A dataset needs a project: choose an empty folder for it",
                lambda folder: self.create_project(folder, paths),
            )
        else:
            self.look_at(paths)

    def look_at(self, paths: Sequence[Path]) -> None:
        """Show one scan, and perhaps its mask, without adding them to a project."""
        shown = self.bench.scan

        def work(progress: Progress, **choice: Any) -> tuple[Opened, Sequence[str]]:
            self.bench.save_edits()
            found, scan, mask = expand(paths, keep_masks=True), shown, None
            for number, path in enumerate(found):
                each = read_either(path, scan, progress=progress, **choice) if len(found) < 3 else None
                if each is None or (number and isinstance(each, Scan)):
                    raise CausaugError("Several scans need a project; create one, and drop them again.")
                scan, mask = (each, None) if isinstance(each, Scan) else (scan, each)
            if scan is None:
                raise CausaugError(f"{found[0]} is a mask; open its scan first.")
            return Opened.of(scan, mask), scan.notes + (mask.notes if mask else ())

        self.activity.run(work, self._show)

    def approve(self) -> None:
        project, case, get_mask = self.bench.project, self.bench.case, self.bench.mask_getter()
        assert project
        assert case

        def work(progress: Progress) -> None:
            self.bench.save_edits()
            mask = get_mask()
            if not (mask.labels.any() or mask.geometry.is_flat):
                raise CausaugError("Nothing is drawn on this scan yet.")
            project.approve(case.name, mask)

        self.activity.run(work, lambda _: self.bench.reload())

    def _set_split(self, split: Split) -> None:
        project, case = self.bench.project, self.bench.case
        if project and case:
            self.activity.run(lambda progress: project.set_split(case.name, split), lambda _: self.bench.reload())

    def _set_modality(self, modality: Modality) -> None:
        project, case, scan = self.bench.project, self.bench.case, self.bench.scan

        def work(progress: Progress) -> tuple[Opened, Sequence[str]]:
            assert project
            assert case
            assert scan
            self.bench.save_edits()
            project.update_case(case.name, modality=modality)
            return Opened.of_case(project, case.name, replace(scan, modality=modality)), ()

        self.activity.run(work, self._show)
