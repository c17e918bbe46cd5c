"""Errors that are shown to the user as one sentence."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


class CausaugError(Exception):
    """A problem that the user can mend. The message is one sentence with the cause."""


class NeedsConsent(CausaugError):
    """The action goes ahead only if it is called again with `confirmed`. The message says what it would do."""


class NoModelFits(CausaugError):
    """No model was named, and none of the ready ones suits the scan. It gets no mask."""


class Cancelled(Exception):
    """The user asked for the work to end. A progress callback raises it to cancel."""


Progress = Callable[[float, str], None]
"""Told the finished share of the work, from 0 to 1, and what is being done."""


def silent(share: float, activity: str) -> None:
    """The progress callback of a caller that does not watch."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The callback for a step that takes the whole work from `start` to `end`."""
    return lambda share, activity: progress(start + share * (end - start), activity)


def first_line(error: BaseException) -> str:
    """The start of a library's message, without its full stop, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Turn whatever a library raises on a broken file into a sentence that names the file."""
    try:
        yield
    except (CausaugError, Cancelled):
        raise
    except FileNotFoundError as error:
        raise CausaugError(f"{path} does not exist.") from error
    except PermissionError as error:
        raise CausaugError(f"{path} cannot be read: permission denied.") from error
    except MemoryError as error:
        raise CausaugError(f"{path} does not fit in this computer's free memory.") from error
    except Exception as error:
        raise CausaugError(f"{path} is cut short, damaged or not {expected}; copy or export it again.") from error
