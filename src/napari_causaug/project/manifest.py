"""`project.toml`: what it holds, and reading and rewriting it with the user's comments kept."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from napari_causaug.data.case import Split, State
from napari_causaug.errors import CausaugError, reading
from napari_causaug.files import patiently, write_text
from napari_causaug.gate import PROJECT_FILE
from napari_causaug.hashing import digest
from napari_causaug.imaging.identity import DicomSource
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.labels import MAX_LABEL, MAX_STRUCTURES
from napari_causaug.imaging.mask import Structure, check_structures
from napari_causaug.imaging.terms import Modality, Plane
from napari_causaug.migrations import migrated, newest_version
from napari_causaug.plan.settings import (
    AdaptSettings,
    ControlSettings,
    GenerateSettings,
    Settings,
    TrainSettings,
    explain,
)
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.records import CaseRecord

FILE_NAME = PROJECT_FILE
VERSION = newest_version("project")
IGNORE = "ignore"


def with_ignore(structures: Sequence[Structure], ignore: int | None) -> tuple[Structure, ...]:
    """The structures, and the label for voxels that nobody annotated if there is one."""
    return (*structures, *([Structure(ignore, IGNORE, "#808080", IGNORE)] if ignore else []))


class CaseEntry(Settings):
    """One `[[cases]]` table."""

    name: str = Field(min_length=1)
    id: str = Field("", pattern=r"^[0-9a-z]*$")
    scan: str
    """Relative to the project, like `mask`."""
    mask: str | None = None
    subject: str = ""
    """The case's own name if empty."""
    modality: Modality | None = None
    split: Split = "train"
    state: State = "unlabelled"
    revision: int = 0
    """That of the case's record when `mask` and `state` were written."""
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

    @property
    def first_mask(self) -> str:
        """Where its mask goes if it has none yet."""
        return f"masks/{stem(Path(self.scan))}{'.png' if self.scan.endswith(('.png', '.jpg', '.jpeg')) else '.nii.gz'}"

    def record_in(self, folder: Path) -> Path:
        """The file of its record, in the project `folder`."""
        return folder / "records" / f"{self.id}.json"

    def in_project(self, folder: Path, listed: tuple[Structure, ...]) -> ProjectCase:
        """The case of the project in `folder`, which has the structures `listed`."""
        mask, state, record = self.mask, self.state, self.record_in(folder)
        # An editor has saved an old text, or the file could not be written when the mask was.
        if (known := CaseRecord.load(record)).revision > self.revision:
            mask, state = known.file, known.state
        return ProjectCase(
            self.name,
            folder / self.scan,
            folder / mask if mask else None,
            self.subject or self.name,
            self.modality,
            split=self.split,
            state=state,
            id=self.id,
            record=record,
            listed=listed,
            origin=DicomSource(Path(self.origin), self.series) if self.origin else None,
            rejected=known.rejected,
            problem=known.problem,
            notes=known.notes,
        )


class Manifest(Settings):
    """`project.toml`."""

    format_version: int = VERSION
    id: str = ""
    anatomy: str = ""
    plane: Plane = "acquired"
    ignore: int | None = None
    structures: tuple[Structure, ...] = Field((), max_length=MAX_STRUCTURES)
    train: TrainSettings = Field(default_factory=TrainSettings.of)
    adapt: AdaptSettings = Field(default_factory=AdaptSettings.of)
    control: ControlSettings = Field(default_factory=ControlSettings.of)
    generate: GenerateSettings = Field(default_factory=GenerateSettings.of)
    cases: tuple[CaseEntry, ...] = ()

    @property
    def drawable(self) -> tuple[Structure, ...]:
        """The structures, and the label for what nobody annotated."""
        return with_ignore(self.structures, self.ignore)

    @property
    def lacks_ids(self) -> bool:
        """Whether a case or a structure was added by hand, or the project is of version 1."""
        return not all([*(each.id for each in self.structures), *(each.id for each in self.cases)])

    def with_ids(self) -> Self:
        """What the user adds by hand has no id. It gets the same one at each reading, until the product writes it."""
        salt = self.id or digest(self.anatomy, self.structures, [each.scan for each in self.cases])[:12]
        structures = [replace(each, id=each.id or digest(salt, each.value, each.name)[:12]) for each in self.structures]
        cases = [each if each.id else each.changed(id=digest(salt, each.scan, each.mask)[:12]) for each in self.cases]
        return self.changed(id=salt, structures=structures, cases=cases)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_structures(self.structures, MAX_LABEL)
        for values in ([case.name for case in self.cases], [case.mask for case in self.cases if case.mask]):
            if twice := [name for name, count in Counter(map(str.casefold, values)).items() if count > 1]:
                raise ValueError(f"two cases have {twice[0]!r}")
        for kind, rows in (("structures", self.structures), ("cases", self.cases)):
            if twice := [id_ for id_, count in Counter(each.id for each in rows).items() if id_ and count > 1]:
                raise ValueError(f"two {kind} have the id {twice[0]!r}; remove the id from the new one")
        splits: dict[str, Split] = {}
        for case in self.cases:
            if splits.setdefault(case.subject or case.name, case.split) != case.split:
                raise ValueError(f"the subject {case.subject or case.name!r} is in two splits")
        return self


def read_manifest(path: Path) -> Manifest:
    """As it is written, in any format version so far."""
    with reading(path, "a project file in UTF-8"):
        return _parsed(path, patiently(lambda: path.read_text(encoding="utf-8-sig")))


@lru_cache(maxsize=4)
def _parsed(path: Path, text: str) -> Manifest:
    try:
        fields = tomllib.loads(text)
        if not isinstance(fields.get("format_version"), int):
            raise CausaugError(f"{path} lacks its first line, `format_version = {VERSION}`.")
        return Manifest.model_validate(migrated("project", fields, path))
    except tomllib.TOMLDecodeError as error:
        raise CausaugError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise CausaugError(f"{path} is wrong: {explain(error)}.") from error


def write_manifest(path: Path, manifest: Manifest) -> None:
    """Change only what differs, so that comments and order stay."""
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
