"""Every method and stage, each stopped halfway and then run to its end. As a script, on a real CUDA GPU."""

import sys
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import torch

from napari_causaug.api import stages
from napari_causaug.errors import Cancelled
from napari_causaug.jobs.stages import run_stage
from napari_causaug.plan.catalog import METHODS
from napari_causaug.training.run import Run


def every_stage(source, folder, around=nullcontext):
    """Yields each one's name, and whether it had a checkpoint to resume from."""
    short, scans = {"steps": 2, "batch": 2}, [source.parent / "other"]
    drawing = {"modality": ["MRI"], "sampling_steps": 2, "batch": 32}
    specs = {
        **{name: partial(stages.train_spec, method=name, **short) for name in METHODS},
        "large": partial(stages.train_spec, network="large", style=["gin", "bezier", "ipa"], **short),
        "paper": partial(stages.train_spec, recipe="paper", **short),
        "unlabelled": partial(stages.train_spec, unlabelled=scans, start_from="abdomen", steps=4, batch=2),
        "tuned.clicks": partial(stages.clicks_spec, steps=2, batch=1),
        "learned": partial(stages.learn_spec, unlabelled=scans, **short),
        "drawn": partial(stages.generate_spec, generator=folder / "learned", modality=["MRI"]),
        "base": lambda source, output: stages.pretrain_spec(
            [("CT", scans[0])], output, resolution=32, steps=8, batch=2
        ),
        "adapted": partial(stages.adapt_spec, lora=True, **short),
        "controlnet": partial(stages.control_spec, adapted=folder / "adapted", condition="content", **short),
        "styles": partial(stages.generate_spec, generator=folder / "controlnet", **drawing),
        "styled": partial(stages.train_spec, styles=folder / "styles", style="diffusion", min_style_score=0, **short),
    }

    def stop(share, activity):
        if share >= 0.5:
            raise Cancelled

    for name, make in specs.items():
        (work := folder / f"{name}.work").mkdir(parents=True)
        spec = make(source, folder / name)
        with around():
            with suppress(Cancelled):
                run_stage(spec, Run(work, stop), bool)
            resumes = Run(work).checkpoint.exists()
            run_stage(spec, Run(work), bool)
        yield name, resumes


if __name__ == "__main__":
    before = 0
    for name, resumes in every_stage(*map(Path, sys.argv[1:])):
        allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
        print(name, allocations - before, resumes, flush=True)
        before = allocations
