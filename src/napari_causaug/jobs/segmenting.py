"""A batch of scans as a job."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from napari_causaug.files import append_line, read_lines
from napari_causaug.gate import Gate
from napari_causaug.imaging.case_names import distinct_names
from napari_causaug.imaging.finding import FoundImage
from napari_causaug.inference.batch import ScanBatch, raise_failures
from napari_causaug.inference.volumes import CaseResult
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
        structures=batch.structures,
    )


def batch_of(spec: Segment) -> ScanBatch:
    """The inverse of `spec_of`. A job of the first release stores no names, so its paths give them."""
    names, modalities = spec.names or distinct_names(spec.scans), spec.modalities or [None] * len(spec.scans)
    scans = [
        FoundImage(path, name, modality=own) for path, name, own in zip(spec.scans, names, modalities, strict=True)
    ]
    return ScanBatch(scans, spec.output, spec.model, spec.modality, spec.series, spec.frame, spec.structures)


def segment_shard(spec: Segment, run: Run, wait_for_shards: Callable[[], bool]) -> None:
    """This rank's shard of the batch. The rank that has waited for the others reports the failures of all."""
    results_file = run.folder / f"results-{run.rank}.jsonl"
    results_file.unlink(missing_ok=True)
    gate = Gate("prediction", [*spec.scans, spec.model], cleared=run.cleared)
    for result in batch_of(spec).run(gate, run.progress, shard=slice(run.rank, None, run.ranks), reuse=True):
        append_line(results_file, asdict(result))
        for text in () if result.mask else result.notes:
            _log.info(text)
    if wait_for_shards():
        conclude_batch(spec, run.folder, run.ranks)


def conclude_batch(spec: Segment, folder: Path, ranks: int) -> None:
    """Raise if any scan of any shard has no mask. `folder` is the job's."""
    rows = [row for rank in range(ranks) for row in read_lines(folder / f"results-{rank}.jsonl")]
    raise_failures([CaseResult(**row) for row in rows], spec.output)
