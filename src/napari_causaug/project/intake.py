"""Taking whatever a user drops into a project: datasets, scans, and masks for them."""

from collections.abc import Sequence
from pathlib import Path

from napari_causaug.errors import CausaugError, Progress, part_of
from napari_causaug.imaging.finding import is_mask, scan_unless_mask, scans_in
from napari_causaug.imaging.formats.stored import SeveralScans
from napari_causaug.imaging.io import read_mask
from napari_causaug.project.dataset import case_key, is_dataset, read_dataset
from napari_causaug.project.project import Project


def take_in(
    project: Project, paths: Sequence[Path], current: str | None, progress: Progress, **choice: int
) -> tuple[str | None, list[str]]:
    """The case to show, and what to tell the user. One bad file among several does not stop the others.

    A mask goes to the case whose name its own starts with, and else to the only new scan or the `current` case.
    """
    known, notes, masks = len(project.cases), list[str](), list[Path]()
    singles = [
        each
        for path in paths
        if not is_dataset(path)
        for each in (scans_in(path) if path.is_dir() and not is_mask(path) else [path])
    ]
    for path in filter(is_dataset, paths):
        dataset = read_dataset(path, unlabelled=True)
        project.add_dataset(dataset, progress)
        notes += dataset.notes
    for done, path in enumerate(singles):
        try:
            share = part_of(progress, done / len(singles), (done + 1) / len(singles))
            if found := scan_unless_mask(path, progress=share, **choice):
                project.add_scan(found)
                notes += found.notes
            else:
                masks.append(path)
        except CausaugError as error:
            if len(singles) == 1:
                raise
            notes.append(
                f"{path} holds several scans; drop it alone to pick one."
                if isinstance(error, SeveralScans)
                else str(error)
            )
    added = [case.name for case in project.cases[known:]]
    shown = added[0] if added else current
    for path in masks:
        named = [
            case.name
            for case in project.cases
            if f"{case_key(path)}_".replace("-", "_").startswith(f"{case_key(case.scan)}_".replace("-", "_"))
        ]
        name = max(named, key=len) if named else shown if len(added) < 2 and len(masks) == 1 else None
        try:
            if name is None:
                raise CausaugError(f"{path} is a mask, but no case has its name; open its scan, and drop it alone.")
            mask = read_mask(path, project.case(name).read())
            notes += [*mask.notes, *project.replace_mask(name, mask, "approved")]
            shown = shown if added else name
        except CausaugError as error:
            notes.append(str(error))
    return shown, notes
