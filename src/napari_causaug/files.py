"""Writing files so that a crash or a full disk leaves the old file or the new one, never half."""

import csv
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from napari_causaug.errors import CausaugError

T = TypeVar("T")

_TRIES, _PAUSE_SECONDS = 40, 0.025


def state_folder(name: str) -> Path:
    """A folder for what is kept for one user across projects."""
    import platformdirs  # Slow to import.

    folder = Path(os.environ.get("CAUSAUG_STATE") or platformdirs.user_state_path("napari-causaug")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic(path: Path, name: Path | None = None) -> Iterator[Path]:
    """Yield a hidden neighbour of `path` to write, as a file or a folder; it then takes its place.

    This is for the product's own records. What a user names as an output goes through `gate.Gate`.
    A failure calls the file by `name`, if that is given.
    """
    draft = path.with_name(f".{os.urandom(4).hex()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            flush(draft)
            if draft.is_dir() and path.is_dir():
                _replace_folder(draft, path)
            else:
                patiently(lambda: draft.replace(path))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(name or path, error) from error


def flush(draft: Path) -> None:
    """A full network disk may say so only now, and a power cut would leave an empty file in the old one's place."""
    for file in filter(Path.is_file, draft.rglob("*") if draft.is_dir() else [draft]):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


def _replace_folder(draft: Path, path: Path) -> None:
    """No system renames a folder onto a full one. What the draft has no successor for, such as notes, stays."""
    retired = draft.with_name(f".old{draft.name}")
    path.rename(retired)
    try:
        draft.rename(path)
    except BaseException:
        retired.rename(path)
        raise
    _move_over(retired, path)
    shutil.rmtree(retired, ignore_errors=True)


def _move_over(old: Path, new: Path) -> None:
    for path in list(old.iterdir()):
        if not os.path.lexists(successor := new / path.name):
            path.rename(successor)
        elif path.is_dir() and not path.is_symlink():
            _move_over(path, successor)


def unwritable(path: Path, error: OSError) -> CausaugError:
    """The sentence for a write that the system refuses."""
    cause = (error.strerror or str(error)).lower().rstrip(".")
    in_use = sys.platform == "win32" and isinstance(error, PermissionError) and path.exists()
    return CausaugError(f"{path} cannot be written: {cause}{'; close any program that has it open' * in_use}.")


def patiently(action: Callable[[], T]) -> T:
    """Windows refuses to replace a file that another process is reading, and to open one that it is replacing."""
    for _ in range(_TRIES * (sys.platform == "win32")):
        with suppress(PermissionError):
            return action()
        time.sleep(_PAUSE_SECONDS)
    return action()


def write_text(path: Path, text: str) -> None:
    """As UTF-8, and through `atomic`."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def append_line(path: Path, row: Mapping[str, object]) -> None:
    """Add a row to a JSON Lines file. The line break comes first, so a row cut short by a crash spoils no other."""
    try:
        with path.open("a", encoding="utf-8") as stream:
            stream.write(f"\n{json.dumps(row)}")
    except OSError as error:
        raise unwritable(path, error) from error


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The rows that `append_line` wrote whole. A missing file has none."""
    rows = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):
            rows.append(json.loads(line))
    return rows


def write_csv(draft: Path, rows: Iterable[Sequence[object]]) -> None:
    """Fill a draft with a table that a spreadsheet opens without running any cell as a formula."""
    with draft.open("w", newline="", encoding="utf-8-sig") as stream:
        csv.writer(stream).writerows([_inert(cell) for cell in row] for row in rows)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def stamp(path: Path | None) -> tuple[int, int, int] | None:
    """What changes whenever a file is written, without reading it. None if it is not there."""
    with suppress(OSError):
        return ((found := path.stat()).st_ino, found.st_size, found.st_mtime_ns) if path else None
    return None


def is_hidden(path: Path) -> bool:
    """Whether a system, not the user, put this file in the folder."""
    return path.name.startswith(".") or path.name.lower() in {"thumbs.db", "desktop.ini", "__macosx"}


def file_name(text: str) -> str:
    """A user's text as a name that every system allows."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", text).strip(". ")[:120] or "_"
    # Windows takes these for devices, whatever follows a dot.
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?= *(\.|$))", r"\1_", name)
