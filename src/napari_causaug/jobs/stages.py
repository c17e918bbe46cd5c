"""Doing each kind of work. A stage's libraries load only when it runs."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from napari_causaug.errors import CausaugError, part_of
from napari_causaug.files import append_line, read_lines
from napari_causaug.imaging.io import stem
from napari_causaug.inference.batch import VOLUMES, Outcome, segment_into, write_volumes
from napari_causaug.inference.model import Models
from napari_causaug.jobs.work import Adapt, Control, Generate, Pretrain, Segment, Train, Work
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source
from napari_causaug.project.style_set import StyleSet
from napari_causaug.training.run import Run


def perform(work: Work, run: Run, wait_for_shards: Callable[[], None]) -> None:
    if isinstance(work, Segment):
        _segment(work, run, wait_for_shards)
        return
    if isinstance(work, Pretrain):
        from napari_causaug.diffusion.pretrain import pretrain

        pretrain(work.scans, work.settings, work.output, run)
        return
    dataset = open_source(work.source)
    cache = Project(work.source).cache if Project.is_at(work.source) else run.folder / "cache"
    for note in dataset.notes:
        run.say(note)
    match work:
        case Train():
            from napari_causaug.segmenter.train import train_segmenter

            settings = work.settings.changed(start_from=str(work.parent)) if work.parent else work.settings
            train_segmenter(dataset, settings, work.output, cache, run, StyleSet(work.styles) if work.styles else None)
        case Adapt():
            from napari_causaug.diffusion.tune import adapt

            adapt(dataset, work.settings, work.output, cache, run)
        case Control():
            from napari_causaug.diffusion.tune import control

            control(dataset, work.adapted, work.settings, work.output, cache, run)
        case Generate():
            from napari_causaug.diffusion.generate import generate

            generate(dataset, work.controlnet, work.settings, work.output, cache, run)


def _outcomes(folder: Path) -> dict[str, Outcome]:
    rows = [Outcome(**row) for path in folder.glob("results-*.jsonl") for row in read_lines(path)]
    return {each.case: each for each in sorted(rows, key=lambda each: not each.error)}


def _segment(work: Segment, run: Run, wait_for_shards: Callable[[], None]) -> None:
    models, earlier, own = Models(work.model), _outcomes(run.folder), work.scans[run.rank :: run.ranks]
    for done, path in enumerate(own):
        if stem(path) not in earlier or earlier[stem(path)].error:
            outcome = segment_into(
                work.output,
                path,
                models,
                part_of(run.progress, done / len(own), (done + 1) / len(own)),
                modality=work.modality,
                series=work.series,
                frame=work.frame,
            )
            append_line(run.folder / f"results-{run.rank}.jsonl", asdict(outcome))
    if run.rank == 0:
        wait_for_shards()
        found = _outcomes(run.folder)
        write_volumes(work.output / VOLUMES, [found[stem(path)] for path in work.scans])
        if errors := [each.error for each in found.values() if each.error]:
            raise CausaugError(
                f"{len(errors)} of {len(work.scans)} scans have no mask, as {VOLUMES} lists; first: {errors[0]}"
            )
