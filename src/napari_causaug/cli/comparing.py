"""`compare` and `search`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from napari_causaug.api.comparing import Comparison, Experiment, GridSearch
from napari_causaug.api.jobs import follow
from napari_causaug.cli.console import note, progress_bar
from napari_causaug.cli.options import FLAT, Output, Overwrite
from napari_causaug.cli.running import Where, given
from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.settings import Placement, TrainSettings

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
