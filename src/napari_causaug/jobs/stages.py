"""Doing each kind of stage. A stage's libraries load only when it runs."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from napari_causaug.data.style_set import StyleSet
from napari_causaug.jobs.dependencies import dataset_of, folds_key, unlabelled_of
from napari_causaug.jobs.outputs import gate_for, source_of
from napari_causaug.jobs.predicting import predict_cases
from napari_causaug.jobs.segmenting import segment_shard
from napari_causaug.jobs.specs import Adapt, Control, Generate, Learn, Pretrain, Segment, StageSpec, Train, TuneClicks
from napari_causaug.project.project import Project
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)


def run_stage(spec: StageSpec, run: Run, wait_for_shards: Callable[[], bool]) -> None:
    """Do this rank's part of a stage. `wait_for_shards` is `ProcessGroup.wait`."""
    if isinstance(spec, Segment):
        if spec.project:
            predict_cases(spec, run)
        else:
            segment_shard(spec, run, wait_for_shards)
        return
    run = replace(run, writing=partial(gate_for(spec, cleared=run.cleared).writing, source=source_of(spec)))
    if isinstance(spec, Pretrain):
        from napari_causaug.diffusion.pretrain import pretrain

        pretrain(spec.scans, spec.settings, spec.output, run)
        return
    dataset = dataset_of(spec)
    cache = Project(spec.source).cache if Project.is_at(spec.source) else run.folder / "cache"
    unlabelled, notes = unlabelled_of(spec, dataset)
    for note in (*dataset.notes, *notes):
        _log.info(note)
    match spec:
        case Train():
            from napari_causaug.segmenter.train import train_segmenter

            settings = spec.settings.changed(start_from=str(spec.parent)) if spec.parent else spec.settings
            styles = StyleSet(spec.styles) if spec.styles else None
            train_segmenter(dataset, settings, spec.output, cache, run, styles, unlabelled, folds_key(spec, dataset))
        case Learn():
            from napari_causaug.diffusion.own_looks import learn

            learn(dataset, unlabelled, spec.parent, spec.settings, spec.output, cache, run)
        case TuneClicks():
            from napari_causaug.segmenter.clicks.tune import tune_clicks

            tune_clicks(dataset, spec.settings, spec.output, run)
        case Adapt():
            from napari_causaug.diffusion.tune import adapt

            adapt(dataset, spec.settings, spec.output, cache, run)
        case Control():
            from napari_causaug.diffusion.tune import control

            control(dataset, spec.adapted, spec.settings, spec.output, cache, run)
        case Generate():
            from napari_causaug.diffusion.generate import generate

            generate(dataset, spec.controlnet, spec.settings, spec.output, cache, run)
