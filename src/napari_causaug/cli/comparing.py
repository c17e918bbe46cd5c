"""`compare` and `search`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from napari_causaug.api import comparing as comparison
from napari_causaug.api.stages import check_model_name, submit
from napari_causaug.cli.console import note, progress_bar
from napari_causaug.cli.jobs import watch
from napari_causaug.cli.options import FLAT, Output, Overwrite
from napari_causaug.cli.running import Where, forewarn, given, tell_notes
from napari_causaug.errors import CausaugError
from napari_causaug.evaluation.report import check_report, write_report
from napari_causaug.hashing import content_key
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.outputs import check_all
from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.settings import Placement, TrainSettings
from napari_causaug.project.sources import open_source

_SEVERAL = Parameter(consume_multiple=True)


def _finished(trials: comparison.Trials, where: Placement | None, *, overwrite: bool) -> bool:
    placement, due = where or Placement.of(), trials.due()
    check_all([each.work for each in due], None, overwrite=overwrite)
    tell_notes(trials.runs[0].source)
    for each in due:
        print(each.sentence(each.work.output.stem), flush=True)
        forewarn(Job.of(each.work, None), each.work)
    started = [job for each in due for job in submit([each.work], placement, None, overwrite=overwrite)]
    jobs = list(dict.fromkeys([*started, *trials.active()]))
    if not jobs:
        return True
    if placement.on != "here":
        print(
            f"{len(jobs)} jobs are in {jobs[0].folder.parent}. When they are done, the same command again gives the "
            "result."
        )
        return False
    note(f"These are jobs, and go on after Ctrl-C; `causaug jobs stop {jobs[0].folder.parent}` stops them.")
    for job in jobs:
        watch(job)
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
    if {"method", "seed"} & {*given(settings)}:
        raise CausaugError("compare takes --methods and --seeds, not --method or --seed.")
    tested = open_source(test)
    taught = {content_key(case.scan) for case in open_source(source).cases if case.trains}
    if shared := next((case for case in tested.cases if content_key(case.scan) in taught), None):
        raise CausaugError(f"{shared.scan} is a training scan too; test on other scans.")
    trials = comparison.of_methods(source, output, methods, seeds, style_set, **given(settings))
    gate = check_report(output, tested, overwrite=overwrite)
    if _finished(trials, where, overwrite=overwrite):
        with progress_bar() as progress:
            print(write_report(output, trials.models, tested, progress, gate))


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
    check_model_name(output)
    folder = output.with_name(f"{output.stem}-search")
    trials = comparison.of_weights(source, folder, style_set, **given(settings))
    winner = comparison.Winner(trials, folder / "search.csv", output, overwrite=overwrite)
    if _finished(trials, where, overwrite=overwrite):
        print(f"Wrote {output}, a copy of {winner.keep()}")
