"""Turning a request into work, checked before it starts, and finding a project's stages that are out of date."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_causaug.errors import CausaugError
from napari_causaug.hashing import content_key, digest
from napari_causaug.imaging.io import format_of
from napari_causaug.inference.model import SUFFIX, Model
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.launch import start
from napari_causaug.jobs.outputs import check_outputs
from napari_causaug.jobs.work import Adapt, Control, Generate, Pretrain, Segment, Train, Work
from napari_causaug.project.project import Project
from napari_causaug.project.settings import AdaptSettings, ControlSettings, GenerateSettings, Placement, TrainSettings
from napari_causaug.project.sources import open_source
from napari_causaug.project.style_set import StyleSet


def project_at(source: Path) -> Project | None:
    return Project(source) if Project.is_at(source) else None


def training(source: Path, output: Path | None = None, styles: Path | None = None, **given: Any) -> Train:
    """A project supplies the settings that are not given, the style set and the output."""
    project = project_at(source)
    settings = (project.settings("train", TrainSettings) if project else TrainSettings.of()).changed(**given)
    if not any(case.trains for case in open_source(source).cases):
        raise CausaugError(
            f"{source} has no training case with a drawn or approved mask; draw or approve at least one."
        )
    output = output or (project.models / f"model{SUFFIX}" if project else None)
    if output is None:
        raise CausaugError(f"Name the model to write with -o, such as -o model{SUFFIX}.")
    if output.is_dir() or format_of(output):
        raise CausaugError(f"{output} is a folder or an image's name; name a model file, such as model{SUFFIX}.")
    wants_set = "diffusion" in settings.style and settings.method == "causal"
    if wants_set and not (styles or project):
        raise CausaugError(
            "The diffusion style needs a style set; make one with `causaug diffusion generate`, and give it with "
            "--style-set."
        )
    if styles and "diffusion" not in settings.style and settings.method != "mixstyle":
        raise CausaugError("A style set is used only with --style diffusion or --method mixstyle; add one of them.")
    if project and not styles and (wants_set or (settings.method == "mixstyle" and project.styles.exists)):
        styles = project.styles.folder
    parent = Model.load(settings.start_from).path if settings.start_from else None
    return Train(
        source=project.folder if project else source, output=output, settings=settings, styles=styles, parent=parent
    )


def diffusion_stages(project: Project, **given: Any) -> list[Work]:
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


def all_stages(project: Project, output: Path | None = None, **given: Any) -> list[Work]:
    """Training, after the three diffusion stages if it uses their style."""
    train = training(
        project.folder, output, **{name: value for name, value in given.items() if name in TrainSettings.model_fields}
    )
    return [
        *(diffusion_stages(project, **given) if train.styles and "diffusion" in train.settings.style else ()),
        train,
    ]


def inputs_key(work: Work) -> str:
    """A hash of all that shapes the result of `work`, wherever the project lies."""
    if isinstance(work, Segment | Pretrain):
        return ""
    dataset = open_source(work.source)
    splits = ("train", "validate") if isinstance(work, Train) else ("train",)
    cases = [
        (content_key(case.scan), content_key(case.mask), case.modality, case.split)
        for case in dataset.cases
        if case.mask and case.teaches and case.split in splits
    ]
    earlier = [path for name in ("adapted", "controlnet", "parent") if (path := getattr(work, name, None))]
    styles = StyleSet(work.styles) if isinstance(work, Train) and work.styles else None
    images = sorted({each.id for each in styles.entries()} - styles.rejected()) if styles and styles.exists else ()
    names = [(each.value, each.name) for each in dataset.structures]
    return digest(
        work.settings.identity,
        getattr(work.settings, "base", None),
        cases,
        names,
        [path.exists() and content_key(path) for path in earlier],
        images,
    )


def out_of_date(stages: Sequence[Work], project: Project | None) -> Sequence[Work]:
    """The first stage whose inputs have changed or whose output is gone, and all after it."""
    for index, work in enumerate(stages):
        status = Job.of(work, project).reported
        if not (status.state == "done" and work.output.exists() and status.inputs == inputs_key(work)):
            return stages[index:]
    return []


def submit(
    stages: Sequence[Work], placement: Placement, project: Project | None, *, overwrite: bool = False
) -> list[Job]:
    """Start a job for each stage, each after the one before. No job is made unless all outputs may be written."""
    gates = [check_outputs(work, overwrite=overwrite) for work in stages]
    jobs: list[Job] = []
    for work, gate in zip(stages, gates, strict=True):
        jobs.append(Job.create(work, placement, project=project, after=jobs[-1] if jobs else None))
        jobs[-1].clear(gate)
    if jobs:
        start(jobs[-1])
    return jobs
