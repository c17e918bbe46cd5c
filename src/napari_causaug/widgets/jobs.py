"""The Jobs panel: what runs, how far it is, and what came of it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QLabel, QPlainTextEdit

from napari_causaug.errors import CausaugError
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.records import Status, time_words
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.project.project import Project
from napari_causaug.widgets import job_actions
from napari_causaug.widgets.chart import Curve
from napari_causaug.widgets.panel import WIDTH, Panel
from napari_causaug.widgets.parts import Table, button, column, fold, offer, row, text
from napari_causaug.widgets.recent import Recent
from napari_causaug.widgets.task import Task

_POLL_MS = 1000
_LOG_BYTES = 6000


@dataclass(frozen=True)
class Overview:
    """All that the panel shows, read off the event loop: a cluster may be slow to answer."""

    jobs: dict[Job, Status] = field(default_factory=dict)
    selected: Job | None = None
    work: StageSpec | None = None
    loss: dict[int, float] = field(default_factory=dict)
    dice: dict[int, float] = field(default_factory=dict)
    log: str = ""
    preview: QImage = field(default_factory=QImage)

    @classmethod
    def read(cls, project: Project | None, selected: Job | None) -> "Overview":
        jobs: dict[Job, Status] = {}
        for job in [*(Job.all_in(project.folder.resolve()) if project else ()), *map(Job, Recent.load().jobs)]:
            with suppress(CausaugError):  # It is being deleted, or is of a newer release.
                jobs |= {job: job.status} if job.exists else {}
        selected = selected if selected in jobs else next(iter(jobs), None)
        if selected is None:
            return cls()
        log = selected.log.read_bytes()[-_LOG_BYTES:].decode(errors="replace") if selected.log.is_file() else ""
        return cls(
            jobs,
            selected,
            selected.spec.work,
            selected.metrics("loss"),
            selected.metrics("dice"),
            log,
            QImage(str(selected.preview)),
        )


class JobsPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.overview, self._polling = Overview(), False
        self.table = Table("Job", "State", "Done", "Left", rows=5)
        self.table.cellClicked.connect(lambda number, _: self.state.set(job=list(self.overview.jobs)[number].folder))
        self.detail, self.preview, self.log = text(), QLabel(), QPlainTextEdit()
        self.preview.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.log.setReadOnly(True)
        self.log.setPlaceholderText("Nothing has been logged.")
        self.loss, self.dice = Curve("Loss", "#e8833a"), Curve("Validation Dice", "#3fa0e8")
        self.stop_button, self.resume_button = (
            button("Stop", lambda: self._act(job_actions.stop)),
            button("Resume", lambda: self._act(job_actions.resume)),
        )
        self.use_button = button("Use this model", self.use_model)
        self._curves = row(self.loss, self.dice)
        self._details = column(self._curves, self.preview, fold("Log", self.log))
        self.arrange(self.table, row(self.stop_button, self.resume_button, self.use_button), self.detail, self._details)
        timer = QTimer(self)
        timer.timeout.connect(lambda: None if self.visibleRegion().isEmpty() else self.refresh())
        timer.start(_POLL_MS)
        self._show(self.overview)

    def refresh(self) -> None:
        project, wanted = self.state.project, self.state.job

        def arrived(found: Overview | Exception) -> None:
            self._polling = False
            if isinstance(found, Exception):
                self.activity.report(found)
            elif (project, wanted) != (self.state.project, self.state.job):
                self.refresh()
            else:
                self._show(found)

        if not self._polling:
            self._polling = True
            self.activity.courier.fetch(
                lambda: Overview.read(project, Job(wanted) if wanted else None), arrived, arrived
            )

    def _show(self, overview: Overview) -> None:
        self.overview, job, work = overview, overview.selected, overview.work
        rows = [
            (
                each.name,
                status.state,
                f"{status.share:.0%}",
                time_words(status.seconds_left) if status.state == "running" and status.seconds_left else "",
            )
            for each, status in overview.jobs.items()
        ]
        self.table.fill(rows, list(overview.jobs).index(job) if job else None)
        status, none = (
            overview.jobs[job] if job else Status(state="done"),
            "" if job else "There are no jobs yet. Start one in the Train panel.",
        )
        outcome = {"done": f"Wrote {work and work.output}", "stopped": "Stopped. Resume goes on from its checkpoint."}
        self.detail.setText(none or status.describe() or outcome.get(status.state, ""))
        offer(
            self.stop_button, none or ("" if status.is_active else "It is not running."), "Save a checkpoint, and end."
        )
        offer(
            self.resume_button,
            none or (f"It is {status.state}." if status.is_active or status.state == "done" else ""),
            "Go on from the last checkpoint.",
        )
        offer(
            self.use_button,
            "" if work and work.stage == "train" and status.state == "done" else "Select a finished training.",
            "Segment with it.",
        )
        self._details.setVisible(job is not None)
        self._curves.setVisible(work is not None and work.stage not in ("generate", "segment"))
        self.loss.show_values(overview.loss)
        self.dice.show_values(overview.dice)
        picture = overview.preview
        self.preview.setPixmap(
            QPixmap()
            if picture.isNull()
            else QPixmap.fromImage(
                picture.scaled(
                    WIDTH - 60, 200, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
                )
            )
        )
        if overview.log != self.log.toPlainText():
            self.log.setPlainText(overview.log)
            self.log.verticalScrollBar().setValue(self.log.verticalScrollBar().maximum())

    def _act(self, action: Callable[[Job], Task]) -> None:
        if job := self.overview.selected:
            self.activity.run(action(job))

    def use_model(self) -> None:
        if work := self.overview.work:
            self.state.set(model=work.output)
            self.bring_up("Segment")
