"""The stage that trains a segmenter."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.planning import other_planes, plan_for, training_slicing
from napari_causaug.data.prepared import PreparedDataset, prepare_dataset, read_anatomy
from napari_causaug.data.shape_priors import learn_shape_priors
from napari_causaug.data.slices import Slices
from napari_causaug.data.style_set import StyleSet
from napari_causaug.errors import CausaugError
from napari_causaug.hashing import content_key, digest
from napari_causaug.inference.calibration import fullest_harmless, plainer_plans, with_row_steps
from napari_causaug.inference.card import Card
from napari_causaug.inference.model import Model
from napari_causaug.inference.views import seconds_for
from napari_causaug.plan.plan import Plan
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter.export import export, inherit
from napari_causaug.segmenter.fine_tuning import Inheritance
from napari_causaug.segmenter.methods.base import build_method
from napari_causaug.segmenter.sampler import SliceSampler
from napari_causaug.segmenter.self_training import Teacher, read_unlabelled
from napari_causaug.segmenter.validation import logits_of, validate
from napari_causaug.training.devices import start_accelerator
from napari_causaug.training.loop import Loop, Objective, stored_choices
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)

_FINE_TUNING_RATE = 0.4


def train_segmenter(
    dataset: Dataset,
    settings: TrainSettings,
    output: Path,
    cache: Path,
    run: Run,
    styles: StyleSet | None = None,
    unlabelled: Sequence[Case] = (),
    folds_of: str = "",
) -> None:
    """Prepare the cases, make the plan, train, and write the model to `output`.

    `folds_of` goes on the card of a cross-validation's model, so that its fellows can be told from older ones.
    """
    settings.check_installed()
    accelerator = start_accelerator(settings)
    parent = Model.load(settings.start_from) if settings.start_from else None
    with accelerator.main_process_first():
        anatomy = read_anatomy(dataset, cache, run.progress, settings.kind)
        plan = plan_for(
            anatomy,
            settings,
            parent.card.plan if parent else None,
            styles,
            accelerator.device.type,
            stored_choices(run),
        )
        prepared = prepare_dataset(dataset, anatomy, training_slicing(plan, styles, anatomy), cache, run.progress)
        annotated, data = prepared.structures, _describe(prepared)
        if inheritance := parent and Inheritance(parent, annotated, dataset):
            prepared = inheritance.complete(prepared, cache, run.progress)
        training_set, validation_set = _splits(prepared, settings, cache)
        for plane in other_planes(plan) if not (inheritance or settings.projecting_styles) else ():
            resliced = prepare_dataset(
                _trainable(dataset), anatomy, replace(plan.slicing, plane=plane), cache, run.progress
            )
            training_set += resliced.training
    for note in (*prepared.notes, *(inheritance.notes if inheritance else ())):
        _log.info(note)
    if unused := [each for each in settings.style if each not in (*settings.styles_used, *TrainSettings.of().style)]:
        _log.info(f"The method {settings.method} does not use these styles: {', '.join(unused)}.")
    structures = prepared.structures

    torch.manual_seed(settings.seed)
    method = build_method(len(structures) + 1, settings, plan)
    recipe = method.recipe
    earlier = plan.shape_priors | (inheritance.priors if inheritance else {})
    priors = learn_shape_priors(
        list(dict.fromkeys([*prepared.training, *(each for each in training_set if len(each) == 1)])),
        annotated,
        earlier,
    )
    seen = plan.network_input.model_copy(update={"window": recipe.window, "whole_scan": method.whole_scan})
    plan = plan.model_copy(update={"network_input": seen, "shape_priors": priors})
    plan = with_row_steps(plan, structures, prepared.training)
    _log.info(plan.describe())
    card = Card(structures=structures, plan=plan, data=data)
    if inheritance:
        inherit(method, inheritance)
    method.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    sampler = SliceSampler(training_set, structures, plan, styles, settings.min_style_score)
    styled_views = sorted(each.id for choices in sampler.styled_views.values() for each in choices)
    if styles and not (styled_views and settings.plane in ("acquired", styles.card.slicing.plane)):
        raise CausaugError(f"{styles.folder} has no usable image for these masks in this plane; generate it again.")
    if styles:
        _log.info(f"Training with {len(styled_views)} styled images of {len(sampler.styled_views)} slices.")

    scans, left_out = read_unlabelled(
        unlabelled, [*prepared.training, *prepared.validation], plan, settings, run.progress
    )
    for note in left_out.notes:
        _log.info(note)
    teacher = Teacher(method, card, scans, sampler) if scans else None

    def scores(*plans: Plan) -> list[dict[str, float]]:
        found = validate(logits_of(method), plans, structures, validation_set or training_set[:1], run.preview)
        return found if validation_set else [{} for _ in plans]

    rate = settings.learning_rate or recipe.peak_rate * (_FINE_TUNING_RATE if parent else 1)
    objective = Objective(
        name="Training",
        key=digest(
            prepared.key,
            styled_views,
            settings.identity,
            parent and content_key(parent.path),
            *([teacher.key] if teacher else []),
        ),
        learner=method,
        optimizer=recipe.optimizer(method.parameters(), rate),
        batch_size=settings.batch or (recipe.gpu_batch if accelerator.device.type == "cuda" else recipe.batch),
        batch=lambda rng: method.views(sampler(rng), rng),
        rate=recipe.rate,
        review=lambda: _mean_dice(scores(plan.model_copy(update={"ensemble": None}))[0]),
        choices={"large": plan.network == "large"},
        closing_seconds=4 + sum(seconds_for(each.shape, each.spacing, plan) for each in validation_set),
        companion=teacher,
    )
    loop = Loop(objective, settings, accelerator, run)
    spent = loop.learn()
    if not accelerator.is_main_process:
        return
    method.eval()
    plans = [plan] if parent else plainer_plans(plan)
    scored = scores(*plans)
    chosen = fullest_harmless([_mean_dice(each).get("dice", 0) for each in scored])
    if chosen:
        _log.info("The plan leaves out some post-processing, which harms the validation scans.")
    plan, final = plans[chosen], scored[chosen]
    run.record({"step": spent.steps, "seconds": spent.seconds, **_mean_dice(final)})
    made = settings.used | {
        "steps": spent.steps,
        "minutes": round(spent.seconds / 60, 2),
        "device": accelerator.device.type,
        "precision": spent.precision,
    }
    if parent:
        made["parent"] = parent.path.stem
    if folds_of:
        made["folds_of"] = folds_of
    if styles:
        made["style"] = [*settings.styles_used, *settings.method_entry.optional_styles]
    subjects = len({each.case.subject for each in prepared.validation})
    update = {"plan": plan, "training": made, "scores": {f"{subjects} validation subjects": final} if final else {}}
    ceilings = teacher.ceilings if teacher else {}
    update["quality_ceilings"] = ceilings | (parent.card.quality_ceilings if parent else {})
    if unlabelled:
        made["unlabelled_scans"] = used = teacher.used if teacher else 0
        update["data"] = f"{data}; without masks: {used}"
        for note in teacher.doubted.notes if teacher else ():
            _log.info(note)
    if parent:
        update |= {"licence": parent.card.licence, "credit": parent.card.credit}
    with loop.writing(output) as draft:
        export(method, card.model_copy(update=update), draft)


def _trainable(dataset: Dataset) -> Dataset:
    return replace(dataset, cases=tuple(case for case in dataset.cases if case.trains))


def _splits(prepared: PreparedDataset, settings: TrainSettings, cache: Path) -> tuple[list[Slices], list[Slices]]:
    """The slices to train and to validate on. Projections replace their volumes, unless there are other styles too."""
    if not (styles := [entry.load() for entry in settings.projecting_styles]):
        return list(prepared.training), list(prepared.validation)
    training_set, validation_set = (
        [view for style in styles for view in style.project(cases, cache)]
        + [each for each in cases if len(each) == 1 or len(settings.style) > len(styles)]
        for cases in (prepared.training, prepared.validation)
    )
    if set(training_set) <= set(prepared.training):
        raise CausaugError("The projection style needs at least one volume whose mask is drawn on all slices.")
    return training_set, validation_set


def _mean_dice(scores: dict[str, float]) -> dict[str, float]:
    return {"dice": float(np.mean(list(scores.values())))} if scores else {}


def _describe(prepared: PreparedDataset) -> str:
    """Counts only: a case's name may be a patient's."""
    kinds = Counter(
        (each.case.modality or "", "2D images" if len(each) == 1 else "volumes") for each in prepared.training
    )
    return ", ".join(" ".join(filter(None, (str(count), *kind))) for kind, count in kinds.items())
