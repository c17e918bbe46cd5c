"""Bringing a project of format version 1 to version 2. Its scans, masks and results stay as they are."""

import shutil
from itertools import count
from pathlib import Path

from napari_causaug.files import atomic
from napari_causaug.hashing import content_key
from napari_causaug.project.manifest import FILE_NAME, VERSION, Manifest, write_manifest
from napari_causaug.project.records import CaseRecord


def migrate(folder: Path, manifest: Manifest) -> None:
    """Keep the old `project.toml` in `backup`, and bind each mask's values to the structures that they mean now.

    `project.toml` is written last, so a migration that is cut short starts again.
    """
    old = (folder / FILE_NAME).read_bytes()
    names = (f"project-v{manifest.format_version}{f'-{number}' * (number > 1)}.toml" for number in count(1))
    backups = (folder / "backup" / name for name in names)
    with atomic(next(path for path in backups if not path.exists() or path.read_bytes() == old)) as draft:
        shutil.copyfile(folder / FILE_NAME, draft)
    for entry in manifest.cases:
        if entry.mask and (folder / entry.mask).is_file():
            authors = {each.value: CaseRecord().author(each.value, entry.state) for each in manifest.drawable}
            record = CaseRecord(
                mask=content_key(folder / entry.mask), structures=manifest.drawable, authors=authors, state=entry.state
            )
            record.write(entry.record_in(folder))
    write_manifest(folder / FILE_NAME, manifest.changed(format_version=VERSION))
