"""What each stage writes and reads, as the gate has to know it."""

from collections.abc import Iterator
from pathlib import Path

from napari_causaug.diffusion.cards import PAPER_BASE, STARTER, base_folder
from napari_causaug.gate import Gate, Kind
from napari_causaug.imaging.dataset_json import dataset_json_in
from napari_causaug.jobs.dependencies import base_of, unlabelled_of
from napari_causaug.jobs.specs import Learn, Pretrain, Segment, StageSpec, Train, TuneClicks
from napari_causaug.project.sources import open_source

_KINDS: dict[str, Kind] = {
    "train": "model",
    "learn": "generator",
    "clicks": "model",
    "pretrain": "base",
    "adapt": "adapted",
    "control": "controlnet",
    "generate": "styles",
}


def inputs_of(spec: StageSpec) -> Iterator[Path | None]:
    """The files and folders that a stage reads."""
    assert not isinstance(spec, Segment)
    if isinstance(spec, Pretrain):
        yield from (path for path, _ in spec.scans)
        return
    yield dataset_json_in(spec.source)
    dataset = open_source(spec.source)
    yield from (path for case in (*dataset.cases, *unlabelled_of(spec, dataset)[0]) for path in (case.scan, case.mask))
    yield from (getattr(spec, name, None) for name in ("parent", "styles", "adapted", "controlnet"))
    if not isinstance(spec, Train | Learn | TuneClicks):
        yield from map(base_folder, [name] if (name := base_of(spec)) else [STARTER, PAPER_BASE])


def source_of(spec: StageSpec) -> Path:
    """What a stage's result is of. A result of anything else is not replaced."""
    assert not isinstance(spec, Segment)
    return spec.scans[0][0].parent if isinstance(spec, Pretrain) else spec.source


def gate_for(spec: StageSpec, *, overwrite: bool = False, cleared: dict[str, str] | None = None) -> Gate:
    """The gate that the output of a stage passes."""
    return Gate(_KINDS[spec.stage], inputs_of(spec), overwrite=overwrite, cleared=cleared)
