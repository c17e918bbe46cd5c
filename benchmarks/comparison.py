"""Every method on one network, for 5 minutes and two seeds, each under the post-processing that suits it.

    CAUSAUG_DATA=... python benchmarks/comparison.py [abdomen-mri] [abdomen-ct] [sarcoma]

A task takes 90 minutes of all cores, so run nothing else meanwhile. The same command again resumes.
"""

import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from common import CAUSAUG, WORK, announce, data
from tasks import after

from napari_causaug import Model
from napari_causaug.data.case import Case
from napari_causaug.data.dataset import read_dataset
from napari_causaug.data.planning import CORRECTIONS
from napari_causaug.data.sample import Sample
from napari_causaug.evaluation.metrics import pair_up, paired_regions
from napari_causaug.imaging.mask import Mask
from napari_causaug.inference.pipeline import infer, refine
from napari_causaug.inference.segment import grid_for
from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.plan import BrightnessWeighting, ComponentFilter

HOME = WORK / "comparison"
SEEDS = (0, 1)
STEPS = ("correction", "refinement", "postprocessing")
CHOICES = [chosen for count in range(len(STEPS), -1, -1) for chosen in combinations(STEPS, count)]


def part_of(name: str, is_in: Callable[[str], bool]) -> Path:
    """A copy of a dataset with only some of its subjects."""
    if not (folder := HOME / "data" / name).exists():
        for case in (case for case in read_dataset(data(name)).cases if is_in(case.subject)):
            for path in (case.scan, case.mask):
                (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, folder / path.parent.name)
        shutil.copy(data(name) / "dataset.json", folder)
    return folder


def sets_of(task: str) -> tuple[Path, Path, Sequence[Case]]:
    """The source, the test set, and cases of the source's modality that no model trains on."""
    if task == "abdomen-ct":
        # Its four volumes all train.
        return data(task), data("abdomen-mri"), after("abdomen-ct-slices")
    if task == "abdomen-mri":
        source, test = data(task), data("abdomen-ct")
    else:
        source = part_of("sarcoma-mri", lambda subject: subject <= "sts-24")
        test = part_of("sarcoma-ct", lambda subject: subject > "sts-24")
    return source, test, [case for case in read_dataset(source).cases if case.split == "validate"]


def dice_by_choice(models: Sequence[Model], cases: Sequence[Case]) -> np.ndarray:
    """(model, choice): the mean over structures, on the scans' own grids."""
    found = defaultdict(lambda: defaultdict(list))
    for case in cases:
        scan = case.read()
        truth = case.read_mask(scan)
        for number, model in enumerate(models):
            plan, structures = model.card.plan, model.card.structures
            is_lesion = any(each.lesion for each in plan.shape_priors.values())
            usual = (CORRECTIONS["lesion" if is_lesion else "organ"], BrightnessWeighting(), ComponentFilter())
            full = {step: getattr(plan, step) or each for step, each in zip(STEPS, usual, strict=True)}
            grid = grid_for(scan, plan)
            sample = infer(Sample.of(scan, grid), plan, model.logits)
            for chosen in CHOICES:
                steps = {step: full[step] if step in chosen else None for step in STEPS}
                refined = refine(sample, plan.model_copy(update=steps), structures).probabilities
                labels = grid.restore_labels(refined, refined.ranking(), [each.value for each in structures])
                mask = Mask(labels, scan.geometry, structures)
                for each, _, own, true in paired_regions(mask, truth, pair_up(mask, truth)):
                    found[number, chosen][each].append(200 * (own & true).sum() / (own.sum() + true.sum()))
    return np.array(
        [
            [np.mean([np.mean(own) for own in found[number, chosen].values()]) for chosen in CHOICES]
            for number in range(len(models))
        ]
    )


def main(task: str) -> None:
    """Train and report as `causaug compare` does, and then try every choice of post-processing."""
    source, test, validation = sets_of(task)
    subprocess.run([*CAUSAUG, "compare", source, test, "-o", HOME / task, "--minutes", "5"], check=True)
    models = [Model.load(HOME / task / f"{method}-{seed}.causaug") for method in METHODS for seed in SEEDS]
    on_source, on_test = (dice_by_choice(models, cases) for cases in (validation, read_dataset(test).cases))
    best = on_source.argmax(axis=1)
    columns = {
        "On source validation": on_source.max(axis=1),
        "Best on source validation": on_test[np.arange(len(models)), best],
        "None": on_test[:, CHOICES.index(())],
        "Best on the test set": on_test.max(axis=1),
    }
    print(f"| {task} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for method, by_seed in zip(
        METHODS, np.reshape([*columns.values()], (len(columns), len(METHODS), -1)).swapaxes(0, 1), strict=True
    ):
        print(f"| `{method}` | {' | '.join(', '.join(f'{dice:.1f}' for dice in own) for own in by_seed)} |")


if __name__ == "__main__":
    announce()
    for name in sys.argv[1:] or ("abdomen-mri", "abdomen-ct", "sarcoma"):
        main(name)
