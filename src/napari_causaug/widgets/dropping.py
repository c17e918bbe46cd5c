"""Reading what was dropped outside a project, where there is room for one scan and its mask."""

from collections.abc import Sequence
from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.finding import find, is_mask
from napari_causaug.imaging.terms import READABLE


def things_in(paths: Sequence[Path]) -> list[Path]:
    """Each scan and mask. A folder of structures is one mask, and a series' folder does not bring its outlines."""
    folders = [path for path in paths if path.is_dir() and is_mask(path)]
    found = find([path for path in paths if path not in folders], whole_studies=True)
    items = [item for item in found.items if item.path in paths or not item.is_mask] or found.items
    if not (items or folders):
        raise CausaugError(found.notes[0] if found.notes else f"{paths[0]} holds no scans: use {READABLE}.")
    return [*(item.path for item in items), *folders]
