"""What the result of a stage depends on, and what of that has changed since a result or a checkpoint was made."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.dataset import in_fold
from napari_causaug.data.style_set import StyleSet
from napari_causaug.diffusion.cards import PAPER_BASE, STARTER, TunedCard, base_key, drawing_of
from napari_causaug.errors import CausaugError
from napari_causaug.hashing import content_key, digest, network_key
from napari_causaug.imaging.dataset_json import dataset_json_in
from napari_causaug.inference.click_model import READY_CLICKS
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.records import Dependencies
from napari_causaug.jobs.specs import Adapt, Control, Generate, Learn, Pretrain, Segment, StageSpec, Train, TuneClicks
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source
from napari_causaug.project.unlabelled import unlabelled_cases
from napari_causaug.training.run import Run

_BASE, _VALIDATION, _UNLABELLED = "the base model", "the validation cases", "the scans without masks"


def base_of(spec: Adapt | Control | Generate) -> str:
    """The name of the base model. Empty if the device is yet to choose it."""
    if spec.settings.base:
        return spec.settings.base
    if earlier := getattr(spec, "adapted", None) or getattr(spec, "controlnet", None):
        return TunedCard.base_of(earlier)
    return chosen if (chosen := TunedCard.base_of(spec.output)) in (STARTER, PAPER_BASE) else ""


def dataset_of(spec: Train | Learn | TuneClicks | Adapt | Control | Generate) -> Dataset:
    """The cases of its source, split as the stage uses them."""
    dataset = open_source(spec.source)
    return in_fold(dataset, *spec.fold) if isinstance(spec, Train) and spec.fold else dataset


def folds_key(spec: Train, dataset: Dataset) -> str:
    """What the folds of one cross-validation share. Empty if it is none."""
    return (
        digest(_cases_key([case for case in dataset.cases if case.is_ground_truth]), spec.settings.used)
        if spec.fold
        else ""
    )


def unlabelled_of(spec: StageSpec, dataset: Dataset) -> tuple[list[Case], list[str]]:
    """The scans without masks that a stage on `dataset` learns from, and notes on what else lies among them."""
    if not isinstance(spec, Train | Learn):
        return [], []
    return unlabelled_cases(
        spec.unlabelled, dataset if isinstance(spec, Learn) or spec.settings.use_unlabelled else None
    )


def dependencies_of(spec: StageSpec) -> Dependencies:
    """The dependencies of `spec` now, wherever its files lie and whatever its cases are called."""
    if isinstance(spec, Segment):
        return Dependencies()
    settings = spec.settings.used
    if isinstance(spec, Pretrain):
        scans = digest([(content_key(path), caption) for path, caption in spec.scans])
        return Dependencies(settings=settings, parts={"the scans or their captions": scans})
    dataset = dataset_of(spec)
    parts = {
        "the training cases": _cases_key([case for case in dataset.cases if case.trains]),
        "the ignore label": str(dataset.ignore),
    }
    if unlabelled := unlabelled_of(spec, dataset)[0]:
        parts[_UNLABELLED] = digest(*map(_scan_key, unlabelled))
    if isinstance(spec, Learn):
        parts["the generator that it starts from"] = _key(spec.parent)
    elif isinstance(spec, TuneClicks):
        parts["the ready click model"] = _key(READY_CLICKS)
    elif isinstance(spec, Train):
        parts[_VALIDATION] = _cases_key(
            [case for case in dataset.cases if case.is_ground_truth and case.split == "validate"]
        )
        parts["the model that it starts from"] = _key(spec.parent)
        parts["the styled images"] = _images_key(spec)
        if spec.settings.projecting_styles:
            settings["style"] = list(spec.settings.style)  # Any other keeps the volumes beside their projections.
    elif isinstance(spec, Generate):
        drawing = drawing_of(spec.settings, spec.controlnet)
        settings["guidance"] = drawing.guidance
        parts |= {_BASE: drawing.base, "the ControlNet": _key(spec.controlnet)}
    else:
        parts |= {_BASE: base_key(base_of(spec)), "the adapted U-Net": _key(getattr(spec, "adapted", None))}
    structures = {each.value: each.name for each in dataset.structures}
    return Dependencies(settings=settings, structures=structures, parts=parts)


def for_checkpoint(dependencies: Dependencies, spec: StageSpec) -> Dependencies:
    """A checkpoint goes by the settings as they were given, and owes nothing to the validation cases."""
    if isinstance(spec, Segment):
        return dependencies
    parts = {name: key for name, key in dependencies.parts.items() if name != _VALIDATION}
    if not isinstance(spec, Pretrain):
        parts["dataset.json"] = _key(dataset_json_in(spec.source))
    return dependencies.model_copy(update={"settings": spec.settings.identity, "parts": parts})


def with_result(dependencies: Dependencies, spec: StageSpec) -> Dependencies:
    """`dependencies`, from before the run, with what is known only after it."""
    chosen = isinstance(spec, Adapt | Control) and not dependencies.parts[_BASE] and base_of(spec)
    parts = dependencies.parts | ({_BASE: base_key(chosen)} if chosen else {})
    return dependencies.model_copy(update={"parts": parts, "made": result_key(spec)})


def result_key(spec: StageSpec) -> str:
    """A hash of the output as it is now. Of a style set, rejections and added images are no part."""
    if not isinstance(spec, Generate):
        return _key(spec.output)
    styles = StyleSet(spec.output)
    if not styles.exists:
        return ""
    entries, card = styles.entries(), styles.card
    return digest(card.generator, card.drawing, bool(entries), all(map(styles.holds, entries)))


def changes(before: Dependencies, now: Dependencies, spec: StageSpec) -> list[str]:
    """What has changed, each as words such as "the training cases"."""
    names = [name for name in before.settings | now.settings if before.settings.get(name) != now.settings.get(name)]
    found = [f"the settings ({', '.join(names)})"] if names else []
    found += [name for name, key in now.parts.items() if before.parts.get(name) != key]
    found += [_UNLABELLED] * (_UNLABELLED in before.parts.keys() - now.parts.keys())
    # In a project, a new structure counts once a mask shows it, and then that case has changed.
    in_project = not isinstance(spec, Segment | Pretrain) and Project.is_at(spec.source)
    if before.structures != now.structures and not (in_project and before.structures.items() <= now.structures.items()):
        found.append("the structures")
    return found


def _key(path: Path | None) -> str:
    if path is None or not path.exists():
        return ""
    return network_key(path) if path.is_dir() else content_key(path)


def _scan_key(case: Case) -> tuple[object, ...]:
    """One that cannot be read is left out of training, and stops nothing."""
    with suppress(CausaugError):
        return content_key(case.scan), case.modality, case.series
    return ()


def _cases_key(cases: Sequence[Case]) -> str:
    """Subjects count by who shares one, and not by their names."""
    subjects: dict[str, int] = {}
    return digest(
        *(
            (
                content_key(case.scan),
                case.mask and content_key(case.mask),
                case.modality,
                case.series,
                subjects.setdefault(case.subject, len(subjects)),
                case.training_key,
            )
            for case in cases
        )
    )


def _images_key(spec: Train) -> str:
    if not (spec.styles and (styles := StyleSet(spec.styles)).exists):
        return ""
    return digest([(each.id, _key(styles.image_file(each))) for each in styles.usable(spec.settings.min_style_score)])


def restart_notice(job: Job, spec: StageSpec | None = None, dependencies: Dependencies | None = None) -> str:
    """The sentence that says that a stopped job will start again from step 0, and why. Empty if it will go on.

    Args:
        job: The job.
        spec: What it is to do now, if not what it did.
        dependencies: Those of `spec`, if they are at hand.
    """
    if not (job.exists and Run(job.folder).checkpoint.is_file()):
        return ""
    last = job.spec.work
    spec = spec.resolved() if spec else last
    now = for_checkpoint(dependencies or dependencies_of(spec), spec)
    # The first release did not record what a checkpoint was of, but for the settings.
    before = job.made_from("checkpoint") or now.model_copy(update={"settings": for_checkpoint(now, last).settings})
    changed = changes(before, now, spec)
    return f"{job.name} starts again from step 0, because {listed(changed)} changed." if changed else ""


def listed(words: Sequence[str]) -> str:
    """As in a sentence: a, b and c."""
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
