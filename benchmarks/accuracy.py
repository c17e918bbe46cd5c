"""Dice on every task of tasks.py, with the default settings.

    CAUSAUG_DATA=... python benchmarks/accuracy.py [TASK...] [--minutes 5 | --quick [STEPS]] [--set method=plain]

A budget in minutes uses all cores, so run nothing else meanwhile. The quick form, for experiments, takes a fixed
number of steps on one thread, two tasks at a time. Each run's folder in runs/benchmarks gets the model and a picture
of each test set's worst cases. A model that is there already is scored again, and not retrained.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from common import WORK, announce, report
from tasks import TASKS, USUAL

from napari_causaug import Model, segment
from napari_causaug.data.case import Case, Dataset
from napari_causaug.evaluation.metrics import compare
from napari_causaug.evaluation.score import Scores
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.overlay import overlay, write_sheet
from napari_causaug.imaging.slicing import SliceGrid
from napari_causaug.plan.settings import TrainSettings

_WORST = 6


def train(dataset: Dataset, path: Path, settings: dict[str, object], **inputs: object) -> None:
    """As `causaug train` does, but on the dataset's own split. The budget counts from the start of this process."""
    from napari_causaug.segmenter.train import train_segmenter
    from napari_causaug.training.run import Run

    started = time.monotonic() - (time.time() - psutil.Process().create_time())
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        run = Run(Path(folder), started=started)
        train_segmenter(dataset, TrainSettings.of(**settings), path, Path(folder) / "cache", run, **inputs)


def draw(model: Model, cases: Sequence[tuple[Case, Mask]], path: Path) -> None:
    """The true mask above the predicted one, on the slice where they differ most."""
    columns, structures = [], model.card.structures
    for case, found in cases:
        scan = case.read()
        grid, truth = SliceGrid.of(scan, model.card.plan.slicing), case.read_mask(scan)
        values = {each.name: each.value for each in truth.structures}
        own = [values.get(each.name, -1) for each in structures]
        true = grid.classes(truth.labels, own)
        claimed = grid.classes(found.labels, [e.value if v > 0 else -1 for e, v in zip(structures, own, strict=True)])
        worst = np.count_nonzero(true != claimed, axis=(1, 2)).argmax()
        columns.append([overlay(grid.images(scan)[worst], each[worst], structures) for each in (true, claimed)])
    write_sheet(path, list(zip(*columns, strict=True)))


def score(task: str, path: Path) -> None:
    """Report the Dice on each of the task's test sets."""
    model = Model.load(path)
    print(f"{task}: {model.card.training['steps']} steps in {model.card.training['minutes']} minutes")
    for title, (cases, target) in TASKS[task].tests.items():
        found = {case: segment(case.read(), model) for case in cases()}
        scores = Scores({case.name: compare(mask, case.read_mask()) for case, mask in found.items()})
        each = ", ".join(f"{name} {measures['dice']:.0f}" for name, measures in scores.structures.items())
        report(f"  {task}, {title} ({each})", scores.mean["dice"], least=target)
        for name in (name for name in scores.structures if model.card.plan.prior(name).lesion):
            print(f"    {name}, per scan:", ", ".join(f"{n:.2f} {key}" for key, n in scores.detection[name].items()))
        worst = sorted(found, key=lambda case: np.mean([own.dice for own in scores.cases[case.name]] or 100))
        draw(model, [(case, found[case]) for case in worst[:_WORST]], path.with_name(f"{task} {title}.png"))


def main() -> None:
    """Run each task in a process of its own."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=USUAL)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--quick", type=int, nargs="?", const=1500, metavar="STEPS")
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    parser.add_argument("--name", help="of the run's folder")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    settings = {"steps": options.quick} if options.quick else {"minutes": options.minutes}
    settings |= dict(each.split("=") for each in options.set)
    folder = WORK / (options.name or " ".join(f"{name}={value}" for name, value in settings.items()))
    if options.only:
        if not (path := folder / f"{options.only}.causaug").exists():
            task = TASKS[options.only]
            train(task.train(), path, task.settings | settings)
        score(options.only, path)
        return
    announce()
    threads = {"OMP_NUM_THREADS": "1"} if options.quick else {}

    def one(task: str) -> str:
        words = [sys.executable, *sys.argv, "--only", task]
        return subprocess.run(words, env=os.environ | threads, stdout=subprocess.PIPE, text=True, check=True).stdout

    with ThreadPoolExecutor(2 if options.quick else 1) as pool:
        for printed in pool.map(one, options.tasks):
            print(printed, end="", flush=True)


if __name__ == "__main__":
    main()
