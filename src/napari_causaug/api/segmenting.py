"""Segmenting scans."""

from collections.abc import Sequence
from pathlib import Path

from napari_causaug.api.stages import submit
from napari_causaug.inference.batch import ScanBatch
from napari_causaug.inference.model import Model
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.segmenting import work_of
from napari_causaug.plan.settings import Placement
from napari_causaug.project.cohort import find_scans


def start_batch(
    paths: Sequence[Path], folder: Path, model: str | Path | None = None, *, overwrite: bool = False
) -> tuple[Job, list[str]]:
    """Segment whatever `paths` hold in the background. Returns the job, and notes on what was passed over.

    Raises `WouldReplace`, with nothing started, if the user has to give up a file first.
    """

    found = find_scans(paths, exclude=[folder])
    work = work_of(ScanBatch(found.items, folder, Model.load(model).path if model else None))
    (job,) = submit([work], Placement.of(on="background"), None, overwrite=overwrite)
    return job, found.notes
