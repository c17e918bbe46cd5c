"""What decides the result of a piece of work, and what has changed between two looks at that."""

from collections.abc import Sequence
from pathlib import Path

from napari_causaug.data.case import Case
from napari_causaug.data.style_set import StyleSet
from napari_causaug.diffusion.cards import PAPER_BASE, STARTER, TunedCard, base_key, drawing_of
from napari_causaug.hashing import content_key, digest, network_key
from napari_causaug.imaging.dataset_json import dataset_json_in
from napari_causaug.jobs.records import Basis
from napari_causaug.jobs.specs import Adapt, Control, Generate, Pretrain, Segment, StageSpec, Train
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source

_BASE, _VALIDATION = "the base model", "the validation cases"


def base_of(work: Adapt | Control | Generate) -> str:
    """The name of the base model. Empty if the device is yet to choose it."""
    if work.settings.base:
        return work.settings.base
    if earlier := getattr(work, "adapted", None) or getattr(work, "controlnet", None):
        return TunedCard.base_of(earlier)
    return chosen if (chosen := TunedCard.base_of(work.output)) in (STARTER, PAPER_BASE) else ""


def basis_of(work: StageSpec) -> Basis:
    """The basis of `work` now, wherever its files lie and whatever its cases are called."""
    if isinstance(work, Segment):
        return Basis()
    settings = work.settings.used
    if isinstance(work, Pretrain):
        scans = digest([(content_key(path), caption) for path, caption in work.scans])
        return Basis(settings=settings, parts={"the scans or their captions": scans})
    dataset = open_source(work.source)
    parts = {
        "the training cases": _cases_key([case for case in dataset.cases if case.trains]),
        "the ignore label": str(dataset.ignore),
    }
    if isinstance(work, Train):
        parts[_VALIDATION] = _cases_key([case for case in dataset.cases if case.teaches and case.split == "validate"])
        parts["the model that it starts from"] = _key(work.parent)
        parts["the styled images"] = _images_key(work)
        if work.settings.projecting_styles:
            settings["style"] = list(work.settings.style)  # Any other keeps the volumes beside their projections.
    elif isinstance(work, Generate):
        way = drawing_of(work.settings, work.controlnet)
        settings["guidance"] = way.guidance
        parts |= {_BASE: way.base, "the ControlNet": _key(work.controlnet)}
    else:
        parts |= {_BASE: base_key(base_of(work)), "the adapted U-Net": _key(getattr(work, "adapted", None))}
    return Basis(settings=settings, structures={each.value: each.name for each in dataset.structures}, parts=parts)


def for_checkpoint(basis: Basis, work: StageSpec) -> Basis:
    """A checkpoint goes by the settings as they were given, and owes nothing to the validation cases."""
    if isinstance(work, Segment):
        return basis
    parts = {name: key for name, key in basis.parts.items() if name != _VALIDATION}
    if not isinstance(work, Pretrain):
        parts["dataset.json"] = _key(dataset_json_in(work.source))
    return basis.model_copy(update={"settings": work.settings.identity, "parts": parts})


def with_result(basis: Basis, work: StageSpec) -> Basis:
    """`basis`, from before the work, with what is known only after it."""
    chosen = isinstance(work, Adapt | Control) and not basis.parts[_BASE] and base_of(work)
    parts = basis.parts | ({_BASE: base_key(chosen)} if chosen else {})
    return basis.model_copy(update={"parts": parts, "made": result_key(work)})


def result_key(work: StageSpec) -> str:
    """A hash of the output as it is now. Of a style set, rejections and added images are no part."""
    if not isinstance(work, Generate):
        return _key(work.output)
    styles = StyleSet(work.output)
    if not styles.exists:
        return ""
    entries, card = styles.entries(), styles.card
    return digest(card.generator, card.drawing, bool(entries), all(map(styles.holds, entries)))


def changes(before: Basis, now: Basis, work: StageSpec) -> list[str]:
    """What has changed, each as words such as "the training cases"."""
    names = [name for name in before.settings | now.settings if before.settings.get(name) != now.settings.get(name)]
    found = [f"the settings ({', '.join(names)})"] if names else []
    found += [name for name, key in now.parts.items() if before.parts.get(name) != key]
    # In a project, a new structure counts once a mask shows it, and then that case has changed.
    in_project = not isinstance(work, Segment | Pretrain) and Project.is_at(work.source)
    if before.structures != now.structures and not (in_project and before.structures.items() <= now.structures.items()):
        found.append("the structures")
    return found


def _key(path: Path | None) -> str:
    if path is None or not path.exists():
        return ""
    return network_key(path) if path.is_dir() else content_key(path)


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


def _images_key(work: Train) -> str:
    if not (work.styles and (styles := StyleSet(work.styles)).exists):
        return ""
    return digest([(each.id, _key(styles.image_file(each))) for each in styles.usable(work.settings.min_style_score)])
