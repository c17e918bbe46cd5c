"""A batch of scans as a job."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from napari_causaug.files import append_line, read_lines
from napari_causaug.gate import Gate
from napari_causaug.imaging.case_names import distinct_names
from napari_causaug.imaging.finding import Item
from napari_causaug.inference.batch import Batch, raise_failures
from napari_causaug.inference.model import Model
from napari_causaug.inference.volumes import Outcome
from napari_causaug.jobs.work import Segment
from napari_causaug.project.cohort import find_scans
from napari_causaug.project.settings import Placement
from napari_causaug.training.run import Run

if TYPE_CHECKING:
    from napari_causaug.jobs.job import Job


def work_of(batch: Batch) -> Segment:
    """The batch as a job stores it."""
    return Segment(
        scans=tuple(item.path for item in batch.scans),
        names=tuple(item.name for item in batch.scans),
        modalities=tuple(item.modality for item in batch.scans),
        output=batch.folder,
        model=batch.model,
        modality=batch.modality,
        series=batch.series,
        frame=batch.frame,
    )


def _batch(work: Segment) -> Batch:
    names, modalities = work.names or distinct_names(work.scans), work.modalities or [None] * len(work.scans)
    scans = [Item(path, name, modality=own) for path, name, own in zip(work.scans, names, modalities, strict=True)]
    return Batch(scans, work.output, work.model, work.modality, work.series, work.frame)


def check_batch(work: Segment, *, overwrite: bool = False, cleared: dict[str, str] | None = None) -> Gate:
    """Refuse unless every mask and the table may be written, and return the gate that has cleared them."""
    return _batch(work).gate(overwrite=overwrite, cleared=cleared)


def start_batch(
    paths: Sequence[Path], folder: Path, model: str | Path | None = None, *, overwrite: bool = False
) -> tuple["Job", list[str]]:
    """Segment whatever `paths` hold in the background. Returns the job, and notes on what was passed over.

    Raises `WouldReplace`, with nothing started, if the user has to give up a file first.
    """
    from napari_causaug.jobs.plan import submit  # It checks its work's outputs here.

    found = find_scans(paths, exclude=[folder])
    work = work_of(Batch(found.items, folder, Model.load(model).path if model else None))
    (job,) = submit([work], Placement.of(on="background"), None, overwrite=overwrite)
    return job, found.notes


def segment_shard(work: Segment, run: Run, wait_for_shards: Callable[[], None]) -> None:
    """This rank's share of the batch. The first rank then reports the failures of all."""
    results = run.folder / f"results-{run.rank}.jsonl"
    results.unlink(missing_ok=True)
    gate = Gate("prediction", [*work.scans, work.model], cleared=run.cleared)
    for outcome in _batch(work).run(gate, run.progress, share=slice(run.rank, None, run.ranks), reuse=True):
        append_line(results, asdict(outcome))
        for text in () if outcome.mask else outcome.notes:
            run.say(text)
    if run.rank == 0:
        wait_for_shards()
        rows = [row for rank in range(run.ranks) for row in read_lines(run.folder / f"results-{rank}.jsonl")]
        raise_failures([Outcome(**row) for row in rows], work.output)
