"""JSON files that users keep, and that later releases must open."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from napari_causaug.errors import reading
from napari_causaug.files import patiently, write_text
from napari_causaug.migrations import migrated, newest_version


class Versioned(BaseModel):
    """A file with a `format_version`. Any earlier version is migrated as it is read."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    kind_of_file: ClassVar[str] = ""
    """Its key in `migrations.STEPS`, once it has a second version."""

    @classmethod
    def parse(cls, content: bytes, path: Path) -> Self:
        """From the `content` of a file, which errors call `path`."""
        with reading(path, "a file of napari-causaug"):
            return cls.model_validate(migrated(cls.kind_of_file, json.loads(content), path))

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a file."""
        with reading(path, "a file of napari-causaug"):
            return cls.parse(patiently(path.read_bytes), path)

    def to_json(self) -> str:
        """The text of its file, in the newest version."""
        fields = {"format_version": newest_version(self.kind_of_file)} | self.model_dump(mode="json")
        return json.dumps(fields, indent=2, ensure_ascii=False) + "\n"

    def write(self, path: Path) -> None:
        """Atomically."""
        write_text(path, self.to_json())
