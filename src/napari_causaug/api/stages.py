"""From a user's request to the specs of the stages that fulfil it. A bad request is refused before any job is made."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from napari_causaug.diffusion.cards import CARD, READY, READY_GENERATOR, GeneratorCard, generator_folder, is_learned
from napari_causaug.errors import CausaugError
from napari_causaug.imaging.io import format_of
from napari_causaug.inference.click_model import CLICKS_SUFFIX
from napari_causaug.inference.model import SUFFIX, Model
from napari_causaug.jobs.specs import Adapt, Control, Generate, Learn, Pretrain, StageSpec, Train, TuneClicks
from napari_causaug.plan.settings import (
    AdaptSettings,
    ClickSettings,
    ControlSettings,
    GenerateSettings,
    LearnSettings,
    PretrainSettings,
    Settings,
    TrainSettings,
)
from napari_causaug.project.cohort import find_scans
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source

S = TypeVar("S", bound=Settings)


def project_at(source: Path) -> Project | None:
    """None if `source` is a plain dataset."""
    return Project(source) if Project.is_at(source) else None


def _check_source(source: Path) -> None:
    """Refuse a dataset or a project that has nothing to learn from."""
    cases = open_source(source).cases
    if any(case.trains for case in cases):
        return
    if predicted := [case.name for case in cases if case.mask and case.state == "predicted" and case.split == "train"]:
        more = f" and {len(predicted) - 1} more" if len(predicted) > 1 else ""
        raise CausaugError(
            f"{source} has only predicted masks that nobody has approved ({predicted[0]}{more}); check and approve "
            "at least one in a project."
        )
    raise CausaugError(f"{source} has no training case with a drawn or approved mask; draw or approve at least one.")


def _open(source: Path, stage: str, kind: type[S], given: Mapping[str, Any]) -> tuple[Project | None, Path, S]:
    """The project if `source` is one, the source's folder, and the stage's settings."""
    project = project_at(source)
    settings = (project.settings(stage, kind) if project else kind.of()).changed(**given)
    _check_source(source)
    return project, project.folder if project else source, settings


def _required(given: Path | None, in_project: Path | None, option: str) -> Path:
    if found := given or in_project:
        return found
    raise CausaugError(f"Give {option}; only a project has a place of its own for it.")


def _known_to(kind: type[Settings], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in kind.model_fields}


def check_model_name(output: Path) -> None:
    """Refuse a name that would hide that the file is a model."""
    if output.is_dir() or format_of(output):
        raise CausaugError(f"{output} is a folder or an image's name; name a model file, such as model{SUFFIX}.")


def train_spec(
    source: Path, output: Path | None = None, styles: Path | None = None, unlabelled: Sequence[Path] = (), **given: Any
) -> Train:
    """A project supplies the settings that are not given, the style set and the output."""
    project, source, settings = _open(source, "train", TrainSettings, given)
    settings.check_installed()
    output = output or (project.models / f"model{SUFFIX}" if project else None)
    if output is None:
        raise CausaugError(f"Name the model to write with -o, such as -o model{SUFFIX}.")
    check_model_name(output)
    if settings.needs_style_set and not (styles or project):
        raise CausaugError(
            "The diffusion style needs a style set; make one with `causaug diffusion generate`, and give it with "
            "--style-set."
        )
    if styles and not settings.takes_style_set:
        raise CausaugError("A style set is used only by --method causal with --style diffusion, or by mixstyle.")
    if project and not styles and (settings.needs_style_set or (settings.takes_style_set and project.styles.exists)):
        styles = project.styles.folder
    parent = Model.load(settings.start_from).path if settings.start_from else None
    if settings.use_unlabelled and not project:
        raise CausaugError("Only a project has cases without masks; name such scans with --unlabelled.")
    paths = _scans_at(unlabelled)
    return Train(source=source, output=output, settings=settings, styles=styles, parent=parent, unlabelled=paths)


def _scans_at(paths: Sequence[Path]) -> tuple[Path, ...]:
    """Refuse a path that holds none, which is a slip of the hand."""
    for path in paths:
        if not path.is_file():
            find_scans([path])
    return tuple(paths)


def learn_spec(source: Path, output: Path | None = None, unlabelled: Sequence[Path] = (), **given: Any) -> Learn:
    """The learning of a generator. A project's cases without masks always take part."""
    project = project_at(source)
    settings = LearnSettings.of(**({"plane": project.manifest.plane} if project else {}) | given)
    _check_source(source)
    if not (unlabelled or (project and not all(case.is_ground_truth for case in project.cases))):
        raise CausaugError("There is no scan without a mask to learn a look from; name some with --unlabelled.")
    parent = {READY: READY_GENERATOR, "nothing": None}.get(settings.start_from, Path(settings.start_from))
    if parent and not is_learned(parent):
        raise CausaugError(f"{parent} is not ready, nothing, or the output of `causaug diffusion learn`.")
    return Learn(
        source=project.folder if project else source,
        output=_required(output, project.generator if project else None, "-o"),
        unlabelled=_scans_at(unlabelled),
        parent=parent,
        settings=settings,
    )


def clicks_spec(source: Path, output: Path | None = None, **given: Any) -> TuneClicks:
    """The tuning of the click model. The viewer uses the result that lies in a project's own place for it."""
    project, settings = project_at(source), ClickSettings.of(**given)
    if not any(case.trains and case.state == "approved" for case in open_source(source).cases):
        raise CausaugError(f"{source} has no training case with an approved mask; approve at least one.")
    output = _required(output, project.click_model if project else None, "-o")
    if output.suffix != CLICKS_SUFFIX:
        raise CausaugError(f"{output} is no name for a click model; end it with {CLICKS_SUFFIX}.")
    return TuneClicks(source=project.folder if project else source, output=output, settings=settings)


def pretrain_spec(captioned: Iterable[tuple[str, Path]], output: Path, **given: Any) -> Pretrain:
    """From (caption, path) pairs, where a path is a scan or a folder of scans."""
    scans = tuple((item.path, caption) for caption, path in captioned for item in find_scans([path]).items)
    return Pretrain(scans=scans, output=output, settings=PretrainSettings.of(**given))


def adapt_spec(source: Path, output: Path | None = None, **given: Any) -> Adapt:
    """DreamBooth. As for the next two stages, a project supplies the paths and settings that are not given."""
    project, source, settings = _open(source, "adapt", AdaptSettings, given)
    output = _required(output, project.adapted if project else None, "-o")
    return Adapt(source=source, output=output, settings=settings)


def control_spec(
    source: Path, output: Path | None = None, adapted: Path | None = None, *, dreambooth: bool = True, **given: Any
) -> Control:
    """The ControlNet's training, against the `adapted` U-Net or without `dreambooth` against the base's own."""
    project, source, settings = _open(source, "control", ControlSettings, given)
    adapted = _required(adapted, project.adapted if project else None, "--adapted") if dreambooth else None
    output = _required(output, project.controlnet if project else None, "-o")
    return Control(source=source, output=output, adapted=adapted, settings=settings)


def generate_spec(source: Path, output: Path | None = None, generator: Path | None = None, **given: Any) -> Generate:
    """The drawing of a style set, by a project's own ControlNet unless `generator` names another."""
    project, source, settings = _open(source, "generate", GenerateSettings, given)
    output = _required(output, project.styles.folder if project else None, "-o")
    folder = generator_folder(_required(generator, project.controlnet if project else None, "--generator"), settings)
    if is_learned(folder) and settings.modality == GenerateSettings().modality:
        looks = GeneratorCard.read(folder / CARD).looks
        if not set(looks) >= set(settings.modality):
            settings = settings.model_copy(update={"modality": looks})
    return Generate(source=source, output=output, controlnet=folder, settings=settings)


def diffusion_stages(project: Project, **given: Any) -> list[StageSpec]:
    """`given` settings apply to each stage that has them, but for batch and rate, which suit one network only."""
    shared = {name: value for name, value in given.items() if name not in ("batch", "learning_rate")}
    return [
        adapt_spec(project.folder, **_known_to(AdaptSettings, shared)),
        control_spec(project.folder, **_known_to(ControlSettings, shared)),
        generate_spec(project.folder, **_known_to(GenerateSettings, shared)),
    ]


def all_stages(project: Project, output: Path | None = None, **given: Any) -> list[StageSpec]:
    """Training, after the three diffusion stages if it uses their style."""
    train = train_spec(project.folder, output, **_known_to(TrainSettings, given))
    return [
        *(diffusion_stages(project, **given) if train.settings.needs_style_set else ()),
        train,
    ]
