"""Several trainings on equal terms: methods against each other, or the paper's grid of loss weights."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from napari_causaug.api.jobs import submit
from napari_causaug.api.stages import check_model_name, train_spec
from napari_causaug.api.staleness import StaleStage, stale_stages
from napari_causaug.data.case import Case
from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.evaluation.report import check_report, write_report
from napari_causaug.files import file_name, write_csv
from napari_causaug.gate import Gate
from napari_causaug.inference.model import SUFFIX, Model
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.outputs import inputs_of
from napari_causaug.jobs.specs import Train
from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.settings import Placement, TrainSettings
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.records import CaseRecord
from napari_causaug.project.sources import open_source


@dataclass(frozen=True)
class Experiment:
    """Trainings on equal terms. Each label has one for every seed."""

    runs: Mapping[str, Sequence[Train]]

    def start(self, placement: Placement, *, overwrite: bool = False) -> tuple[list[Job], list[str]]:
        """Start those that are neither up to date nor under way. Returns all unfinished jobs, and why each started.

        On one computer they run one after the other.
        """
        jobs, stale = {Job.of(spec, None): spec for specs in self.runs.values() for spec in specs}, list[StaleStage]()
        for job, spec in jobs.items():
            if not (job.status.is_active and job.spec.work == spec.resolved()):
                stale += stale_stages([spec], None)
        started = submit([each.spec for each in stale], placement, None, overwrite=overwrite, chained=False)
        active = [job for job in jobs if job not in started and job.status.is_active]
        return [*started, *active], [each.sentence(each.spec.output.stem) for each in stale]


class Comparison:
    """Methods that train on `source` and are scored on `test`. All is checked here, before any training.

    Each of `methods` may have its own styles, such as `causal:gin+diffusion`. `folder` gets the models and the report.
    """

    def __init__(
        self,
        source: Path,
        test: Path,
        folder: Path,
        methods: Sequence[str],
        seeds: Sequence[int],
        styles: Path | None = None,
        *,
        overwrite: bool = False,
        **given: Any,
    ) -> None:
        def settings_of(entry: str) -> dict[str, Any]:
            method, _, style = entry.partition(":")
            return given | {"method": method} | ({"style": style.split("+")} if style else {})

        def run(entry: str, seed: int) -> Train:
            settings = settings_of(entry) | {"seed": seed}
            own_styles = styles if TrainSettings.of(**settings).takes_style_set else None
            return train_spec(source, folder / f"{file_name(entry)}-{seed}{SUFFIX}", own_styles, (), **settings)

        if {"method", "seed"} & {*given}:
            raise CausaugError("compare takes --methods and --seeds, not --method or --seed.")
        planned = [TrainSettings.of(**settings_of(entry)) for entry in methods]
        if any(
            own.network == "auto" and (own.takes_style_set or not own.method_entry.takes_context) for own in planned
        ):
            # On a GPU, those that can would take the large one.
            given["network"] = "compact"
        self.folder, self.test = folder, open_source(test)
        trained_on = {_scan_id(case) for case in open_source(source).cases if case.trains}
        if shared := next((case for case in self.test.cases if _scan_id(case) in trained_on), None):
            raise CausaugError(f"{shared.scan} is a training scan too; test on other scans.")
        self.experiment = Experiment({entry: [run(entry, seed) for seed in dict.fromkeys(seeds)] for entry in methods})
        self._gate = check_report(folder, self.test, overwrite=overwrite)

    def report(self, progress: Progress = silent) -> str:
        """Score the finished models, write the report's files, and return its text."""
        models = {label: [spec.output for spec in specs] for label, specs in self.experiment.runs.items()}
        return write_report(self.folder, models, self.test, progress, self._gate)


def _scan_id(case: Case) -> str:
    """`Scan.id`, since a project's copy of a scan is another file. A project's record saves reading it."""
    return (isinstance(case, ProjectCase) and CaseRecord.load(case.record).scan) or case.read().id


class GridSearch:
    """The loss weights of the paper's table 7. All is checked here, before any training.

    `output` gets the best model, and a folder beside it all of them and search.csv.
    """

    def __init__(
        self, source: Path, output: Path, styles: Path | None = None, *, overwrite: bool = False, **given: Any
    ) -> None:
        check_model_name(output)
        folder = output.with_name(f"{output.stem}-search")
        common = train_spec(source, folder / f"model{SUFFIX}", styles, **given)
        method = common.settings.method
        if not (grid := METHODS[method].grid):
            searchable = ", ".join(name for name, each in METHODS.items() if each.grid)
            raise CausaugError(f"{method} has no loss weights to search; choose from {searchable}.")
        if not any(case.is_ground_truth and case.split == "validate" for case in open_source(source).cases):
            raise CausaugError(
                f"{source} has no validation subject to choose by; it needs five labelled subjects, or a case set to "
                "validate."
            )
        runs = {}
        for values in product(*grid.values()):
            label, weights = "_".join(f"{value:g}" for value in values), dict(zip(grid, values, strict=True))
            runs[label] = [train_spec(source, folder / f"{method}-{label}{SUFFIX}", styles, (), **given | weights)]
        self.experiment, self.source = Experiment(runs), common.source.resolve()
        self.output, self.table, inputs = output, folder / "search.csv", list(inputs_of(common))
        self._model, self._table = (Gate(kind, inputs, overwrite=overwrite) for kind in ("model", "table"))
        self._model.check(output, source=self.source)
        self._table.check(self.table, source=self.source)

    def keep_best(self) -> Path:
        """Copy the model with the best Dice on the source's validation subjects, and list them all."""
        cards = {spec.output: Model.load(spec.output).card for (spec,) in self.experiment.runs.values()}
        dice = {
            path: fmean([value for scores in card.scores.values() for value in scores.values()] or [0])
            for path, card in cards.items()
        }
        weights = ("source_weight", "style_weight", "consistency_weight")
        rows = [(path.name, *map(card.training.get, weights), round(dice[path], 2)) for path, card in cards.items()]
        with self._table.writing(self.table, self.source) as draft:
            write_csv(draft, [("model", *weights, "validation_dice"), *rows])
        best = max(dice, key=lambda path: dice[path])
        with self._model.writing(self.output, self.source) as draft:
            shutil.copyfile(best, draft)
        return best
