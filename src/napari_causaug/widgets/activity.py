"""Work off the event loop, with its progress, a Cancel button, and its outcome in a sentence."""

import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QDialog, QProgressBar, QWidget

from napari_causaug.errors import Cancelled, CausaugError, first_line, silent
from napari_causaug.widgets.parts import ask_folder, button, column, row, text
from napari_causaug.widgets.questions import QUESTIONS, dialog_for
from napari_causaug.widgets.task import Message, NeedsFolder, Task

T = TypeVar("T")
_REPAINT_SECONDS = 0.1
"""The bar repaints at once, and keeps the interpreter from the work meanwhile."""


class Dispatcher(QObject):
    """Carries calls from any thread to the event loop, for as long as its parent lives.

    Its threads are daemons. A busy `thread_worker` of superqt or napari would keep the window from closing.
    """

    _arrived = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._polling: set[object] = set()
        self._arrived.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def _deliver(self, call: Callable[[], object]) -> None:
        call()

    def send(self, call: Callable[..., object], *arguments: object) -> None:
        """Have the event loop make this call, later."""
        with suppress(RuntimeError):  # The window has closed.
            self._arrived.emit(partial(call, *arguments))

    def fetch(self, work: Callable[[], T], then: Callable[[T], object], failed: Callable[[Exception], object]) -> None:
        """Do `work` on a new thread; the event loop then gets its result or its error."""

        def run() -> None:
            try:
                self.send(then, work())
            except Exception as error:
                self.send(failed, error)

        threading.Thread(target=run, daemon=True).start()

    def run(self, task: Task, failed: Callable[[Exception], object], done: Callable[[], object] = lambda: None) -> None:
        """Run a task that the user did not ask for, and so does not watch."""

        def finish(result: object) -> None:
            outcome = task.then(result)
            if isinstance(outcome, Task):
                self.run(outcome, failed, done)
            else:
                done()

        self.fetch(lambda: task.work(silent), finish, failed)

    def poll(self, make: Callable[[], Task], failed: Callable[[Exception], object]) -> None:
        """Run the task that `make` gives, unless its last one is still under way."""

        def fail(error: Exception) -> None:
            self._polling.discard(make)
            failed(error)

        if make not in self._polling:
            self._polling.add(make)
            self.run(make(), fail, lambda: self._polling.discard(make))


class Activity(QWidget):
    """One piece of work at a time. A new one cancels the one before, whose result is then dropped."""

    ended = Signal(object)
    """With the `Message` of a task that ran to its end."""
    last_trace = ""
    """The traceback of the last error that any panel has shown."""

    def __init__(self) -> None:
        super().__init__()
        self.dispatcher = Dispatcher(self)
        self._current: threading.Event | None = None
        self.bar, self.message = QProgressBar(), text()
        self.cancel_button = button("Cancel", self.cancel)
        self.dialog: QDialog | None = None
        """The last question."""
        self._progress_row = row(self.bar, self.cancel_button)
        column(self._progress_row, self.message, on=self)
        self._progress_row.hide()
        self.message.hide()

    @property
    def busy(self) -> bool:
        """Whether a task is under way. An open question is not one."""
        return self._current is not None

    def tell(self, *sentences: str, alarm: bool = False) -> None:
        """Replace the message; with no sentence, hide it."""
        self.message.setText("\n".join(filter(None, sentences)))
        self.message.setStyleSheet("border-left: 3px solid #e5534b; padding-left: 4px" if alarm else "")
        self.message.setVisible(any(sentences))

    def cancel(self) -> None:
        """Drop the task under way. Its work ends at its next report of progress."""
        if self._current:
            self._current.set()
            self._end()
            self.tell("Cancelled.")

    def _end(self) -> None:
        self._current = None
        self._progress_row.hide()

    def run(self, task: Task) -> None:
        """Start `task`, and ask the user any question that it raises."""
        self.cancel()
        self._current = cancelled = threading.Event()
        self.tell()
        self.bar.setValue(0)
        self._progress_row.show()
        due, shown = 0.0, ""

        def show(percent: int, activity: str) -> None:
            if self._current is cancelled:
                self.bar.setValue(percent)
                self.bar.setFormat(activity.replace("%", ""))

        def progress(share: float, activity: str) -> None:
            nonlocal due, shown
            if cancelled.is_set():
                raise Cancelled
            if (now := time.monotonic()) >= due or activity != shown:
                due, shown = now + _REPAINT_SECONDS, activity
                self.dispatcher.send(show, round(100 * share), activity)

        def finish(result: object) -> None:
            if self._current is not cancelled:
                return
            self._end()
            try:
                outcome = task.then(result) or Message()
            except CausaugError as error:
                self.report(error)
                return
            if isinstance(outcome, Task):
                self.run(outcome)
                return
            if outcome.text:
                self.tell(outcome.text, alarm=outcome.alarm)
            self.ended.emit(outcome)

        def answered(**answer: object) -> None:
            self.run(replace(task, work=partial(task.work, **answer)))

        def fail(error: Exception) -> None:
            if self._current is not cancelled:
                return
            self._end()
            if isinstance(error, NeedsFolder):
                ask_folder(self, str(error), lambda folder: answered(folder=folder))
            elif isinstance(error, QUESTIONS):
                if hasattr(error, "cause"):
                    self.tell(f"{error.cause}.", alarm=True)
                self.dialog = dialog_for(error, self, answered)
                self.dialog.open()
            else:
                self.report(error)

        self.dispatcher.fetch(lambda: task.work(progress), finish, fail)
        task.meanwhile()

    def report(self, error: Exception) -> None:
        """Tell a user's mistake in its sentence, and raise anything else again."""
        Activity.last_trace = "".join(traceback.format_exception(error))
        self.tell(str(error) if isinstance(error, CausaugError) else f"{first_line(error)}.", alarm=True)
        if not isinstance(error, CausaugError | OSError):
            raise error  # A fault of ours: napari shows it with its traceback.
