"""`project.toml`: what it holds, and reading and rewriting it with the user's comments kept."""

import tomllib
from collections import Counter
from functools import lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from napari_causaug.errors import CausaugError, reading
from napari_causaug.files import write_text
from napari_causaug.imaging.labels import MAX_LABEL, MAX_STRUCTURES
from napari_causaug.imaging.mask import Structure, check_structures
from napari_causaug.imaging.terms import Modality, Plane
from napari_causaug.project.case import Split, State
from napari_causaug.project.settings import (
    AdaptSettings,
    ControlSettings,
    GenerateSettings,
    Settings,
    TrainSettings,
    explain,
)
from napari_causaug.project.versioned import check_version

FILE_NAME = "project.toml"
VERSION = 1


class CaseEntry(Settings):
    name: str = Field(min_length=1)
    scan: str
    """Relative to the project, like `mask`."""
    mask: str | None = None
    subject: str = ""
    """The case's own name if empty."""
    modality: Modality | None = None
    split: Split = "train"
    state: State = "unlabelled"
    origin: str | None = None
    """The DICOM that the scan was copied from, which a DICOM export refers to."""
    series: int | None = None

    @field_validator("scan", "mask")
    @classmethod
    def _portable(cls, path: str | None) -> str | None:
        return path and path.replace("\\", "/")

    @field_validator("mask")
    @classmethod
    def _own_mask(cls, path: str | None) -> str | None:
        # Edits are saved to this file, so it must be the project's own.
        if path and (PurePosixPath(path).parent != PurePosixPath("masks") or PureWindowsPath(path).drive):
            raise ValueError("a mask must lie in the project's masks folder")
        return path


class Manifest(Settings):
    format_version: int = VERSION
    anatomy: str = ""
    plane: Plane = "acquired"
    ignore: int | None = None
    structures: tuple[Structure, ...] = Field((), max_length=MAX_STRUCTURES)
    train: TrainSettings = Field(default_factory=TrainSettings.of)
    adapt: AdaptSettings = Field(default_factory=AdaptSettings.of)
    control: ControlSettings = Field(default_factory=ControlSettings.of)
    generate: GenerateSettings = Field(default_factory=GenerateSettings.of)
    cases: tuple[CaseEntry, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_structures(self.structures, MAX_LABEL)
        for values in ([case.name for case in self.cases], [case.mask for case in self.cases if case.mask]):
            if twice := [name for name, count in Counter(map(str.casefold, values)).items() if count > 1]:
                raise ValueError(f"two cases have {twice[0]!r}")
        splits: dict[str, Split] = {}
        for case in self.cases:
            if splits.setdefault(case.subject or case.name, case.split) != case.split:
                raise ValueError(f"the subject {case.subject or case.name!r} is in two splits")
        return self


def read_manifest(path: Path) -> Manifest:
    with reading(path, "a project file in UTF-8"):
        return _parsed(path, path.read_text(encoding="utf-8-sig"))


@lru_cache(maxsize=4)
def _parsed(path: Path, text: str) -> Manifest:
    try:
        fields = tomllib.loads(text)
        if not isinstance(fields.get("format_version"), int):
            raise CausaugError(f"{path} lacks its first line, `format_version = {VERSION}`.")
        check_version(path, fields["format_version"], VERSION)
        return Manifest.model_validate(fields)
    except tomllib.TOMLDecodeError as error:
        raise CausaugError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise CausaugError(f"{path} is wrong: {explain(error)}.") from error


def write_manifest(path: Path, manifest: Manifest) -> None:
    import tomlkit  # Slow, but it keeps comments.

    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
    fields = manifest.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    _update(document, {"format_version": VERSION} | {key: value for key, value in fields.items() if value != []})
    write_text(path, tomlkit.dumps(document))


def _update(table: Any, fields: dict[str, Any]) -> None:
    for key in set(table) - set(fields):
        del table[key]
    for key, value in fields.items():
        old = table.get(key)
        if isinstance(old, dict):
            _update(old, value)
        elif isinstance(old, list) and value and isinstance(value[0], dict) and len(old) <= len(value):
            for row, new in zip(old, value, strict=False):
                _update(row, new)
            for new in value[len(old) :]:
                old.append(new)
        elif old != value:
            table[key] = value
