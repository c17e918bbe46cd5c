"""The Train panel."""

from functools import partial
from typing import Any

import napari
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QLineEdit
from typing_extensions import override

from napari_causaug.jobs.hardware import probe
from napari_causaug.plan.catalog import METHODS, STYLES
from napari_causaug.plan.settings import DEFAULT_MINUTES, Device
from napari_causaug.widgets import job_actions
from napari_causaug.widgets.forms import Form, StyleChoice
from napari_causaug.widgets.model_list import ModelList
from napari_causaug.widgets.panel import NO_PROJECT, Panel
from napari_causaug.widgets.parts import button, column, fold, heading, offer, text
from napari_causaug.widgets.style_page import usage

_PLACES = [("This computer", "background"), ("A Slurm cluster", "slurm")]
_USUAL = {
    "minutes": "Minutes",
    "method": "Method",
    "device": "Device",
    "use_unlabelled": "Learn from the cases without masks",
}
_EXPERT = {
    "recipe": "Recipe",
    "plane": "Plane",
    "kind": "Structures are",
    "orientation": "Orientation",
    "pixel_mm": "Pixel size, mm",
    "network": "Network",
    "steps": "Steps, not minutes",
    "seed": "Seed",
    "batch": "Batch",
    "precision": "Precision",
    "learning_rate": "Learning rate",
    "source_weight": "Source weight",
    "style_weight": "Style weight",
    "consistency_weight": "Consistency weight",
}
_CLUSTER = {
    "partition": "Partition",
    "account": "Account",
    "nodes": "Nodes",
    "cpus": "Cores",
    "memory": "Memory",
    "time_limit": "Time limit, minutes",
    "prefix": "Prefix",
    "python": "Python",
}


class TrainPanel(Panel):
    """The project's training settings, where to run, and the button that starts the job."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        draft, placement = self.state.drafts["train"], self.state.placement
        self.summary, self.styles = text(), StyleChoice(list(STYLES), draft.values["style"])
        self.styles.edited.connect(partial(draft.edit, "style"))
        minutes = {"start": DEFAULT_MINUTES, "automatic": f"automatic ({DEFAULT_MINUTES:g})"}
        self.form = Form(draft, _USUAL, method={"enum": list(METHODS)}, minutes=minutes)
        steps = {"start": 1000, "automatic": "by the clock"}
        self.expert = Form(
            draft, _EXPERT, steps=steps, pixel_mm={"start": 2.0}, batch={"start": 16}, learning_rate={"start": 0.001}
        )
        self.where = Form(placement, {"on": "Run on"}, on={"enum": _PLACES, "description": "Where the job runs."})
        self.gpus, self.cluster = Form(placement, {"gpus": "GPUs"}), Form(placement, _CLUSTER)
        self.name, self.parent_model = QLineEdit(), ModelList(self.state, "parent_model", "Nothing: learn afresh")
        self.name.setPlaceholderText("model")
        self.where.add_row("Model name", self.name, "Its file's name in the project's folder of models.", 0)
        self.where.add_row("Start from", self.parent_model, "A model to improve.", 1)
        self.start_button = button("Start training", self.start)
        self.device, self.style_set, self._asked_for = text(), text(), ""
        self.plan_button = button("Show the plan", self.show_plan)
        about = text(
            "Each slice is also shown in another style, so that the model learns anatomy and not the modality. For "
            "X-rays from CT, choose projection."
        )
        self.arrange(
            self.summary,
            column(self.where, self.form, self.cluster),
            heading("Styles"),
            about,
            self.styles,
            self.style_set,
            self.device,
            self.start_button,
            fold("Expert settings", self.plan_button, self.gpus, self.expert),
        )
        for each in (draft, placement, self.state.style_page):
            each.changed.connect(self._show_drafts)
        self._show_drafts()

    def _show_drafts(self) -> None:
        self.cluster.setVisible(on_cluster := self.state.placement.values["on"] == "slurm")
        self.device.setVisible(not on_cluster)
        self._find_device(self.state.drafts["train"].values["device"])
        self._count_styled_images()
        with self.styles.edited.blocked():
            self.styles.choose(self.state.drafts["train"].values["style"])

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._show_drafts()

    def _count_styled_images(self) -> None:
        project, values = self.state.project, self.state.drafts["train"].values
        is_used = any(STYLES[name].needs_style_set for name in values["style"] if name in STYLES)
        self.style_set.setVisible(bool(project and is_used))
        if project and is_used:
            count = partial(usage, project.styles, values["min_style_score"])
            self.activity.dispatcher.fetch(count, self.style_set.setText, self.activity.report)

    def _find_device(self, wanted: Device) -> None:
        """It may take seconds, and so waits until the panel is in sight."""

        def show(words: object) -> None:
            if self._asked_for == wanted:
                self.device.setText(str(words))

        if self._asked_for != wanted and self.isVisible():
            self._asked_for = wanted
            self.device.setText("Looking for a GPU…")
            self.activity.dispatcher.fetch(lambda: probe(wanted).describe(), show, show)

    @override
    def refresh(self) -> None:
        project, taught = self.state.project, [case for case in self.state.cases if case.is_ground_truth]
        training, checking = (sum(case.split == split for case in taught) for split in ("train", "validate"))
        undrawn = "" if training else "Draw on a scan in the Cases panel, or approve a prediction, first."
        obstacle = undrawn if project else NO_PROJECT
        waiting = sum(case.state == "predicted" for case in self.state.cases)
        left_out = f" Without a mask: {bare}." if (bare := len(self.state.cases) - len(taught) - waiting) else ""
        left_out += f" Left out, as not approved: {waiting}." if waiting else ""
        self.summary.setText(
            obstacle
            or f"{project and project.folder.name}. Scans to learn from: {training}. To check on: {checking}.{left_out}"
        )
        offer(self.start_button, obstacle, "Training goes on when you close the viewer.")
        offer(self.plan_button, obstacle, "What training takes your structures for, and how it will slice the scans.")

    def _values(self) -> dict[str, Any]:
        return self.form.values() | self.expert.values() | {"style": self.state.drafts["train"].values["style"]}

    def show_plan(self) -> None:
        """Of the settings on show. Nothing is trained or kept."""
        self.activity.run(job_actions.show_plan(self.state, self._values()))

    def start(self) -> None:
        """Train with the settings on show, which the project then keeps."""
        where = self.where.values() | self.gpus.values()
        where |= self.cluster.values() if where["on"] == "slurm" else {}
        if not self.activity.busy:  # A double click is one start.
            self.activity.run(job_actions.train(self.state, self.name.text(), self._values(), where))
