"""The stage that trains a compact base model from captioned scans without masks."""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn import functional

from napari_causaug.diffusion import compact
from napari_causaug.diffusion.base import Base, as_rgb, frozen_type
from napari_causaug.diffusion.cards import CARD, BaseCard, words_of
from napari_causaug.diffusion.denoising import MAX_LATENTS, Denoiser, Noiser, NoisyBatch, cache_latents
from napari_causaug.errors import part_of
from napari_causaug.files import atomic
from napari_causaug.hashing import content_key, digest
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.io import read_scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.imaging.terms import Plane
from napari_causaug.plan.settings import DEFAULT_MINUTES, PretrainSettings
from napari_causaug.training.devices import start_accelerator
from napari_causaug.training.loop import Loop, Objective, warm_then_decay
from napari_causaug.training.muon import Muon
from napari_causaug.training.randomness import StepRandom
from napari_causaug.training.run import Run

_AUTOENCODER_SHARE = 0.17
_SLICES_PER_SCAN = 48
_VIEWS_PER_SLICE = 8
_CROP = 64
_WORD_DROPOUT = 0.12
_CAPTION_DROPOUT = 0.1
_BALANCE = 0.25
"""A caption is drawn in proportion to its number of slices to this power."""


class _CaptionedSlices:
    """Slices at about the model's resolution, each in several slightly different frames."""

    def __init__(self, scans: Sequence[tuple[Path, str]], resolution: int, run: Run) -> None:
        self.resolution = resolution
        self.slices: list[tuple[Array, Crop, str]] = []
        per_scan = max(1, min(_SLICES_PER_SCAN, MAX_LATENTS // len(scans)))
        for done, (path, caption) in enumerate(scans):
            run.progress(0, f"Preparing scan {done + 1} of {len(scans)}")
            scan = read_scan(path)
            plane: Plane = next((plane for plane in PLANE_AXES if plane in words_of(caption)), "acquired")
            images = SliceGrid(scan.geometry, Slicing(plane, None, 2 * resolution)).images(scan)
            frame = Crop.around(images)
            chosen = np.unique(np.linspace(0, len(images) - 1, per_scan).round().astype(int))
            self.slices += [(images[index].copy(), frame, caption) for index in chosen]
        self.count = max(len(self.slices), min(len(self.slices) * _VIEWS_PER_SLICE, MAX_LATENTS))
        self.counts = Counter(caption for *_, caption in self.slices)
        weights = np.array([self.counts[self.caption(index)] ** (_BALANCE - 1) for index in range(self.count)])
        self.weights = weights / weights.sum()

    def caption(self, index: int) -> str:
        return self.slices[index % len(self.slices)][2]

    def picture(self, index: int) -> Array:
        image, frame, _ = self.slices[index % len(self.slices)]
        return frame.jittered(np.random.default_rng(index)).cut(image, self.resolution)

    def choose(self, rng: StepRandom) -> list[int]:
        return [int(index) for index in rng.shared.choice(self.count, rng.batch, p=self.weights)[rng.rows]]


class _Reconstruction(nn.Module):
    def __init__(self, autoencoder: Any) -> None:
        super().__init__()
        self.autoencoder = autoencoder

    def forward(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        pixels, noise = batch
        latents = self.autoencoder.encode(pixels).latent_dist.mean
        # Fixed noise and a pull to 0 stand in for the KL term: the decoder learns to bear a sampler's errors.
        decoded = self.autoencoder.decode(latents + 0.1 * noise).sample.float()
        error = decoded - pixels
        edges = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
        loss: Tensor = functional.l1_loss(decoded, pixels) + 0.5 * edges + 0.004 * latents.float().square().mean()
        return loss


def _budgets(settings: PretrainSettings) -> tuple[PretrainSettings, PretrainSettings]:
    """For the autoencoder, whose steps are cheaper, and for the U-Net."""
    if settings.steps:
        return settings.changed(steps=(settings.steps + 1) // 2), settings
    minutes = settings.minutes or DEFAULT_MINUTES
    first, second = (
        settings.changed(minutes=share * minutes) for share in (_AUTOENCODER_SHARE, 1 - _AUTOENCODER_SHARE)
    )
    return first, second


def _learn_autoencoder(
    pictures: _CaptionedSlices, key: str, settings: PretrainSettings, accelerator: Accelerator, run: Run
) -> Any:
    autoencoder = compact.new_autoencoder(settings.resolution).to(accelerator.device, memory_format=torch.channels_last)
    crop = min(_CROP, settings.resolution)

    def batch(rng: StepRandom) -> tuple[Tensor, Tensor]:
        top, left = rng.shared.integers(settings.resolution - crop + 1, size=2)
        images = np.stack([pictures.picture(index) for index in pictures.choose(rng)])
        pixels = as_rgb(torch.from_numpy(images[:, top : top + crop, left : left + crop]).to(rng.device))
        return pixels, rng.normal((4, crop // compact.SHRINK, crop // compact.SHRINK))

    objective = Objective(
        name="Learning the autoencoder",
        key=digest(key, "autoencoder"),
        learner=_Reconstruction(autoencoder),
        optimizer=Muon(autoencoder.parameters(), 5e-3, decay=0.01),
        batch_size=8,
        batch=batch,
        rate=warm_then_decay,
        closing_seconds=0,
        max_gradient_norm=1,
    )
    Loop(objective, settings, accelerator, run).learn()
    with torch.no_grad():
        some = np.stack([pictures.picture(index) for index in range(0, pictures.count, max(1, pictures.count // 64))])
        latents = autoencoder.encode(as_rgb(torch.from_numpy(some).to(accelerator.device))).latent_dist.mean
    autoencoder.register_to_config(scaling_factor=1 / float(latents.square().mean().sqrt()))
    return autoencoder


def pretrain(scans: Sequence[tuple[Path, str]], settings: PretrainSettings, output: Path, run: Run) -> None:
    """Learn an autoencoder and then a U-Net from (scan, caption) pairs, and save a base model."""
    accelerator = start_accelerator(settings)
    pictures = _CaptionedSlices(scans, settings.resolution, run)
    key = digest([(content_key(path), caption) for path, caption in scans], settings.identity)
    words = sorted({word for _, caption in scans for word in words_of(caption)})
    data = ", ".join(f'{count} slices of "{caption}"' for caption, count in pictures.counts.items())
    card = BaseCard(words=tuple(words), resolution=settings.resolution, data=data)
    torch.manual_seed(settings.seed)
    unet = compact.new_unet(settings.resolution)

    # The finished autoencoder is kept as a base with an untrained U-Net, so that a resumed run skips it.
    untrained = run.folder / f"base-{key}"
    if not untrained.is_dir():
        first = replace(run, progress=part_of(run.progress, 0, _AUTOENCODER_SHARE))
        autoencoder = _learn_autoencoder(pictures, key, _budgets(settings)[0], accelerator, first)
        if accelerator.is_main_process:
            with atomic(untrained) as draft:
                compact.save(draft, autoencoder.to(memory_format=torch.contiguous_format), unet, words)
                card.write(draft / CARD)
            run.checkpoint.unlink(missing_ok=True)
        accelerator.wait_for_everyone()
    run = replace(run, progress=part_of(run.progress, _AUTOENCODER_SHARE, 1), started=time.monotonic())
    base = Base(untrained, accelerator.device, frozen_type(accelerator.device, settings.precision))
    latents, noiser = cache_latents(base, pictures.picture, pictures.count, run.progress), Noiser(base)

    def batch(rng: StepRandom) -> NoisyBatch:
        chosen = pictures.choose(rng)
        kept = rng.shared.random((rng.batch, 64)) > _WORD_DROPOUT
        kept &= rng.shared.random((rng.batch, 1)) > _CAPTION_DROPOUT
        prompts = [
            " ".join(word for word, keep in zip(words_of(pictures.caption(index)), row, strict=False) if keep)
            for index, row in zip(chosen, kept[rng.rows], strict=True)
        ]
        return noiser(latents[chosen], prompts, rng)

    unet.to(accelerator.device, memory_format=torch.channels_last)
    optimizer = Muon(unet.parameters(), settings.learning_rate or 3e-3, decay=0.03)
    size = settings.batch or (128 if accelerator.device.type == "cuda" else 24)
    objective = Objective(
        "Learning to draw", key, Denoiser(unet), optimizer, size, batch, warm_then_decay, max_gradient_norm=1
    )
    loop = Loop(objective, _budgets(settings)[1], accelerator, run)
    spent = loop.learn()
    if accelerator.is_main_process:
        made = settings.identity | {"unet_steps": spent.steps, "precision": spent.precision}
        with loop.writing(output) as draft:
            shutil.copytree(untrained, draft)
            unet.to(memory_format=torch.contiguous_format).save_pretrained(draft / "unet")
            card.model_copy(update={"training": made}).write(draft / CARD)
        shutil.rmtree(untrained)
