"""`compare`, `models`, `cross-validate` and `search`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from napari_causaug.api import ranking
from napari_causaug.api.comparing import Comparison, Experiment, GridSearch
from napari_causaug.api.jobs import follow
from napari_causaug.api.ranking import Standing
from napari_causaug.api.stages import project_at
from napari_causaug.cli.console import note, print_table, progress_bar
from napari_causaug.cli.options import FLAT, MaybeOutput, Output, Overwrite
from napari_causaug.cli.running import Where, given, run_stages
from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.settings import Placement, TrainSettings
from napari_causaug.project.project import Project

_SEVERAL = Parameter(consume_multiple=True)


def _train_all(experiment: Experiment, where: Placement | None, *, overwrite: bool) -> bool:
    """Start the trainings, and follow them if they run here. Returns whether all are done."""
    placement = where or Placement.of()
    jobs, reasons = experiment.start(placement, overwrite=overwrite)
    for reason in reasons:
        print(reason, flush=True)
    if not jobs:
        return True
    folder = jobs[0].folder.parent
    if placement.on != "here":
        print(f"{len(jobs)} jobs are in {folder}. When they are done, the same command again gives the result.")
        return False
    note(f"These are jobs, and go on after Ctrl-C; `causaug jobs stop {folder}` stops them.")
    for job in jobs:
        with progress_bar() as progress:
            follow(job, progress)
    return True


def compare(
    source: Path,
    test: Path,
    /,
    *,
    output: Output,
    methods: Annotated[tuple[str, ...], _SEVERAL] = tuple(METHODS),
    seeds: Annotated[tuple[int, ...], _SEVERAL] = (0, 1),
    style_set: Path | None = None,
    overwrite: Overwrite = False,
    settings: Annotated[TrainSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Train several methods with the same network and budget, and report on them. The same command again resumes.

    Args:
        source: The dataset or project to train on.
        test: The dataset to score on, such as one of another modality.
        output: A folder for the models, report.md, cases.csv and examples.png.
        methods: Each a method, or one with its own styles, such as causal:gin+diffusion.
        seeds: Each method trains once with each.
        style_set: For mixstyle and the diffusion style, if not the project's own.
    """
    comparison = Comparison(source, test, output, methods, seeds, style_set, overwrite=overwrite, **given(settings))
    if _train_all(comparison.experiment, where, overwrite=overwrite):
        with progress_bar() as progress:
            print(comparison.report(progress))


def _print_standings(standings: Sequence[Standing]) -> None:
    names = list(dict.fromkeys(name for each in standings for name in each.dice))
    rows = [
        (
            each.name,
            *("-" if dice is None else f"{dice:.1f}" for dice in (each.mean, *map(each.dice.get, names))),
            each.basis,
        )
        for each in standings
    ]
    print_table([("model", "Dice", *names, "on"), *rows])


def models(project: Path, /) -> None:
    """Score each of a project's models on its validation and test cases, and list them with the best first.

    Args:
        project: The project.
    """
    with progress_bar() as progress:
        _print_standings(ranking.standings(Project(project), progress))


def cross_validate(
    source: Path,
    /,
    *,
    output: MaybeOutput = None,
    folds: int = ranking.MAX_FOLDS,
    overwrite: Overwrite = False,
    settings: Annotated[TrainSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Train once for each fold of the labelled subjects, and print the mean Dice on those that were held out.

    Args:
        source: A dataset or a project. Its test cases take no part.
        output: A folder for the models; models/folds in a project.
        folds: At most as many as there are subjects.
    """
    specs = ranking.fold_specs(source, output, folds, **given(settings))
    run_stages(specs, where, project_at(source), overwrite=overwrite)
    if (where is None or where.on == "here") and (standing := ranking.cross_validated(specs[0].output.parent)):
        _print_standings([standing])


def search(
    source: Path,
    /,
    *,
    output: Output,
    style_set: Path | None = None,
    overwrite: Overwrite = False,
    settings: Annotated[TrainSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Train with each of the paper's sets of loss weights, and keep the best on the source's validation subjects.

    Args:
        source: A dataset or a project.
        output: The best model. All models and search.csv go into a folder beside it.
        style_set: For the diffusion style, if not the project's own.
    """
    grid = GridSearch(source, output, style_set, overwrite=overwrite, **given(settings))
    if _train_all(grid.experiment, where, overwrite=overwrite):
        print(f"Wrote {output}, a copy of {grid.keep_best()}")
