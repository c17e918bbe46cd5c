"""Segmenting many scans into a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_causaug.inference.batch import ScanBatch
from napari_causaug.inference.choice import Models
from napari_causaug.project.cohort import find_scans


def find_batch(
    paths: Sequence[Path], folder: Path, model: str | Path | None = None, structures: Sequence[str] = (), **reading: Any
) -> tuple[ScanBatch, list[str]]:
    """Whatever `paths` hold as a batch, and notes on what was passed over. `reading` is passed to `read_scan`.

    The batch runs in this process by its `run`, or as a job by `jobs.segmenting.spec_of`.
    """
    named = Models(model or None, structures).named
    found = find_scans(paths, exclude=[folder], whole_studies=reading.get("series") is not None)
    return ScanBatch(
        found.items, folder, named.path if named else None, structures=tuple(structures), **reading
    ), found.notes
