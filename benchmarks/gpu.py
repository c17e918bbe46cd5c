"""Speed and peak memory of every stage at full size, on a Stable Diffusion 1.4 with random weights.

    python benchmarks/gpu.py

It needs no data and no download. The base is saved as the paper's is: .bin weights, a PNDM scheduler and a
safety checker in its index. Without a CUDA GPU it takes two steps of each stage, to show that they run.
"""

import json
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import diffusers
import numpy as np
import torch
import transformers
from common import WORK, announce, report
from stock import stock_images, stock_pipeline, stock_step_seconds

from napari_causaug import read_scan, segment, write_mask
from napari_causaug.api.training import run_here
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.identity import Provenance
from napari_causaug.imaging.writing import write_scan
from napari_causaug.jobs.specs import Adapt, Control, Generate, StageSpec, Train
from napari_causaug.plan.settings import AdaptSettings, ControlSettings, GenerateSettings, Placement, TrainSettings

HOME = WORK / "full-size"
BASE, SOURCE, ADAPTED, CONTROLNET = (HOME / name for name in ("base", "source", "adapted", "controlnet"))
GPU = torch.cuda.is_available()
SMALL = "-within-12-GB"


def make_base() -> None:
    """Stable Diffusion 1.4's architecture and layout, with random weights."""
    unet = diffusers.UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    vae = diffusers.AutoencoderKL(
        3, 3, ("DownEncoderBlock2D",) * 4, ("UpDecoderBlock2D",) * 4, (128, 256, 512, 512), 2, sample_size=512
    )
    text = transformers.CLIPTextModel(
        transformers.CLIPTextConfig(hidden_size=768, intermediate_size=3072, num_attention_heads=12)
    )
    for name, part in (("unet", unet), ("vae", vae)):
        part.save_config(BASE / name)
        torch.save(part.state_dict(), BASE / name / "diffusion_pytorch_model.bin")
    text.config.save_pretrained(BASE / "text_encoder")
    torch.save(text.state_dict(), BASE / "text_encoder/pytorch_model.bin")
    transformers.CLIPTokenizer(model_max_length=77).train_new_from_iterator(
        [["axial liver CT MRI"]], 999
    ).save_pretrained(BASE / "tokenizer")
    scheduler = diffusers.PNDMScheduler(1000, 0.00085, 0.012, "scaled_linear", skip_prk_steps=True, steps_offset=1)
    diffusers.StableDiffusionPipeline(
        vae, text, None, unet, scheduler, None, None, requires_safety_checker=False
    ).save_config(BASE)
    scheduler.save_pretrained(BASE / "scheduler")
    index = json.loads((BASE / "model_index.json").read_text())
    index |= {
        "tokenizer": ["transformers", "CLIPTokenizer"],
        "safety_checker": ["stable_diffusion", "StableDiffusionSafetyChecker"],
    }
    (BASE / "model_index.json").write_text(json.dumps(index))


def make_source() -> None:
    """A dataset of the demo scan. Only a few slices keep their mask, and without a GPU only one."""
    scan = read_scan(SAMPLE_CT)
    mask = replace(segment(scan), provenance=Provenance())  # Or it would not train, as a prediction.
    fullest = np.abs(np.arange(len(mask.labels)) - (mask.labels > 1).sum(axis=(1, 2)).argmax()) <= (4 if GPU else 0)
    write_scan(scan, SOURCE / "images/ct.nii.gz")
    write_mask(replace(mask, labels=mask.labels * fullest[:, None, None]), SOURCE / "labels/ct.nii.gz")


def stages() -> dict[str, StageSpec]:
    """What is timed, by name, in an order in which each finds its inputs."""
    short = {"steps": 12} if GPU else {"steps": 2, "batch": 1}
    tuning = {"base": str(BASE), **short}
    drawing = GenerateSettings(per_slice=2) if GPU else GenerateSettings(modality=("MRI",), sampling_steps=2)
    lora, control = AdaptSettings(**tuning, lora=True), ControlSettings(**tuning)
    on_a_small_card = {
        f"adapt-lora{SMALL}": Adapt(source=SOURCE, output=HOME / "small-adapted", settings=lora),
        f"control{SMALL}": Control(source=SOURCE, output=HOME / "small-control", adapted=ADAPTED, settings=control),
    }
    return {
        "adapt": Adapt(source=SOURCE, output=HOME / "whole", settings=AdaptSettings(**tuning)),
        "adapt-lora": Adapt(source=SOURCE, output=ADAPTED, settings=lora),
        "control": Control(source=SOURCE, output=CONTROLNET, adapted=ADAPTED, settings=control),
        "generate": Generate(source=SOURCE, output=HOME / "styles", controlnet=CONTROLNET, settings=drawing),
        "train-fast": Train(
            source=SOURCE, output=HOME / "fast.causaug", settings=TrainSettings(steps=200 if GPU else 2)
        ),
        "train-paper": Train(
            source=SOURCE, output=HOME / "paper.causaug", settings=TrainSettings(recipe="paper", **short)
        ),
        **(on_a_small_card if GPU else {}),
    }


def measure(name: str) -> None:
    """Run one stage, and report its step time and peak memory."""
    ticks = []
    if name.endswith(SMALL):
        size = 12 * 2**30
        torch.cuda.set_per_process_memory_fraction(min(size / torch.cuda.mem_get_info()[1], 1.0))
        torch.cuda.mem_get_info = lambda device=None: (size, size)  # By which a stage chooses to recompute.
    run_here(stages()[name], Placement(), None, lambda share, _: share and ticks.append(time.perf_counter()))
    if len(ticks) > 1:
        report(
            f"{name}: {'a batch of 8 images' if name == 'generate' else 'a step'}",
            float(np.median(np.diff(ticks))),
            "s",
        )
    if GPU:
        report(
            f"{name}: peak GPU memory",
            torch.cuda.max_memory_allocated() / 2**30,
            "GB",
            most=None if name == "adapt" else 12,
        )
    else:
        report(f"{name}: peak memory", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, "GB")


def peers() -> None:
    """The same timings for diffusers' stock pipeline and examples."""
    blank, pipeline = np.zeros((8, 512, 512), np.uint8), stock_pipeline(BASE, CONTROLNET, "cuda")
    for _ in range(2):
        began = time.perf_counter()
        stock_images(pipeline, blank, ["axial liver CT"] * 8, 7.5)
    report("stock pipeline: a batch of 8 images", time.perf_counter() - began, "s")
    for stage, batch in (("control", 8), ("adapt", 2)):
        report(f"the examples' {stage} step", stock_step_seconds(pipeline, stage, blank[:batch], blank[:batch], 5), "s")


if __name__ == "__main__":
    if sys.argv[1:]:
        {"base": make_base, "source": make_source, "peers": peers}.get(sys.argv[1], lambda: measure(sys.argv[1]))()
    else:
        announce()
        print(torch.cuda.get_device_name() if GPU else "No CUDA GPU")
        shutil.rmtree(HOME, ignore_errors=True)
        # Each in a process of its own, so that its peak memory is its own.
        failed = [
            name
            for name in ("base", "source", *stages(), *["peers"] * GPU)
            if subprocess.run([sys.executable, __file__, name]).returncode
        ]
        shutil.rmtree(HOME)
        sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
