"""What commands show on the terminal. Users' text is printed as it is, never as markup."""

import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_causaug.errors import Progress

_LOG_SECONDS = 15


def note(*lines: str) -> None:
    """Print to standard error, which leaves standard output to the result."""
    for line in filter(None, lines):
        print(line, file=sys.stderr)


def quoted(path: Path) -> str:
    """As one word of a command, in this system's shell. Double quotes suit both cmd.exe and PowerShell."""
    return f'"{path}"' if sys.platform == "win32" else shlex.quote(str(path))


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Left-aligned columns, each as wide as its widest cell."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        shown = time.monotonic()

        def log(share: float, activity: str) -> None:
            nonlocal shown
            if time.monotonic() > shown + _LOG_SECONDS:
                shown = time.monotonic()
                note(f"{activity}: {share:.0%}")

        yield log
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True, refresh_per_second=2) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda share, activity: bar.update(task, completed=share, description=activity)
