"""Keys that follow a file's content, not its name or date, and random ids."""

import hashlib
import os
from pathlib import Path

from napari_causaug.errors import reading
from napari_causaug.files import is_hidden


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def new_id() -> str:
    return os.urandom(6).hex()


def content_key(path: Path) -> str:
    """A hash of a file, with its detached voxels if it has any, or of a folder's files."""
    with reading(path, "a file"):
        if path.is_dir():
            files = sorted(file for file in path.rglob("*") if file.is_file() and not is_hidden(file))
        elif path.suffix.lower() in (".mhd", ".nhdr"):
            files = sorted(file for file in path.parent.iterdir() if file.name.startswith(f"{path.stem}."))
        else:
            files = [path]
        hashes = []
        for file in files:
            with file.open("rb") as stream:
                hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(*hashes)
