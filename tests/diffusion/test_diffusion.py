import json
import shutil
import warnings

import diffusers
import numpy as np
import pytest
import torch
from phantoms import body, save_nifti

from napari_causaug import Model, Project, read_scan
from napari_causaug.data.style_set import StyleSet
from napari_causaug.diffusion.cards import READY_CONTROLNET, STARTER, slice_prompt
from napari_causaug.diffusion.denoising import condition_of
from napari_causaug.diffusion.quality import fault, mask_score
from napari_causaug.diffusion.sampler import DiffusionSampler
from napari_causaug.inference.model import READY_FOLDER
from napari_causaug.plan.settings import SamplerSettings

CLASSES = body(shape=(12, 96, 96))[1][6:8]
QUICK = ("--steps", 2, "--batch", 2)


def test_prompts_are_the_papers():
    assert slice_prompt("axial", "abdomen", ["liver", "spleen"], "MRI") == "axial liver spleen MRI"
    assert slice_prompt("sagittal", "lumbar spine", ["L4"], "T2-MRI") == "sagittal lumbar spine T2-MRI"
    assert slice_prompt("coronal", "chest", ["left lung", "right lung"], "X-ray") == "chest X-ray left lung right lung"


def test_the_papers_sampler_equals_the_stock_pipeline():
    prompts, seeds = ["axial abdomen ct", "axial abdomen mri"], [3, 4]
    ours = DiffusionSampler(READY_CONTROLNET, SamplerSettings(sampler="paper", guidance=7.5, device="cpu"))(
        None, CLASSES, prompts, seeds
    )
    with warnings.catch_warnings(action="ignore"):
        controlnet = diffusers.ControlNetModel.from_pretrained(READY_CONTROLNET)
        stock = diffusers.StableDiffusionControlNetPipeline.from_pretrained(
            READY_FOLDER / STARTER, controlnet=controlnet
        )
        stock.scheduler = diffusers.UniPCMultistepScheduler.from_config(stock.scheduler.config)
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        theirs = stock(
            prompts,
            condition_of(CLASSES, 4, torch.device("cpu")),
            num_inference_steps=20,
            generator=generators,
            output_type="np",
        ).images
    assert np.abs(ours - theirs.mean(axis=3)).max() < 2e-3
    assert np.abs(ours[0] - ours[1]).mean() > 0.03


def test_the_score_tells_an_image_that_kept_its_mask():
    kept = CLASSES[0] / 3 + np.random.default_rng(0).normal(0, 0.03, (96, 96))
    assert mask_score(kept, CLASSES[0]) > 0.5 > 0.15 > mask_score(np.roll(kept, 6, axis=1), CLASSES[0])
    assert [fault(each) for each in (kept, kept * 0, kept * np.nan)] == [None, "blank", "not finite"]


def test_run_does_all_four_stages_and_then_only_those_out_of_date(dataset, tmp_path, causaug):
    causaug("new", tmp_path / "p", "--from", dataset, "--anatomy", "abdomen", "--style", "diffusion", "tissue")
    project = Project(tmp_path / "p")
    project.edit(
        lambda _: {
            "generate": {"sampling_steps": 2, "modality": ["CT"]},
            "adapt": {"base": STARTER},
            "train": {"style": ["diffusion"], "min_style_score": 0},
        }
    )
    causaug("run", project.folder, *QUICK, "--on", "background")
    causaug("jobs", "follow", project.folder)
    assert causaug("jobs", project.folder).count(" done") == 4
    assert causaug("run", project.folder, *QUICK).count("up to date") == 4
    entries = project.styles.entries()
    assert {each.case for each in entries} == {"case0", "case1", "case2", "case3"}
    project.styles.reject(entries[0])
    said = causaug("run", project.folder, *QUICK)
    assert said.count("up to date") == 3
    assert f"Training with {len(entries) - 1} styled images" in said
    assert Model.load(project.models / "model.causaug").card.training["style"] == ["diffusion"]


def test_a_style_set_is_sharded_extended_and_told_of_unknown_words(dataset, tmp_path, causaug):
    words = (
        "diffusion",
        "generate",
        dataset,
        "-o",
        tmp_path / "set",
        "--controlnet",
        STARTER,
        "--sampling-steps",
        2,
        "--modality",
        "CT",
    )
    causaug(*words, "--device", "cpu", "--gpus", 2)
    first = StyleSet(tmp_path / "set").entries()
    assert len(list((tmp_path / "set").glob("index-*"))) == 2
    said = causaug(*words, "--prompt", "axial ultrasound")
    assert f"Drew {len(first)} images; {len(first)} were there already" in said
    assert "does not know: ultrasound" in said


def test_a_base_in_the_old_form_trains_with_lora_and_draws(dataset, tmp_path, causaug):
    """Old .bin weights, a PNDM scheduler that predicts the noise, and a safety checker that must not load."""
    base = shutil.copytree(READY_FOLDER / STARTER, tmp_path / "base")
    for part, kind in (("unet", diffusers.UNet2DConditionModel), ("vae", diffusers.AutoencoderKL)):
        torch.save(kind.from_pretrained(base / part).state_dict(), base / part / "diffusion_pytorch_model.bin")
        (base / part / "diffusion_pytorch_model.safetensors").unlink()
    diffusers.PNDMScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", skip_prk_steps=True
    ).save_pretrained(base / "scheduler")
    index = json.loads((base / "model_index.json").read_text())
    (base / "model_index.json").write_text(
        json.dumps(index | {"safety_checker": ["stable_diffusion", "StableDiffusionSafetyChecker"]})
    )
    causaug("diffusion", "adapt", dataset, "-o", tmp_path / "adapted", "--base", base, "--lora", *QUICK)
    before, after = (
        diffusers.UNet2DConditionModel.from_pretrained(each).state_dict()
        for each in (READY_FOLDER / STARTER / "unet", tmp_path / "adapted")
    )
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed
    assert all(".attn" in name for name in changed)
    causaug("diffusion", "control", dataset, "-o", tmp_path / "control", "--adapted", tmp_path / "adapted", *QUICK)
    scan, mask = (
        save_nifti(tmp_path / name, array[5:8]) for name, array in zip(("scan.nii", "mask.nii"), body(), strict=True)
    )
    causaug(
        "restyle",
        scan,
        mask,
        "-o",
        tmp_path / "out.nii",
        "--prompt",
        "CT",
        "--controlnet",
        tmp_path / "control",
        "--sampling-steps",
        2,
    )
    assert read_scan(tmp_path / "out.nii").geometry.matches(read_scan(scan).geometry)


def test_pretraining_makes_a_base_that_diffusers_opens(dataset, tmp_path, causaug):
    causaug(
        "diffusion",
        "pretrain",
        f"axial knee CT={dataset / 'images/case0.nii.gz'}",
        "-o",
        tmp_path / "base",
        "--resolution",
        32,
        *QUICK,
    )
    with warnings.catch_warnings(action="ignore"):
        pipeline = diffusers.StableDiffusionPipeline.from_pretrained(tmp_path / "base")
        assert pipeline("knee ct", num_inference_steps=2).images[0].size == (32, 32)


@pytest.mark.parametrize(
    ("base", "cause"), [("nowhere", "not starter, a folder or a hub name"), ("nobody/nothing", "cannot be fetched")]
)
def test_a_base_that_cannot_be_had_is_named(dataset, tmp_path, refusal, monkeypatch, base, cause):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert cause in refusal("diffusion", "adapt", dataset, "-o", tmp_path / "out", "--base", base)
