"""Doing each kind of work. A stage's libraries load only when it runs."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from napari_causaug.data.style_set import StyleSet
from napari_causaug.jobs.outputs import gate_for, source_of
from napari_causaug.jobs.segmenting import segment_shard
from napari_causaug.jobs.specs import Adapt, Control, Generate, Pretrain, Segment, StageSpec, Train
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)


def perform(work: StageSpec, run: Run, wait_for_shards: Callable[[], None]) -> None:
    if isinstance(work, Segment):
        segment_shard(work, run, wait_for_shards)
        return
    run = replace(run, writing=partial(gate_for(work, cleared=run.cleared).writing, source=source_of(work)))
    if isinstance(work, Pretrain):
        from napari_causaug.diffusion.pretrain import pretrain

        pretrain(work.scans, work.settings, work.output, run)
        return
    dataset = open_source(work.source)
    cache = Project(work.source).cache if Project.is_at(work.source) else run.folder / "cache"
    for note in dataset.notes:
        _log.info(note)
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
