"""Style Swap: the ControlNet that was trained against the adapted U-Net drives the base's original one."""

from collections.abc import Sequence
from pathlib import Path

import diffusers
import torch
from torch import Tensor, nn

from napari_causaug.diffusion.base import Base, base_name, frozen_type, locate
from napari_causaug.diffusion.cards import NO_MAPPING, TunedCard, default_guidance
from napari_causaug.diffusion.denoising import condition_of
from napari_causaug.errors import CausaugError, reading
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.naming import class_table
from napari_causaug.plan.settings import SamplerSettings
from napari_causaug.training.devices import device_of_rank, precision

_MUST_MATCH = ("block_out_channels", "cross_attention_dim")
_GUIDANCE_EVERY = 3
"""The fast sampler renews the prompt's pull after this many steps, since it changes slowly."""


class DiffusionSampler:
    """Draws images from masks.

    The `paper` sampler equals diffusers' ControlNet pipeline. The `fast` one runs the ControlNet once for
    both guidance branches, reuses the guidance for a few steps, and computes in half precision.
    """

    def __init__(self, controlnet: Path, settings: SamplerSettings, local_rank: int = 0) -> None:
        self.settings, self.card = settings, TunedCard.of_folder(controlnet, "control")
        device, self._name = device_of_rank(settings.device, local_rank), controlnet.name
        kind, self.plane, self.anatomy = device.type, self.card.plane, self.card.anatomy
        exact = settings.precision == "auto" and settings.sampler == "paper" and kind != "cuda"
        wanted = "fp32" if exact else settings.precision
        self.precision, self.dtype = precision(kind, wanted), frozen_type(device, wanted)
        self.base = Base(locate(base_name(settings.base or self.card.base, device)), device, self.dtype)
        self.unet = self.base.unet(self.dtype)
        self.frames_table = self.base.frames_table
        with reading(controlnet, "a ControlNet"):
            network = diffusers.ControlNetModel.from_pretrained(
                controlnet, dtype=self.dtype, use_safetensors=True, disable_mmap=NO_MAPPING
            )
        if any(network.config[name] != self.unet.config[name] for name in _MUST_MATCH):
            raise CausaugError(f"{controlnet} was trained for {self.card.base}, and does not fit this base model.")
        self.controlnet = network.to(device, memory_format=torch.channels_last)
        # The mask does not change between steps, so it is embedded once, outside the ControlNet.
        self._embed_mask = self.controlnet.controlnet_cond_embedding
        self.controlnet.controlnet_cond_embedding = nn.Identity()
        self.batch = settings.batch or (32 if self.base.card else 8 if kind == "cuda" else 1)
        self.guidance = settings.guidance or default_guidance(self.base.folder)
        self.resolution = self.base.resolution

    def class_table(self, structures: Sequence[Structure]) -> Array:
        """The ControlNet's class for the background and for each of `structures`, which it must know."""
        return class_table(structures, self.card.structures, f"The ControlNet {self._name}")

    def prompt_for(self, plane: str, anatomy: str, names: Sequence[str], modality: str = "") -> str:
        """As the base words it."""
        return self.base.prompt_for(plane, anatomy, names, modality)

    def name_unknown_words(self, prompts: Sequence[str]) -> None:
        """Those that the base does not know."""
        self.base.name_unknown_words(prompts)

    @torch.inference_mode()
    def __call__(self, images: Array, classes: Array, prompts: Sequence[str], seeds: Sequence[int]) -> Array:
        """Grey float32 images from 0 to 1, one for each (uint8 image, class map, prompt, seed)."""
        base, fast = self.base, self.settings.sampler == "fast"
        scheduler = base.scheduler(diffusers.UniPCMultistepScheduler)
        scheduler.set_timesteps(self.settings.sampling_steps, base.device)
        shape = (1, self.unet.config.in_channels, *(side // base.shrink for side in classes.shape[1:]))
        noise = [torch.randn(shape, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
        latents = torch.cat(noise).to(base.device)
        shown = images if self.card.condition == "content" else None
        mask = self._embed_mask(condition_of(classes, len(self.card.structures), base.device, shown).to(self.dtype))
        text, empty = (base.embed(each).to(self.dtype) for each in (prompts, [""] * len(prompts)))
        both, pull = torch.cat([empty, text]), torch.zeros(())
        for step, time in enumerate(scheduler.timesteps):
            noisy = latents.to(self.dtype, memory_format=torch.channels_last)
            guided = self.guidance > 1 and not (fast and step % _GUIDANCE_EVERY)
            if guided and not fast:
                down, middle = self.controlnet(_twice(noisy), time, both, _twice(mask), return_dict=False)
            else:
                down, middle = self.controlnet(noisy, time, text, mask, return_dict=False)
            *skips, bottom = (_twice(each) if guided and fast else each for each in (*down, middle))
            inputs = (_twice(noisy), time, both) if guided else (noisy, time, text)
            prediction = self.unet(
                *inputs, down_block_additional_residuals=skips, mid_block_additional_residual=bottom
            ).sample.float()
            if guided:
                unprompted, prediction = prediction.chunk(2)
                pull = (self.guidance - 1) * (prediction - unprompted)
            latents = scheduler.step(prediction + pull, time, latents).prev_sample
        return base.decode(latents)


def _twice(values: Tensor) -> Tensor:
    return torch.cat([values, values])
