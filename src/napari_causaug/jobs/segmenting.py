"""A batch of scans as a job."""

import logging
from collections.abc import Callable
from dataclasses import asdict

from napari_causaug.files import append_line, read_lines
from napari_causaug.gate import Gate
from napari_causaug.imaging.case_names import distinct_names
from napari_causaug.imaging.finding import FoundImage
from napari_causaug.inference.batch import ScanBatch, raise_failures
from napari_causaug.inference.volumes import Outcome
from napari_causaug.jobs.specs import Segment
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)


def spec_of(batch: ScanBatch) -> Segment:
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


def batch_of(spec: Segment) -> ScanBatch:
    names, modalities = spec.names or distinct_names(spec.scans), spec.modalities or [None] * len(spec.scans)
    scans = [
        FoundImage(path, name, modality=own) for path, name, own in zip(spec.scans, names, modalities, strict=True)
    ]
    return ScanBatch(scans, spec.output, spec.model, spec.modality, spec.series, spec.frame)


def segment_shard(spec: Segment, run: Run, wait_for_shards: Callable[[], None]) -> None:
    """This rank's share of the batch. The first rank then reports the failures of all."""
    results = run.folder / f"results-{run.rank}.jsonl"
    results.unlink(missing_ok=True)
    gate = Gate("prediction", [*spec.scans, spec.model], cleared=run.cleared)
    for outcome in batch_of(spec).run(gate, run.progress, share=slice(run.rank, None, run.ranks), reuse=True):
        append_line(results, asdict(outcome))
        for text in () if outcome.mask else outcome.notes:
            _log.info(text)
    if run.rank == 0:
        wait_for_shards()
        rows = [row for rank in range(run.ranks) for row in read_lines(run.folder / f"results-{rank}.jsonl")]
        raise_failures([Outcome(**row) for row in rows], spec.output)
