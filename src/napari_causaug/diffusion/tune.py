"""The two stages that learn from the source scans: DreamBooth, and then a ControlNet against its result.

The adapted U-Net soaks up the source's style, so the ControlNet has only the mask's geometry left to learn.
Neither sees a modality in its prompts.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch

from napari_causaug.data.case import Dataset
from napari_causaug.diffusion import compact
from napari_causaug.diffusion.base import Base, base_name, frozen_type, locate
from napari_causaug.diffusion.budgets import Kind, usual_budget
from napari_causaug.diffusion.cards import CARD, NO_MAPPING, TunedCard
from napari_causaug.diffusion.content import CHANNELS
from napari_causaug.diffusion.denoising import MAX_LATENTS, Denoiser, Noiser, NoisyBatch, cache_latents, condition_of
from napari_causaug.diffusion.pairs import Pairs
from napari_causaug.errors import reading
from napari_causaug.hashing import digest, network_key
from napari_causaug.plan.settings import AdaptSettings, ControlSettings, TuningSettings
from napari_causaug.training.devices import start_accelerator
from napari_causaug.training.loop import Loop, Objective, check_batch, warm_then_decay
from napari_causaug.training.muon import Muon
from napari_causaug.training.randomness import StepRandom
from napari_causaug.training.run import Run

_LORA_RATE = 1e-4
_LORA_RANK = 16
_VIEWS_PER_SLICE = 8
_SMALL_GPU_BYTES = 40 * 2**30


class _Tuning:
    """What the two stages share."""

    def __init__(
        self, kind: Kind, dataset: Dataset, settings: TuningSettings, output: Path, cache: Path, run: Run
    ) -> None:
        self.kind, self.output, self.run = kind, output, run
        self.condition = settings.condition if isinstance(settings, ControlSettings) else "mask"
        self.accelerator = start_accelerator(settings)
        self.device = self.accelerator.device
        check_batch(settings.batch, self.accelerator)  # Before a download of gigabytes.
        self.base_name = base_name(settings.base, self.device)
        with self.accelerator.main_process_first():
            self.base = Base(locate(self.base_name), self.device, frozen_type(self.device, settings.precision))
            self.pairs = Pairs(dataset, self.base, settings.plane, settings.anatomy, cache, run.progress)
        usual = usual_budget(kind, self.base_name)
        steps, batch, self.rate = usual.steps, usual.batch, usual.rate
        self.settings = settings if settings.steps or settings.minutes else settings.changed(steps=steps)
        ranks = self.accelerator.num_processes
        self.batch = settings.batch or -(-batch // ranks) * ranks
        self.base.name_unknown_words([self.pairs.prompt(place) for place in self.pairs.places])
        torch.manual_seed(settings.seed)

    def learn(self, denoiser: Denoiser, parent: str, result: Callable[[], Any]) -> None:
        """Train, and save what `result` returns. `parent` identifies the weights that it starts from."""
        pairs, base, settings = self.pairs, self.base, self.settings
        structures = pairs.prepared.structures
        count = min(len(pairs.places) * _VIEWS_PER_SLICE, MAX_LATENTS, (settings.steps or MAX_LATENTS) * self.batch)
        numbers = np.random.default_rng(settings.seed).permutation(max(count, len(pairs.places)))[:count]
        places = [pairs.place(int(number)) for number in numbers]
        latents = cache_latents(base, lambda index: pairs.image(places[index]), count, self.run.progress)
        del base.vae
        noiser, prompts = Noiser(base), [pairs.prompt(place) for place in places]

        def batch(rng: StepRandom) -> NoisyBatch:
            chosen = rng.shared.integers(count, size=rng.batch)[rng.rows].tolist()
            condition = None
            if denoiser.controlnet is not None:
                classes = np.stack([pairs.classes(places[index]) for index in chosen])
                shown = None
                if self.condition == "content":
                    shown = np.stack([pairs.image(places[index]) for index in chosen])
                condition = condition_of(classes, len(structures), rng.device, shown, rng)
            return noiser(latents[chosen], [prompts[index] for index in chosen], rng, condition)

        if not base.card and (self.device.type != "cuda" or torch.cuda.mem_get_info(self.device)[1] < _SMALL_GPU_BYTES):
            for network in denoiser.children():
                network.enable_gradient_checkpointing()  # type: ignore[operator]
        weights = [each for each in denoiser.parameters() if each.requires_grad]
        rate = settings.learning_rate or self.rate
        objective = Objective(
            name={"adapt": "DreamBooth", "control": "ControlNet"}[self.kind],
            key=digest(self.kind, pairs.prepared.key, settings.identity, parent),
            learner=denoiser.train(),
            optimizer=Muon(weights, rate, decay=0.01) if base.card else torch.optim.AdamW(weights, rate, fused=True),
            batch_size=self.batch,
            batch=batch,
            rate=warm_then_decay if base.card else lambda share: 1.0,
            max_gradient_norm=1,
        )
        loop = Loop(objective, settings, self.accelerator, self.run)
        spent = loop.learn()
        if self.accelerator.is_main_process:
            made = settings.identity | {"steps": spent.steps, "precision": spent.precision}
            with loop.writing(self.output) as draft:
                network = result().to(memory_format=torch.contiguous_format)
                network.register_to_config(_name_or_path="")
                network.save_pretrained(draft)
                TunedCard(
                    kind=self.kind,
                    base=self.base_name,
                    structures=structures,
                    plane=pairs.prepared.slicing.plane,
                    anatomy=settings.anatomy,
                    condition=self.condition,
                    training=made,
                ).write(draft / CARD)


def adapt(dataset: Dataset, settings: AdaptSettings, output: Path, cache: Path, run: Run) -> None:
    """DreamBooth: fine-tune the base's U-Net on the source slices, without prior preservation."""
    tuning = _Tuning("adapt", dataset, settings, output, cache, run)
    unet = tuning.base.unet(torch.float32)
    if not settings.lora:
        tuning.learn(Denoiser(unet), tuning.base_name, lambda: unet)
        return
    import peft  # Slow to import.

    layers = ["to_q", "to_k", "to_v", "to_out.0"]
    wrapped = peft.get_peft_model(unet, peft.LoraConfig(r=_LORA_RANK, lora_alpha=_LORA_RANK, target_modules=layers))
    tuning.rate = max(tuning.rate, _LORA_RATE)
    tuning.learn(Denoiser(unet), tuning.base_name, wrapped.merge_and_unload)


def control(
    dataset: Dataset, adapted: Path | None, settings: ControlSettings, output: Path, cache: Path, run: Run
) -> None:
    """Train a ControlNet against the frozen adapted U-Net; with None, against the base's own, as an ablation."""
    if adapted:
        card = TunedCard.of_folder(adapted, "adapt")
        plane = card.plane if settings.plane == "acquired" else settings.plane
        settings = settings.changed(
            base=settings.base or card.base, anatomy=settings.anatomy or card.anatomy, plane=plane
        )
    tuning = _Tuning("control", dataset, settings, output, cache, run)
    base = tuning.base
    if adapted:
        with reading(adapted, "an adapted U-Net"):
            unet = diffusers.UNet2DConditionModel.from_pretrained(
                adapted, use_safetensors=True, disable_mmap=NO_MAPPING
            )
    else:
        unet = base.unet(torch.float32)
    widths = compact.CONDITION_WIDTHS if base.card else (16, 32, 96, 256)[: base.shrink.bit_length()]
    channels = len(tuning.pairs.prepared.structures) + 1 + CHANNELS * (settings.condition == "content")
    controlnet = diffusers.ControlNetModel.from_unet(
        unet, conditioning_embedding_out_channels=widths, conditioning_channels=channels
    )
    unet.requires_grad_(False).to(tuning.device, base.dtype, memory_format=torch.channels_last)
    controlnet.to(tuning.device, memory_format=torch.channels_last)
    tuning.learn(Denoiser(unet, controlnet), network_key(adapted) if adapted else tuning.base_name, lambda: controlnet)
