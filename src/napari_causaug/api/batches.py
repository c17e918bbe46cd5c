"""Segmenting many scans into a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_causaug.inference.batch import ScanBatch
from napari_causaug.inference.model import Model
from napari_causaug.project.cohort import find_scans


def find_batch(
    paths: Sequence[Path], folder: Path, model: str | Path | None = None, **reading: Any
) -> tuple[ScanBatch, list[str]]:
    """Whatever `paths` hold as a batch, and notes on what was passed over. `reading` is passed to `read_scan`.

    The batch runs in this process by its `run`, or as a job by `jobs.segmenting.spec_of`.
    """
    model_file = Model.load(model).path if model else None
    found = find_scans(paths, exclude=[folder], whole_studies=reading.get("series") is not None)
    return ScanBatch(found.items, folder, model_file, **reading), found.notes
