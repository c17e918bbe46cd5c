"""The Train panel."""

import napari
from qtpy.QtWidgets import QComboBox, QLineEdit

from napari_causaug.plan.catalog import METHODS, STYLES
from napari_causaug.plan.settings import DEFAULT_MINUTES, Placement, TrainSettings
from napari_causaug.project.project import Project
from napari_causaug.widgets import job_actions
from napari_causaug.widgets.forms import Form, StyleChoice
from napari_causaug.widgets.model_list import ModelList
from napari_causaug.widgets.panel import NO_PROJECT, Panel
from napari_causaug.widgets.parts import button, column, fold, heading, offer, row, text

_EXPERT = {
    "recipe": "Recipe",
    "plane": "Plane",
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
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.summary, self.styles = text(), StyleChoice(list(STYLES), ["tissue"])
        self.form = Form(
            TrainSettings, {"minutes": "Minutes", "method": "Method", "device": "Device"}, method=list(METHODS)
        )
        self.form.fields["minutes"].native.setPlaceholderText(f"{DEFAULT_MINUTES:g}")
        self.expert, self.gpus, self.cluster = (
            Form(TrainSettings, _EXPERT),
            Form(Placement, {"gpus": "GPUs"}),
            Form(Placement, _CLUSTER),
        )
        self.parent_model = ModelList(self.state, "parent_model", "Nothing: learn afresh")
        self.name, self.where = QLineEdit(), QComboBox()
        self.name.setPlaceholderText("model")
        self.where.addItem("This computer", "background")
        self.where.addItem("A Slurm cluster", "slurm")
        self.where.currentIndexChanged.connect(self.cluster.setVisible)
        self.start_button = button("Start training", self.start)
        self._project: Project | None = None
        rows = []
        for title, control in (("Model name", self.name), ("Start from", self.parent_model), ("Run on", self.where)):
            label = text(title)
            label.setFixedWidth(110)
            rows.append(row(label, control))
        about = text(
            "Each slice is also shown in another look, so that the model learns anatomy and not the modality. For "
            "X-rays from CT, choose projection."
        )
        self.arrange(
            self.summary,
            column(*rows, self.form, self.cluster),
            heading("Styles"),
            about,
            self.styles,
            self.start_button,
            fold("Expert settings", self.gpus, self.expert),
        )
        self.cluster.hide()

    def refresh(self) -> None:
        project, taught = self.state.project, [case for case in self.state.cases if case.teaches]
        training, checking = (sum(case.split == split for case in taught) for split in ("train", "validate"))
        undrawn = "" if training else "Draw on a scan in the Cases panel, or approve a prediction, first."
        obstacle = undrawn if project else NO_PROJECT
        waiting = sum(case.state == "predicted" for case in self.state.cases)
        left_out = f" Left out, as not approved: {waiting}." if waiting else ""
        self.summary.setText(
            obstacle
            or f"{project and project.folder.name}. Scans to learn from: {training}. To check on: {checking}.{left_out}"
        )
        offer(self.start_button, obstacle, "Training goes on when you close the viewer.")
        if project and project is not self._project:
            self._project = project
            self.activity.courier.fetch(
                lambda: project.settings("train", TrainSettings), self._show_settings, self.activity.report
            )

    def _show_settings(self, settings: TrainSettings) -> None:
        self.form.show_settings(settings)
        self.expert.show_settings(settings)
        self.styles.choose(settings.style)

    def start(self) -> None:
        values = self.form.values() | self.expert.values() | {"style": self.styles.chosen}
        where = (
            self.gpus.values()
            | (self.cluster.values() if self.where.currentIndex() else {})
            | {"on": self.where.currentData()}
        )
        if not self.activity.busy:  # A double click is one start.
            self.activity.run(job_actions.train(self.state, self.name.text(), values, where))
