"""The Jobs panel: what runs, how far it is, and what came of it."""

from collections.abc import Callable

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QGuiApplication, QImage, QPixmap
from qtpy.QtWidgets import QLabel, QPlainTextEdit
from typing_extensions import override

from napari_causaug.api.bug_report import bug_report
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.records import Status, time_words
from napari_causaug.widgets import job_actions
from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.chart import Chart
from napari_causaug.widgets.panel import WIDTH, Panel
from napari_causaug.widgets.parts import Table, button, column, fitted, fold, offer, row, text
from napari_causaug.widgets.task import Message, Task

_POLL_MS = 1000


class JobsPanel(Panel):
    """Reads the job folders each second, while it is in sight."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        jobs = self.state.jobs
        self.table = Table("Job", "State", "Done", "Left", rows=5)
        self.table.cellClicked.connect(lambda number, _: self.state.set(job=list(jobs.overview.jobs)[number].folder))
        self.detail, self.preview, self.log = text(), QLabel(), QPlainTextEdit()
        self.preview.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.log.setReadOnly(True)
        self.log.setPlaceholderText("Nothing has been logged.")
        self.loss, self.dice = Chart("Loss", "#e8833a"), Chart("Validation Dice", "#3fa0e8")
        self.stop_button = button("Stop", lambda: self._act(job_actions.stop))
        self.resume_button = button("Resume", lambda: self._act(job_actions.resume))
        self.use_button = button("Use this model", self.use_model)
        self.report_button = button(
            "Copy a report for a bug",
            self.copy_report,
            "Versions, devices and where the last error arose. No patient data.",
        )
        self._curves = row(self.loss, self.dice)
        self._details = column(self._curves, self.preview, fold("Log", self.log))
        self.arrange(
            self.table,
            row(self.stop_button, self.resume_button, self.use_button),
            self.detail,
            self._details,
            self.report_button,
        )
        timer = QTimer(self)
        timer.timeout.connect(lambda: None if self.visibleRegion().isEmpty() else self.refresh())
        timer.start(_POLL_MS)
        jobs.changed.connect(self._show)
        self._show()

    @override
    def refresh(self) -> None:
        self.activity.dispatcher.poll(self.state.jobs.poll, self.activity.report)

    def _show(self) -> None:
        overview = self.state.jobs.overview
        job, spec = overview.selected, overview.spec
        rows = [(each.name, at.state, f"{at.share:.0%}", _time_left(at)) for each, at in overview.jobs.items()]
        self.table.fill(rows, list(overview.jobs).index(job) if job else None)
        status = overview.jobs[job] if job else Status(state="done")
        none = "" if job else "There are no jobs yet. Start one in the Train panel."
        outcome = {"done": f"Wrote {spec and spec.output}", "stopped": "Stopped. Resume goes on from its checkpoint."}
        self.detail.setText(none or status.describe() or outcome.get(status.state, ""))
        idle = "" if status.is_active else "It is not running."
        offer(self.stop_button, none or idle, "Save a checkpoint, and end.")
        not_stopped = f"It is {status.state}." if status.is_active or status.state == "done" else ""
        offer(self.resume_button, none or not_stopped, "Go on from the last checkpoint.")
        offer(self.use_button, "" if overview.model else "Select a finished training.", "Segment with it.")
        self._details.setVisible(job is not None)
        self._curves.setVisible(spec is not None and spec.stage not in ("generate", "segment"))
        if not self.visibleRegion().isEmpty():  # Behind another tab, pyqtgraph need not load.
            self.loss.show_values(overview.loss)
            self.dice.show_values(overview.dice)
        self.preview.setPixmap(fitted(QPixmap.fromImage(QImage.fromData(overview.preview)), WIDTH - 60, 200))
        if overview.log != self.log.toPlainText():
            self.log.setPlainText(overview.log)
            self.log.verticalScrollBar().setValue(self.log.verticalScrollBar().maximum())

    def _act(self, action: Callable[[Job], Task]) -> None:
        if job := self.state.jobs.overview.selected:
            self.activity.run(action(job))

    def copy_report(self) -> None:
        """Put it on the clipboard."""
        scan = self.state.scan
        traces = {"The last error": Activity.last_trace, "The selected job": self.state.jobs.overview.log}

        def copy(report: str) -> Message:
            QGuiApplication.clipboard().setText(report)
            return Message(["Copied. It holds no name, path or image; paste it into your message."])

        self.activity.run(Task(lambda progress: bug_report(scan, traces), copy))

    def use_model(self) -> None:
        """Segment with the model that the selected job made."""
        self.state.set(model=self.state.jobs.overview.model)
        self.bring_up("Segment")


def _time_left(status: Status) -> str:
    return time_words(status.seconds_left) if status.state == "running" and status.seconds_left else ""
