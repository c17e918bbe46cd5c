"""The Cases panel: the project's scans, viewing them, and drawing on them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import napari
from qtpy.QtWidgets import QMenu, QPushButton, QSizePolicy
from typing_extensions import override

from napari_causaug.project.history import EarlierMask, earlier_masks
from napari_causaug.widgets import case_actions as actions
from napari_causaug.widgets.drawing import DrawingTools
from napari_causaug.widgets.panel import Panel
from napari_causaug.widgets.parts import ask_files, ask_folder, button, drop_zone, offer, row, show_text, text
from napari_causaug.widgets.reviewing import ReviewTools
from napari_causaug.widgets.views import ViewControls


class CasesPanel(Panel):
    """Takes drops of scans, masks, datasets and projects."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.setAcceptDrops(True)
        self.title, self.hint, self.unsaved = text(), drop_zone(""), text()
        self.review = ReviewTools(self.canvas, self.activity)
        self.earlier_button, self.earlier = QPushButton("Earlier masks"), QMenu(self)
        self.earlier_button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.earlier_button.setMenu(self.earlier)
        self.earlier.aboutToShow.connect(self._list_earlier_masks)
        self.views, self.drawing = ViewControls(self.canvas, self.activity), DrawingTools(self.canvas, self.activity)
        new = button(
            "New project…", lambda: ask_folder(self, "Choose an empty folder for the project", self.create_project)
        )
        open_ = button("Open…", lambda: ask_folder(self, "Choose a project's folder", self.open_project))
        add = button(
            "Add files…",
            lambda: ask_files(self, "Choose scans or masks", self.receive),
            "Or drop scans, masks, folders or a dataset on this panel.",
        )
        self.arrange(
            row(new, open_, add),
            row(self.title, self.earlier_button),
            self.hint,
            self.review,
            self.views,
            self.drawing,
            self.unsaved,
        )

    @override
    def refresh(self) -> None:
        state, case, document = self.state, self.state.case, self.state.masked
        counts = f"Cases: {len(state.cases)}. To learn from: {sum(each.is_ground_truth for each in state.cases)}."
        self.title.setText(f"{state.project.folder.name}. {counts}" if state.project else "No project is open.")
        self.hint.setText(
            "Drop scans, masks or a whole dataset here."
            if state.project
            else "Create a project to keep scans and train on them,\nor drop one scan here to look at it."
        )
        self.hint.setVisible(not state.cases)
        offer(self.earlier_button, "" if case else "Click a case first.", "Bring back a mask that this case has had.")
        kept = document and document.recovery_file
        said = f"This mask is in no project. Until you save it, a copy is kept at {kept}"
        show_text(self.unsaved, said if kept else "")

    def _list_earlier_masks(self) -> None:
        self.earlier.clear()
        case = self.state.case
        for each in earlier_masks(case.mask) if case and case.mask else ():
            self.earlier.addAction(f"As it was until {each.replaced}", partial(self._restore, each))
        if self.earlier.isEmpty():
            self.earlier.addAction("None has been replaced").setEnabled(False)

    def _restore(self, earlier: EarlierMask, *_: object) -> None:
        self.activity.run(actions.restore_mask(self.state, earlier))

    def create_project(self, folder: Path) -> None:
        """Make a project in an empty folder, and enter it."""
        self.activity.run(actions.create_project(self.state, folder))

    def open_project(self, folder: Path) -> None:
        """Enter a project, and show its first case."""
        self.activity.run(actions.open_project(self.state, folder))

    def open_case(self, name: str) -> None:
        """Show the case with this id or name."""
        self.activity.run(actions.open_case(self.state, name))

    @override
    def receive(self, paths: Sequence[Path]) -> None:
        self.activity.run(actions.receive(self.state, paths))
