"""The scans that a user means by files, folders, datasets and projects."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from napari_causaug.data.layouts import masks_among
from napari_causaug.errors import CausaugError
from napari_causaug.files import file_name
from napari_causaug.gate import PROJECT_FILE, project_around
from napari_causaug.imaging.case_names import distinct_names
from napari_causaug.imaging.finding import FolderContents, FoundImage, find
from napari_causaug.imaging.terms import READABLE


def _is_project(path: Path) -> bool:
    folder = (path.parent if path.name == PROJECT_FILE else path).resolve()
    return folder.is_dir() and project_around(folder) == folder


def _cases(path: Path) -> list[FoundImage]:
    from napari_causaug.project.project import Project  # Slow to import.

    project = Project(path)
    return [
        FoundImage(
            case.scan, case.name, modality=case.modality, named_after=project.folder / f"{file_name(case.name)}.nii"
        )
        for case in project.cases
    ]


def _masks(items: Sequence[FoundImage], paths: Sequence[Path]) -> set[Path]:
    """Only the folders below those that were given count, so a scan may lie anywhere."""
    given = {path.absolute() if path.is_dir() else path.absolute().parent for path in paths}
    masks = set()
    for anchor in {path.anchor for path in given}:
        root = Path(os.path.commonpath([path for path in given if path.anchor == anchor]))
        own = [replace(item, path=item.path.absolute()) for item in items if item.path.absolute().is_relative_to(root)]
        masks |= masks_among([item for item in own if item.path != root], root)
    return {item.path for item in items if item.path.absolute() in masks}


def find_scans(paths: Iterable[Path], *, exclude: Iterable[Path] = (), whole_studies: bool = False) -> FolderContents:
    """Like `find`, but without the masks that lie among the scans. A project means its cases."""
    given = list(dict.fromkeys(paths))
    if not given:
        raise CausaugError("Name at least one scan.")
    projects = list(filter(_is_project, given))
    others = [path for path in given if path not in projects]
    found = find(others, exclude=exclude, whole_studies=whole_studies)
    masks = _masks(found.items, others) if [item.path for item in found.items] != given[:1] else set()
    items = [item for item in found.items if item.path not in masks]
    items += [item for path in projects for item in _cases(path)]
    notes = found.notes
    if masks:
        more = f" and {len(masks) - 1} more are masks" if len(masks) > 1 else " is a mask"
        notes = [*notes, f"{min(masks)}{more}, and left out."]
    if not items:
        cause = notes[0] if notes else f"use {READABLE}."
        raise CausaugError(cause if notes and given[0].is_file() else f"{given[0]} holds no scans: {cause}")
    items = list({item.path.absolute(): item for item in items}.values())
    # A mask of the same name is no reason for a longer one.
    names = distinct_names([item.named_after or item.path for item in items])
    return FolderContents([replace(item, name=name) for item, name in zip(items, names, strict=True)], notes)
