"""The stage that trains a segmenter."""

from collections import Counter
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch

from napari_causaug.errors import CausaugError
from napari_causaug.hashing import content_key, digest
from napari_causaug.inference.card import Card
from napari_causaug.inference.habits import learn_habits
from napari_causaug.inference.model import Model
from napari_causaug.project.case import Dataset
from napari_causaug.project.catalog import METHODS
from napari_causaug.project.material import Material, gather
from napari_causaug.project.settings import TrainSettings
from napari_causaug.project.slices import Slices
from napari_causaug.project.style_set import StyleSet
from napari_causaug.segmenter.export import export, inherit
from napari_causaug.segmenter.keeping import Heritage
from napari_causaug.segmenter.methods.base import Method
from napari_causaug.segmenter.recipes import recipe_for
from napari_causaug.segmenter.sampler import Sampler
from napari_causaug.segmenter.validation import validate
from napari_causaug.training.devices import start_accelerator
from napari_causaug.training.loop import Loop, Task
from napari_causaug.training.run import Run

_FINE_TUNING_RATE = 0.4
_VALIDATION_SLICES_PER_SECOND = 60


def train_segmenter(
    dataset: Dataset, settings: TrainSettings, output: Path, cache: Path, run: Run, styles: StyleSet | None = None
) -> None:
    accelerator = start_accelerator(settings)
    recipe = recipe_for(settings)
    parent = Model.load(settings.start_from) if settings.start_from else None
    plane = "coronal" if settings.plane == "acquired" and "projection" in settings.style else settings.plane
    keeps_slicing = parent and plane in ("acquired", parent.card.slicing.plane)
    with accelerator.main_process_first():
        # A style set pairs only with the slices that it was drawn for.
        slicing = parent.card.slicing if parent and keeps_slicing else styles.card.slicing if styles else None
        material = gather(dataset, cache, run.progress, plane=plane, slicing=slicing)
        annotated, data = material.structures, _describe(material)
        if heritage := parent and Heritage(parent, annotated, dataset):
            material = heritage.complete(material, cache, run.progress)
        lessons, checks = _lessons(material, settings, cache)
    for note in (*material.notes, *(heritage.notes if heritage else ())):
        run.say(note)
    if unused := [each for each in settings.style if each not in (*settings.styles_used, *TrainSettings.of().style)]:
        run.say(f"The method {settings.method} does not use these styles: {', '.join(unused)}.")
    structures = material.structures

    torch.manual_seed(settings.seed)
    method: Method = resolve_name(f"napari_causaug.segmenter.methods.{METHODS[settings.method].target}")(
        len(structures) + 1, recipe, settings
    )
    habits = learn_habits(
        list(dict.fromkeys([*material.training, *lessons])), annotated, heritage.habits if heritage else {}
    )
    card = Card(
        structures=structures,
        slicing=material.slicing,
        habits=habits,
        whole_scan=method.whole_scan,
        data=data,
    )
    if heritage:
        inherit(method, heritage)
    method.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    sampler = Sampler(lessons, structures, recipe.window, styles, settings.min_style_score)
    twins = sorted(each.id for choices in sampler.twins.values() for each in choices)
    if styles and not (twins and settings.plane in ("acquired", styles.card.slicing.plane)):
        raise CausaugError(f"{styles.folder} has no usable image for these masks in this plane; generate it again.")
    if styles:
        run.say(f"Training with {len(twins)} styled images of {len(sampler.twins)} slices.")

    def scores() -> dict[str, float]:
        found = validate(method, card, checks or lessons[:1], run.preview)
        return found if checks else {}

    rate = settings.learning_rate or recipe.peak_rate * (_FINE_TUNING_RATE if parent else 1)
    task = Task(
        name="Training",
        key=digest(material.key, twins, settings.identity, parent and content_key(parent.path)),
        learner=method,
        optimizer=recipe.optimizer(method.parameters(), rate),
        batch_size=settings.batch or (recipe.gpu_batch if accelerator.device.type == "cuda" else recipe.batch),
        batch=lambda draws: method.views(sampler(draws), draws),
        rate=recipe.rate,
        review=lambda: _mean_dice(scores()),
        closing_seconds=4 + sum(map(len, checks)) / _VALIDATION_SLICES_PER_SECOND,
    )
    loop = Loop(task, settings, accelerator, run)
    spent = loop.learn()
    if not accelerator.is_main_process:
        return
    method.eval()
    final = scores()
    run.record({"step": spent.steps, "seconds": spent.seconds, **_mean_dice(final)})
    made = settings.used | {
        "steps": spent.steps,
        "minutes": round(spent.seconds / 60, 2),
        "device": accelerator.device.type,
        "precision": spent.precision,
    }
    if styles and settings.method == "mixstyle":
        made["style"] = [*settings.styles_used, "diffusion"]
    subjects = len({each.case.subject for each in material.validation})
    update = {"training": made, "scores": {f"{subjects} validation subjects": final} if final else {}}
    if parent:
        update |= {"licence": parent.card.licence, "credit": parent.card.credit}
    with loop.writing(output) as draft:
        export(method, card.model_copy(update=update), draft)


def _lessons(material: Material, settings: TrainSettings, cache: Path) -> tuple[list[Slices], list[Slices]]:
    """The slices to train and to validate on. Projections replace their volumes, unless there are other styles too."""
    if "projection" not in settings.style:
        return list(material.training), list(material.validation)
    from napari_causaug.segmenter.styles.projection import projections

    lessons, checks = (
        [*projections(cases, cache), *(each for each in cases if len(each) == 1 or len(settings.style) > 1)]
        for cases in (material.training, material.validation)
    )
    if set(lessons) <= set(material.training):
        raise CausaugError("The projection style needs at least one volume whose mask is drawn on all slices.")
    return lessons, checks


def _mean_dice(scores: dict[str, float]) -> dict[str, float]:
    return {"dice": float(np.mean(list(scores.values())))} if scores else {}


def _describe(material: Material) -> str:
    """Counts only: a case's name may be a patient's."""
    kinds = Counter(
        (each.case.modality or "", "2D images" if len(each) == 1 else "volumes") for each in material.training
    )
    return ", ".join(" ".join(filter(None, (str(count), *kind))) for kind, count in kinds.items())
