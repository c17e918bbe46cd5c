"""JSON files that users keep, and that later releases must open."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from napari_causaug.errors import CausaugError, reading
from napari_causaug.files import write_text


def check_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise CausaugError(f"{path} was made by a newer napari-causaug; upgrade to open it.")


class Versioned(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format_version: int = 1

    @classmethod
    def parse(cls, content: bytes, path: Path) -> Self:
        with reading(path, "a file of napari-causaug"):
            fields = json.loads(content)
            check_version(path, fields["format_version"], cls.model_fields["format_version"].default)
            return cls.model_validate(fields)

    @classmethod
    def read(cls, path: Path) -> Self:
        with reading(path, "a file of napari-causaug"):
            return cls.parse(path.read_bytes(), path)

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=2) + "\n")
