"""Keys that follow a file's content, not its name or date, and random ids."""

import hashlib
import io
import os
import re
from functools import partial
from pathlib import Path

from napari_causaug.errors import reading
from napari_causaug.files import is_hidden, patiently

_NETWORK_PARTS = (".", "unet", "vae", "text_encoder", "tokenizer", "scheduler")
_NETWORK_FILE = re.compile(
    r"(causaug|model_index|(scheduler_|tokenizer_)?config|tokenizer|vocab|special_tokens_map)\.json|merges\.txt"
    r"|((diffusion_)?pytorch_)?model(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?"
)


def digest(*parts: object) -> str:
    """24 hex digits that follow the `repr` of `parts`. Stored files hold these, so the recipe must stay."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def new_id() -> str:
    """12 random hex digits."""
    return os.urandom(6).hex()


def analyze_pair(path: Path) -> tuple[Path, Path] | None:
    """The `.hdr` and the `.img` of which `path` is one, if both are there. Either may be gzipped."""
    name = path.name[: -len(".gz")] if path.name.lower().endswith(".gz") else path.name
    if not name.lower().endswith((".hdr", ".img")):
        return None
    found = []
    for half in (".hdr", ".img"):
        ends = (half, half.upper(), f"{half}.gz", f"{half}.gz".upper())
        files = [path] if name.lower().endswith(half) else [path.with_name(name[:-4] + end) for end in ends]
        found.append(next(filter(Path.is_file, files), None))
    return (found[0], found[1]) if found[0] and found[1] else None


def files_of(path: Path) -> list[Path]:
    """A file, with its detached voxels if it has any, or a folder's files."""
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file() and not is_hidden(file))
    if path.suffix.lower() in (".mhd", ".nhdr") and path.exists():
        return sorted(file for file in path.parent.iterdir() if file.name.startswith(f"{path.stem}."))
    return list(analyze_pair(path) or [path])


def network_files(folder: Path) -> list[Path]:
    """The files that make a network or a base model in diffusers' layout, without whatever a user keeps beside them."""
    found = (file for part in _NETWORK_PARTS for file in (folder / part).glob("*"))
    return sorted(file for file in found if _NETWORK_FILE.fullmatch(file.name) and file.is_file())


def content_key(path: Path) -> str:
    """A hash of `files_of(path)`."""
    with reading(path, "a file"):
        return _files_key(files_of(path))


def network_key(folder: Path) -> str:
    """A hash of `network_files(folder)`. It equals the `content_key` of a folder that holds nothing else."""
    with reading(folder, "a network"):
        return _files_key(network_files(folder))


def _files_key(files: list[Path]) -> str:
    hashes = []
    for file in files:
        with patiently(partial(io.FileIO, file)) as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(*hashes)
