"""A user's action in two parts: slow work on any thread, and then a change of the viewer's state on its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_causaug.errors import CausaugError, silent

_SHOWN_LINES = 6


@dataclass(frozen=True)
class Message:
    """What to tell the user of a finished action."""

    lines: Sequence[str] = ()
    alarm: bool = False
    job: Path | None = None
    """The folder of a job that it started."""

    @property
    def text(self) -> str:
        """The first few distinct lines, and a count of the rest."""
        lines = list(dict.fromkeys(filter(None, self.lines)))
        more = [f"And {len(lines) - _SHOWN_LINES} more."] if len(lines) > _SHOWN_LINES else []
        return "\n".join([*lines[:_SHOWN_LINES], *more])


@dataclass(frozen=True)
class Task:
    """`work` may raise a question, such as `WouldReplace`; it is then called again with the answer as a keyword."""

    work: Callable[..., Any]
    """Gets a progress callback. It changes files, but never the viewer's state."""
    then: Callable[[Any], "Message | Task | None"] = lambda result: None
    """Gets the result of `work`, unless the task was cancelled."""
    meanwhile: Callable[[], object] = lambda: None
    """Runs on the state's thread once `work` has started."""

    def followed_by(self, last: "Task") -> "Task":
        """With one more task after all that follows from this one. This one's message is told at the very end."""

        def then(result: Any) -> Task:
            outcome = self.then(result)
            if isinstance(outcome, Task):
                return outcome.followed_by(last)
            return last.saying(outcome) if outcome else last

        return replace(self, then=then)

    def saying(self, message: Message) -> "Task":
        """With `message` before whatever it has to say itself."""

        def then(result: Any) -> Message | Task:
            outcome = self.then(result) or Message()
            if isinstance(outcome, Task):
                return outcome.saying(message)
            return replace(outcome, lines=[*message.lines, *outcome.lines])

        return replace(self, then=then)

    def run(self, **answers: object) -> Message:
        """Do it, and all that follows from it, on this thread."""
        self.meanwhile()
        outcome = self.then(self.work(silent, **answers))
        return outcome.run(**answers) if isinstance(outcome, Task) else outcome or Message()


class NeedsFolder(CausaugError):
    """A question that is answered with `folder`."""
