"""Work off the event loop, with its progress, a Cancel button, and its outcome in a sentence."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QInputDialog, QProgressBar, QVBoxLayout, QWidget

from napari_causaug.errors import Cancelled, CausaugError, first_line
from napari_causaug.imaging.formats.stored import SeveralScans
from napari_causaug.widgets.parts import button, row, text
from napari_causaug.widgets.picker import picked, scan_picker

T = TypeVar("T")


class Courier(QObject):
    """Carries calls from any thread to the event loop, for as long as its parent lives."""

    _arrived = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._arrived.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def _deliver(self, call: Callable[[], object]) -> None:
        call()

    def send(self, call: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # The window has closed.
            self._arrived.emit(partial(call, *arguments))

    def fetch(self, work: Callable[[], T], then: Callable[[T], object], failed: Callable[[Exception], object]) -> None:
        def run() -> None:
            try:
                self.send(then, work())
            except Exception as error:
                self.send(failed, error)

        threading.Thread(target=run, daemon=True).start()


class Activity(QWidget):
    """One piece of work at a time. A new one cancels the one before, whose result is then dropped."""

    def __init__(self) -> None:
        super().__init__()
        self.courier = Courier(self)
        self._current: threading.Event | None = None
        self.bar, self.message = QProgressBar(), text()
        self.cancel_button = button("Cancel", self.cancel)
        self.picker: QInputDialog | None = None
        self._progress_row = row(self.bar, self.cancel_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self._progress_row, self.message):
            layout.addWidget(widget)
            widget.hide()

    @property
    def busy(self) -> bool:
        return self._current is not None

    def say(self, *sentences: str, alarm: bool = False) -> None:
        self.message.setText("\n".join(filter(None, sentences)))
        self.message.setStyleSheet("border-left: 3px solid #e5534b; padding-left: 4px" if alarm else "")
        self.message.setVisible(any(sentences))

    def cancel(self) -> None:
        if self._current:
            self._current.set()
            self._end()
            self.say("Cancelled.")

    def _end(self) -> None:
        self._current = None
        self._progress_row.hide()

    def run(self, work: Callable[..., T], then: Callable[[T], object] = lambda result: None) -> None:
        """`work` gets a progress callback; and `series` or `frame` too, if the user then has to pick one."""
        self.cancel()
        self._current = cancelled = threading.Event()
        self.say()
        self.bar.setValue(0)
        self._progress_row.show()
        shown: Any = None

        def show(percent: int, activity: str) -> None:
            if self._current is cancelled:
                self.bar.setValue(percent)
                self.bar.setFormat(activity.replace("%", ""))

        def progress(share: float, activity: str) -> None:
            nonlocal shown
            if cancelled.is_set():
                raise Cancelled
            if shown != (shown := (round(100 * share), activity)):
                self.courier.send(show, *shown)

        def finish(result: T) -> None:
            if self._current is cancelled:
                self._end()
                then(result)

        def fail(error: Exception) -> None:
            if self._current is not cancelled:
                return
            self._end()
            if isinstance(error, SeveralScans):
                self.picker = dialog = scan_picker(error, self)
                dialog.accepted.connect(lambda: self.run(partial(work, **{error.option: picked(dialog)}), then))
                dialog.open()
            else:
                self.report(error)

        self.courier.fetch(lambda: work(progress), finish, fail)

    def report(self, error: Exception) -> None:
        self.say(str(error) if isinstance(error, CausaugError) else f"{first_line(error)}.", alarm=True)
        if not isinstance(error, CausaugError | OSError):
            raise error  # A fault of ours: napari shows it with its traceback.
