"""What scans without masks add to a training, on two seeds.

    CAUSAUG_DATA=... python benchmarks/unlabelled.py [--steps 4600] [--no-training] [RUN...]

A run is TASK:WAY:SEED, and by default all are made. One that is scored in runs/benchmarks is not made again. The ways:

    without    the source alone
    same       also the test scans, without their masks
    other      also other subjects of the target modality, without their masks
    own        those other subjects with their masks, and no source: the mark to measure the gap by
    generated  as `same`, and also a style set that the ready generator draws in the target modality

Until the teacher's first round, `same` and `other` take the very same steps. So those are taken once, and `generated`
goes on from there too: its images take part in the rest of the run.

Where a task has no further subjects, half of its test subjects serve as the others, and the run is scored on the
rest; the two seeds swap the halves.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import train
from common import WORK, data, report
from tasks import TASKS, split

from napari_causaug import Model, segment
from napari_causaug.data.case import Case
from napari_causaug.evaluation.metrics import compare
from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.imaging.io import image_files

TARGETS = {
    "abdomen-mri": ("CT", "abdomen-ct"),
    "abdomen-ct": ("MRI", "abdomen-mri"),
    "spine": ("MRI", "spine-mri"),
    "sarcoma": ("CT", "sarcoma-ct"),
}
WAYS = ("without", "same", "other", "own", "generated")
SEEDS = (0, 1)
TEACHER_SHARE = 0.12
"""The most of a budget that reading and segmenting the scans may take. Such runs get that many steps fewer."""


def test_cases(task: str) -> list[Case]:
    """Those of the target modality."""
    return list(TASKS[task].tests[TARGETS[task][0]][0]())


def others(task: str, way: str, seed: int) -> list[Case]:
    """The subjects of the target modality that the ways `other` and `own` learn from."""
    if (task, way) == ("abdomen-mri", "other"):
        return [Case(path.name, path) for path in image_files(data("abdomen-ct-unlabelled/images"))]
    cases, tested = split(TARGETS[task][1]).cases, {case.name for case in test_cases(task)}
    half = sorted({case.subject for case in cases})[seed % 2 :: 2]
    return [case for case in cases if case.name not in tested] or [case for case in cases if case.subject in half]


def style_set(task: str, folder: Path) -> Path:
    """Drawn now, unless it is there."""
    from napari_causaug.diffusion.cards import READY_GENERATOR
    from napari_causaug.diffusion.generate import generate
    from napari_causaug.plan.settings import GenerateSettings
    from napari_causaug.training.run import Run

    if folder.exists():
        return folder
    with tempfile.TemporaryDirectory() as work:
        settings = GenerateSettings(modality=TARGETS[task][:1], per_slice=1)
        generate(TASKS[task].train(), READY_GENERATOR, settings, folder, Path(work) / "cache", Run(Path(work)))
    return folder


def forking(checkpoint: Path, step: int) -> type:
    """A loop that starts from `checkpoint`, or else makes it at `step`."""
    import torch

    from napari_causaug.training.loop import Loop

    class Forked(Loop):
        def _resume(self, own: Path) -> None:
            if checkpoint.exists():
                torch.save(torch.load(checkpoint) | {"key": self.objective.key}, own)
            super()._resume(own)

        def _take_step(self) -> None:
            if self.step == step and not checkpoint.exists():
                torch.save(self._state(), checkpoint)
            super()._take_step()

    return Forked


def make(task: str, way: str, seed: int, steps: int, path: Path) -> None:
    """Train one run's model."""
    from napari_causaug.data.style_set import StyleSet
    from napari_causaug.segmenter import train as stage
    from napari_causaug.segmenter.self_training import ROUNDS
    from napari_causaug.training.loop import Loop

    dataset, inputs, stage.Loop = TASKS[task].train(), {}, Loop
    if way in ("same", "other", "generated"):
        steps, shared = round(steps * (1 - TEACHER_SHARE)), path.with_name(f"{task}_{seed}.pt")
        if way == "generated" and not shared.exists():
            raise SystemExit(f"Run {task}:same:{seed} first.")
        stage.Loop = forking(shared, int(steps * ROUNDS[0]) // 100 * 100)
    settings = {"steps": steps, "seed": seed, "batch": 8, "network": "compact"}
    if way == "own":
        dataset = replace(split(TARGETS[task][1]), cases=tuple(others(task, way, seed)))
    elif way != "without":
        cases = others(task, way, seed) if way == "other" else test_cases(task)
        inputs["unlabelled"] = [replace(case, mask=None) for case in cases]
    if way == "generated":
        inputs["styles"] = StyleSet(style_set(task, path.with_name(f"{task} styles")))
        settings["style"] = ("tissue", "diffusion")
    train(dataset, path, settings, **inputs)


def score(task: str, path: Path) -> None:
    """Store each test case's Dice and quality estimate, by structure."""
    model, found = Model.load(path), {}
    for case in test_cases(task):
        mask = segment(case.read(), model)
        quality = mask.quality
        found[case.name] = {e.structure: (e.dice, quality.get(e.structure)) for e in compare(mask, case.read_mask())}
    path.with_suffix(".json").write_text(json.dumps(found))


def table(folder: Path) -> None:
    """The ways' mean Dice on the same cases, and how well the quality estimate holds."""

    def stored(task: str, way: str, seed: int) -> dict[str, dict[str, list]]:
        path = folder / f"{task}_{way}_{seed}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def dice(task: str, way: str, seed: int, held_out_by: str) -> float:
        seen = {case.name for case in others(task, held_out_by, seed)} if held_out_by in ("other", "own") else ()
        cases = [own for name, own in stored(task, way, seed).items() if name not in seen]
        names = {name for own in cases for name in own}
        return np.mean([np.mean([own[name][0] for own in cases if name in own]) for name in names] or np.nan)

    for task in TARGETS:
        for seed in (each for each in SEEDS if stored(task, "without", each)):
            for held_out_by in ("same", "other", "own"):
                title = "all test scans" if held_out_by == "same" else f"those that `{held_out_by}` has not seen"
                ways = [way for way in WAYS if way not in ("other", "own") or held_out_by in (way, "own")]
                scores = ", ".join(f"{way} {dice(task, way, seed, held_out_by):.1f}" for way in ways)
                print(f"{task}, seed {seed}, {title}: {scores}")
    for way in WAYS[:3]:
        cases = [own for task in TARGETS for seed in SEEDS for own in stored(task, way, seed).values()]
        true, estimate = np.array(
            [each for own in cases for each in own.values() if each[1] is not None] or [(np.nan,) * 2]
        ).T
        for title, chosen in (("under Dice 50", true < 50), ("over Dice 85", true > 85)):
            if chosen.any():
                report(f"{way}: flagged of {chosen.sum()} {title}", 100 * np.mean(estimate[chosen] < LOW_QUALITY), "%")


def main() -> None:
    """Make the runs that are missing, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=[f"{t}:{w}:{s}" for t in TARGETS for w in WAYS for s in SEEDS])
    parser.add_argument("--steps", type=int, default=4600)
    parser.add_argument("--no-training", action="store_true")
    options = parser.parse_args()
    folder = WORK / f"unlabelled-{options.steps}"
    paths = {tuple(each.split(":")): folder / f"{each.replace(':', '_')}.causaug" for each in options.runs}
    paths = {run: path for run, path in paths.items() if not path.with_suffix(".json").exists()}
    for (task, way, seed), path in paths.items():
        if not (path.exists() or options.no_training):
            make(task, way, int(seed), options.steps, path)
        if path.exists():
            score(task, path)
    table(folder)


if __name__ == "__main__":
    main()
