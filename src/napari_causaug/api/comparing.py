"""Several trainings on equal terms: methods against each other, or the paper's grid of loss weights."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from napari_causaug.api.stages import training
from napari_causaug.errors import CausaugError
from napari_causaug.files import file_name, write_csv
from napari_causaug.gate import Gate
from napari_causaug.inference.model import SUFFIX, Model
from napari_causaug.jobs.freshness import Due, due
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.outputs import inputs_of
from napari_causaug.jobs.specs import Train
from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.project.sources import open_source


@dataclass(frozen=True)
class Trials:
    """Trainings by label, each label with one for every seed."""

    work: Mapping[str, Sequence[Train]]

    @property
    def runs(self) -> list[Train]:
        return [each for runs in self.work.values() for each in runs]

    def due(self) -> list[Due]:
        """Those that are neither up to date nor under way."""
        found = []
        for work in self.runs:
            job = Job.of(work, None)
            if not (job.status.is_active and job.spec.work == work.resolved()):
                found += due([work], None)
        return found

    def active(self) -> list[Job]:
        """The jobs that are under way. On one computer they run one after the other."""
        return [job for work in self.runs if (job := Job.of(work, None)).status.is_active]

    @property
    def models(self) -> dict[str, list[Path]]:
        return {label: [each.output for each in runs] for label, runs in self.work.items()}


def of_methods(
    source: Path, folder: Path, entries: Sequence[str], seeds: Sequence[int], styles: Path | None, **given: Any
) -> Trials:
    """An entry is a method, or one with its own styles, such as `causal:gin+diffusion`."""

    def run(entry: str, seed: int) -> Train:
        method, _, style = entry.partition(":")
        settings: dict[str, Any] = (
            given | {"method": method, "seed": seed} | ({"style": style.split("+")} if style else {})
        )
        uses_set = TrainSettings.of(**settings).takes_style_set
        return training(source, folder / f"{file_name(entry)}-{seed}{SUFFIX}", styles if uses_set else None, **settings)

    return Trials({entry: [run(entry, seed) for seed in dict.fromkeys(seeds)] for entry in entries})


def of_weights(source: Path, folder: Path, styles: Path | None, **given: Any) -> Trials:
    """The grid of the paper's table 7."""
    method = training(source, folder / f"model{SUFFIX}", styles, **given).settings.method
    grid = METHODS[method].grid
    if not grid:
        raise CausaugError(
            f"{method} has no loss weights to search; choose from "
            f"{', '.join(name for name, each in METHODS.items() if each.grid)}."
        )
    if not any(case.teaches and case.split == "validate" for case in open_source(source).cases):
        raise CausaugError(
            f"{source} has no validation subject to choose by; it needs five labelled subjects, or a case set to "
            "validate."
        )
    points = {
        "_".join(f"{value:g}" for value in values): dict(zip(grid, values, strict=True))
        for values in product(*grid.values())
    }
    return Trials(
        {
            label: [training(source, folder / f"{method}-{label}{SUFFIX}", styles, **given | weights)]
            for label, weights in points.items()
        }
    )


class Winner:
    """The outputs of a search beside its trials. They are checked here, before any training."""

    def __init__(self, trials: Trials, table: Path, output: Path, *, overwrite: bool = False) -> None:
        self.trials, self.table, self.output, self.source = trials, table, output, trials.runs[0].source.resolve()
        inputs = list(inputs_of(trials.runs[0]))
        self._model, self._table = (
            Gate("model", inputs, overwrite=overwrite),
            Gate("table", inputs, overwrite=overwrite),
        )
        self._model.check(output, source=self.source)
        self._table.check(table, source=self.source)

    def keep(self) -> Path:
        """Copy the model with the best Dice on the source's validation subjects, and list them all."""
        cards = {paths[0]: Model.load(paths[0]).card for paths in self.trials.models.values()}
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
