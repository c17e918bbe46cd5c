"""Turning a request into work, checked before it starts, and finding a project's stages that are out of date."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.io import format_of
from napari_causaug.inference.model import SUFFIX, Model
from napari_causaug.jobs.freshness import due
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.launch import start
from napari_causaug.jobs.outputs import check_all
from napari_causaug.jobs.specs import Adapt, Control, Generate, StageSpec, Train
from napari_causaug.plan.settings import AdaptSettings, ControlSettings, GenerateSettings, Placement, TrainSettings
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source


def project_at(source: Path) -> Project | None:
    return Project(source) if Project.is_at(source) else None


def check_source(source: Path) -> None:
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


def check_model_name(output: Path) -> None:
    """Refuse a name that would hide that the file is a model."""
    if output.is_dir() or format_of(output):
        raise CausaugError(f"{output} is a folder or an image's name; name a model file, such as model{SUFFIX}.")


def training(source: Path, output: Path | None = None, styles: Path | None = None, **given: Any) -> Train:
    """A project supplies the settings that are not given, the style set and the output."""
    project = project_at(source)
    settings = (project.settings("train", TrainSettings) if project else TrainSettings.of()).changed(**given)
    settings.check_installed()
    check_source(source)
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
    return Train(
        source=project.folder if project else source, output=output, settings=settings, styles=styles, parent=parent
    )


def diffusion_stages(project: Project, **given: Any) -> list[StageSpec]:
    """`given` settings apply to each stage that has them, but for batch and rate, which suit one network only."""

    def own(fields: Any) -> dict[str, Any]:
        return {
            name: value for name, value in given.items() if name in fields and name not in ("batch", "learning_rate")
        }

    adapt = project.settings("adapt", AdaptSettings).changed(**own(AdaptSettings.model_fields))
    control = project.settings("control", ControlSettings).changed(**own(ControlSettings.model_fields))
    generate = project.settings("generate", GenerateSettings).changed(**own(GenerateSettings.model_fields))
    return [
        Adapt(source=project.folder, output=project.adapted, settings=adapt),
        Control(source=project.folder, output=project.controlnet, adapted=project.adapted, settings=control),
        Generate(source=project.folder, output=project.styles.folder, controlnet=project.controlnet, settings=generate),
    ]


def all_stages(project: Project, output: Path | None = None, **given: Any) -> list[StageSpec]:
    """Training, after the three diffusion stages if it uses their style."""
    train = training(
        project.folder, output, **{name: value for name, value in given.items() if name in TrainSettings.model_fields}
    )
    return [
        *(diffusion_stages(project, **given) if train.settings.needs_style_set else ()),
        train,
    ]


def out_of_date(stages: Sequence[StageSpec], project: Project | None) -> list[StageSpec]:
    """The stages that have to run. `freshness.due` tells why."""
    return [each.work for each in due(stages, project)]


def submit(
    stages: Sequence[StageSpec], placement: Placement, project: Project | None, *, overwrite: bool = False
) -> list[Job]:
    """Start a job for each stage, each after the one before. No job is made unless all outputs may be written."""
    gates = check_all(stages, project, overwrite=overwrite)
    jobs: list[Job] = []
    for work, gate in zip(stages, gates, strict=True):
        jobs.append(Job.create(work, placement, project=project, after=jobs[-1] if jobs else None))
        jobs[-1].clear(gate)
    if jobs:
        start(jobs[-1])
    return jobs
