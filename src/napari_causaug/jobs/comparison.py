"""Several trainings on equal terms: methods against each other, or the paper's grid of loss weights."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from napari_causaug.errors import CausaugError
from napari_causaug.files import atomic, file_name, write_csv
from napari_causaug.inference.model import SUFFIX, Model
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.launch import start
from napari_causaug.jobs.plan import out_of_date, training
from napari_causaug.jobs.work import Train
from napari_causaug.project.catalog import METHODS
from napari_causaug.project.settings import Placement
from napari_causaug.project.sources import open_source


@dataclass(frozen=True)
class Trials:
    """Trainings by label, each label with one for every seed."""

    work: Mapping[str, Sequence[Train]]

    def start(self, placement: Placement) -> list[Job]:
        """Queue those that are not done or under way. On one computer they run one after the other."""
        jobs = []
        for work in (each for runs in self.work.values() for each in runs):
            job = Job.of(work, None)
            if not job.status.is_active and out_of_date([work], None):
                start(Job.create(work, placement))
            jobs.append(job)
        return jobs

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
        uses_set = method == "mixstyle" or (method == "causal" and "diffusion" in settings.get("style", ()))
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


def keep_best(trials: Trials, table: Path, output: Path) -> Path:
    """Copy the model with the best Dice on the source's validation subjects, and list them all."""
    cards = {paths[0]: Model.load(paths[0]).card for paths in trials.models.values()}
    dice = {
        path: fmean([value for scores in card.scores.values() for value in scores.values()] or [0])
        for path, card in cards.items()
    }
    weights = ("source_weight", "style_weight", "consistency_weight")
    write_csv(
        table,
        [
            ("model", *weights, "validation_dice"),
            *((path.name, *map(card.training.get, weights), round(dice[path], 2)) for path, card in cards.items()),
        ],
    )
    best = max(dice, key=lambda path: dice[path])
    with atomic(output) as draft:
        shutil.copyfile(best, draft)
    return best
