"""A batch of scans as a job."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

from napari_causaug.files import append_line, read_lines
from napari_causaug.gate import Gate
from napari_causaug.imaging.case_names import distinct_names
from napari_causaug.imaging.finding import FoundImage
from napari_causaug.inference.batch import ScanBatch, raise_failures
from napari_causaug.inference.volumes import Outcome
from napari_causaug.jobs.specs import Segment
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)

if TYPE_CHECKING:
    pass


def work_of(batch: ScanBatch) -> Segment:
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


def _batch(work: Segment) -> ScanBatch:
    names, modalities = work.names or distinct_names(work.scans), work.modalities or [None] * len(work.scans)
    scans = [
        FoundImage(path, name, modality=own) for path, name, own in zip(work.scans, names, modalities, strict=True)
    ]
    return ScanBatch(scans, work.output, work.model, work.modality, work.series, work.frame)


def check_batch(work: Segment, *, overwrite: bool = False, cleared: dict[str, str] | None = None) -> Gate:
    """Refuse unless every mask and the table may be written, and return the gate that has cleared them."""
    return _batch(work).gate(overwrite=overwrite, cleared=cleared)


def segment_shard(work: Segment, run: Run, wait_for_shards: Callable[[], None]) -> None:
    """This rank's share of the batch. The first rank then reports the failures of all."""
    results = run.folder / f"results-{run.rank}.jsonl"
    results.unlink(missing_ok=True)
    gate = Gate("prediction", [*work.scans, work.model], cleared=run.cleared)
    for outcome in _batch(work).run(gate, run.progress, share=slice(run.rank, None, run.ranks), reuse=True):
        append_line(results, asdict(outcome))
        for text in () if outcome.mask else outcome.notes:
            _log.info(text)
    if run.rank == 0:
        wait_for_shards()
        rows = [row for rank in range(run.ranks) for row in read_lines(run.folder / f"results-{rank}.jsonl")]
        raise_failures([Outcome(**row) for row in rows], work.output)
