"""The one gate that every output passes, so that no write destroys what the user has.

An output replaces a file only if the product wrote it there, for the same purpose, and nobody has changed it since.
A receipt, named by a hash of the place and the content, proves that. A project keeps the receipts of its own
outputs, so that it can move; all others are in the user's state folder.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from napari_causaug.errors import CausaugError
from napari_causaug.files import atomic, flush, is_hidden, state_folder, unwritable
from napari_causaug.hashing import content_key, digest, files_of, network_files, network_key

PROJECT_FILE = "project.toml"
_PROJECT_FOLDERS = ("scans", "masks", "records", "replaced", "backup", "cache", "jobs", ".lock")
_RECEIPTS = ".receipts"

Kind = Literal[
    "prediction", "mask", "scan", "table", "report", "model", "base", "adapted", "controlnet", "generator", "styles"
]
"""What an output is. It replaces only its own kind, but that a mask also replaces a prediction."""
NETWORKS = ("base", "adapted", "controlnet", "generator")
"""These kinds are folders, in which a user may keep other files."""


class WouldReplace(CausaugError):
    """An output's place is taken by something that the user has to give up first."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = list(paths)
        more = f" (and {len(self.paths) - 1} more)" if len(self.paths) > 1 else ""
        self.cause = f"{self.paths[0]}{more} is not an earlier result of this work, or has been changed since"
        super().__init__(f"{self.cause}; choose another output, or replace it with --overwrite.")


def project_around(path: Path) -> Path | None:
    """The folder of the project that holds the absolute `path`, or is it."""
    for folder in (path, *path.parents):
        # Other programs call their files project.toml too.
        with suppress(OSError):
            if (folder / PROJECT_FILE).is_file() and (
                (folder / "scans").is_dir() or b"format_version" in (folder / PROJECT_FILE).read_bytes()
            ):
                return folder
    return None


def _inode(path: Path) -> object:
    """What all spellings of one file share: links, and upper or lower case where that is the same."""
    with suppress(OSError):
        found = path.stat()
        # Some network disks give every file the number 0.
        return (found.st_dev, found.st_ino) if found.st_ino else os.path.normcase(path.resolve())
    return None


class _Place:
    """Where an output goes. A link there is itself replaced, and not what it leads to."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        self.project = project_around(self.path)
        self.key = digest(os.path.normcase(self.path.relative_to(self.project) if self.project else self.path))

    def receipt(self, content: str) -> Path:
        folder = self.project / _RECEIPTS if self.project else state_folder("receipts")
        return folder / digest(self.key, content)


class Gate:
    """The outputs of one piece of work: `check` them before it starts, and write each through `writing`.

    Args:
        kind: What the outputs are.
        inputs: The files and folders that the work reads. None is ever an output.
        overwrite: The user gives up whatever is in an output's place when it is first checked.
        cleared: The `cleared` of the gate that checked these outputs in another process.
    """

    def __init__(
        self,
        kind: Kind,
        inputs: Iterable[Path | None] = (),
        *,
        overwrite: bool = False,
        cleared: dict[str, str] | None = None,
    ) -> None:
        self.kind, self.overwrite = kind, overwrite
        self.cleared = dict(cleared or {})
        """For each checked place, the content that may go. What is put there later is safe, whatever `overwrite`."""
        given = {path.resolve() for path in inputs if path}
        given |= {file for path in given if path.is_file() for file in files_of(path)}
        self._inputs = set(map(_inode, given)) - {None}
        self._around_inputs = set(map(_inode, {folder for path in given for folder in path.parents})) - {None}

    def check(self, *paths: Path, source: Path | None = None) -> None:
        """Refuse unless all of `paths` may be written. With a `source`, results of another one are kept too."""
        self.check_each((path, source) for path in paths)

    def check_each(self, outputs: Iterable[tuple[Path, Path | None]]) -> None:
        """Like `check`, for (path, source) pairs."""
        if taken := [path for path, source in outputs if not self._clear(path, source)]:
            raise WouldReplace(taken)

    def check_place(self, path: Path) -> None:
        """Refuse what is never an output. For a folder that is added to, and not replaced, this is all."""
        for place in (_Place(path), _Place(path.resolve())):
            if place.project:
                top = place.path.relative_to(place.project).parts[:1]
                if not top or top[0].lower() in (PROJECT_FILE, _RECEIPTS, *_PROJECT_FOLDERS):
                    raise CausaugError(f"{path} belongs to the project {place.project}; choose another output.")
        if _inode(path) in self._inputs:
            raise CausaugError(f"{path} is the input itself; choose another output.")

    def _clear(self, path: Path, source: Path | None) -> bool:
        self.check_place(path)
        if _inode(path) in self._around_inputs:
            raise CausaugError(f"{path} holds an input; choose another output.")
        place = _Place(path)
        self._check_writable(path, place.path)
        content = self.content(place.path)
        if content and content != self.cleared.get(place.key) and not self._is_own(place, content, source):
            if any(_inode(folder) in self._inputs for folder in place.path.parents):
                raise CausaugError(f"{path} is part of an input; choose another output.")
            if not self.overwrite or place.key in self.cleared:
                return False
        self.cleared[place.key] = content
        return True

    def _check_writable(self, name: Path, path: Path) -> None:
        if path.exists():
            if not (path.is_file() or path.is_dir()):
                raise CausaugError(f"{name} is not an ordinary file; choose another output.")
            if path.is_file() and self.kind in NETWORKS:
                raise CausaugError(f"{name} is a file; name a folder.")
            if path.is_dir() and self.kind in ("model", "table"):
                raise CausaugError(f"{name} is a folder; name a file.")
        folder = next(folder for folder in (*path.parents, path) if os.path.lexists(folder))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            code = errno.EACCES if folder.is_dir() else errno.ENOTDIR
            raise unwritable(name, OSError(code, os.strerror(code)))

    def content(self, path: Path) -> str:
        """A key of what an output at `path` would replace. Empty if there is nothing to lose."""
        if not path.is_dir():
            return content_key(path) if path.exists() else ""
        if all(map(is_hidden, path.iterdir())):
            return ""
        if self.kind in NETWORKS and network_files(path):
            return network_key(path)
        # These would stay where they are, so they are not worth reading.
        return "other files" if self.kind in (*NETWORKS, "styles") else content_key(path)

    def _is_own(self, place: _Place, content: str, source: Path | None) -> bool:
        with suppress(OSError, ValueError):
            kind, made_from = place.receipt(content).read_text().split()
            return (
                (kind == self.kind or (kind, self.kind) == ("prediction", "mask"))
                and (source is None or made_from in ("-", _source_key(source, place)))
                and bool(place.path.stat().st_mode & stat.S_IWUSR)
            )
        return False

    @contextmanager
    def writing(self, path: Path, source: Path | None = None) -> Iterator[Path]:
        """Yield a draft to write, as a file or a folder, which then takes the place of `path`."""
        self.check(path, source=source)
        place = _Place(path)
        with atomic(place.path, name=path) as draft:
            yield draft
            # The slow steps come first, so that hardly any time passes between the last look and the replacing.
            flush(draft)
            after = self.content(draft)
            self.check(path, source=source)
            self._issue(place, after, source)
            old = network_files(place.path) if self.kind in NETWORKS else []
            leftovers = [file for file in old if not (draft / file.relative_to(place.path)).exists()]
        for file in leftovers:
            with suppress(OSError):
                file.unlink()
        before, self.cleared[place.key] = self.cleared[place.key], after
        if before not in ("", after):
            with suppress(OSError):
                place.receipt(before).unlink()

    def vouch(self, path: Path, source: Path | None = None) -> None:
        """Record that the product made `path` as it is now."""
        place = _Place(path)
        self.cleared[place.key] = self.content(place.path)
        self._issue(place, self.cleared[place.key], source)

    def _issue(self, place: _Place, content: str, source: Path | None) -> None:
        # Without a receipt, the next run merely asks.
        with suppress(OSError):
            (receipt := place.receipt(content)).parent.mkdir(exist_ok=True)
            receipt.write_text(f"{self.kind} {_source_key(source, place) if source else '-'}")


def _source_key(source: Path, output: _Place) -> str:
    """Within a project, a source is known by its place in it; a project from outside, by its whole path."""
    place = _Place(source)
    return place.key if place.project == output.project else digest(os.path.normcase(place.path))
