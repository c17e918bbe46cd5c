"""`new`, `train` and `run`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from napari_causaug.api.planning import preview_plan
from napari_causaug.api.projects import create_project
from napari_causaug.api.stages import all_stages, clicks_spec, project_at, train_spec
from napari_causaug.api.staleness import stale_stages
from napari_causaug.cli.console import note, progress_bar
from napari_causaug.cli.options import FLAT, MaybeOutput, Overwrite, Unlabelled
from napari_causaug.cli.running import Where, given, run_stages
from napari_causaug.imaging.terms import Plane
from napari_causaug.inference.model import Model
from napari_causaug.plan.settings import ClickSettings, TrainSettings
from napari_causaug.project.project import Project


def new(
    project: Path,
    /,
    *,
    dataset: Annotated[Path | None, Parameter(name="--from")] = None,
    preset: str | None = None,
    anatomy: str | None = None,
    plane: Plane | None = None,
    style: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    seed: int | None = None,
) -> None:
    """Make a project: a folder with its own copy of the scans and masks.

    Args:
        project: A new or empty folder.
        dataset: A folder with images and labels, in nnU-Net's layout, or in that of the paper's code.
        preset: abdomen, lumbar-spine or lungs: the paper's structures, plane and prompts.
        anatomy: What the scans show, for prompts.
        plane: The plane in which scans are sliced.
        style: The styles to train with. With diffusion, `causaug run` does all four stages.
        seed: Draw the validation subjects at random with this seed; else they are the last by name.
    """
    fields = {"anatomy": anatomy, "plane": plane, "train": style and {"style": style}}
    typed = {name: value for name, value in fields.items() if value}
    with progress_bar() as progress:
        made = create_project(project, dataset, preset=preset, seed=seed, progress=progress, **typed)
    counts = Counter(case.split if case.is_ground_truth else "unlabelled" for case in made.cases)
    cases = ", ".join(f"{count} {split}" for split, count in counts.items()) or "none"
    structures = ", ".join(each.name for each in made.structures) or "none"
    print(f"Made {project}. Cases: {cases}. Structures: {structures}.")


def plan(source: Path, /, *, settings: Annotated[TrainSettings | None, FLAT] = None) -> None:
    """Show the plan that `causaug train` would make of these masks, with the same options. Nothing is trained.

    Args:
        source: A dataset or a project.
    """
    from napari_causaug.training.devices import find_device  # Loads torch.

    with progress_bar() as progress:
        planned = preview_plan(source, progress, find_device, **given(settings))
    print(planned.describe())


def train(
    source: Path,
    /,
    *,
    output: MaybeOutput = None,
    unlabelled: Unlabelled = None,
    style_set: Path | None = None,
    overwrite: Overwrite = False,
    settings: Annotated[TrainSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Train a segmenter. The same command again resumes.

    Args:
        source: A dataset or a project.
        output: The model file; models/model.causaug in a project.
        style_set: For --style diffusion: the output of `causaug diffusion generate`, if not the project's own.
    """
    spec = train_spec(source, output, style_set, unlabelled or (), **given(settings))
    run_stages([spec], where, project_at(source), overwrite=overwrite)
    if where is None or where.on == "here":
        print(Model.load(spec.output).card.describe())


def tune_clicks(
    source: Path,
    /,
    *,
    output: MaybeOutput = None,
    overwrite: Overwrite = False,
    settings: Annotated[ClickSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Tune the click model on approved masks, so that fewer clicks make the next ones. The same command again resumes.

    Args:
        source: A dataset or a project.
        output: A .clicks file; in a project models/tuned.clicks, which its clicks in the viewer then use.
    """
    run_stages([clicks_spec(source, output, **given(settings))], where, project_at(source), overwrite=overwrite)


def run(
    project: Path,
    /,
    *,
    output: MaybeOutput = None,
    base: str | None = None,
    overwrite: Overwrite = False,
    settings: Annotated[TrainSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Run every stage that is out of date. With the diffusion style these are adapt, control, generate and train.

    Settings come from project.toml. A budget, seed, plane or device that is given here holds for every stage.

    Args:
        project: The project.
        output: The model file, if not models/model.causaug.
        base: The base model of the diffusion stages.
    """
    opened = Project(project)
    stages = all_stages(opened, output, **given(settings), **({"base": base} if base else {}))
    stale = stale_stages(stages, opened)
    if len(stages) == 1:
        note("The diffusion stages are not needed for these styles; `--style diffusion tissue` adds them.")
    for spec in stages[: len(stages) - len(stale)]:
        print(f"{spec.stage} is up to date.")
    for each in stale:
        print(each.sentence(), flush=True)
    run_stages([each.spec for each in stale], where, opened, overwrite=overwrite)
