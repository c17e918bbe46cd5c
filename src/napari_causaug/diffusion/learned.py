"""Drawing with a learned generator."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
from torch import Tensor

from napari_causaug.diffusion.cards import CARD, NO_MAPPING, GeneratorCard, words_of
from napari_causaug.diffusion.content import content, inside_of
from napari_causaug.diffusion.painter import TIMES, Painter
from napari_causaug.errors import reading
from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.plan.settings import SamplerSettings
from napari_causaug.segmenter.fields import blur
from napari_causaug.training.devices import device_of_rank, precision, type_of

_log = logging.getLogger(__name__)

_PROMPT_GAIN = 1.6
"""Each look's vector is this far from the mean of all, which does what guidance does, without a second pass."""
_INNER_EDGES = 0.5
"""At full strength, the vessels that an MRI shows would make a CT's liver lumpy."""
_GRID_SIGMA = 2.5


def load_unet(folder: Path) -> Any:
    """In single precision; it is stored in half."""
    with reading(folder, "a generator"):
        return diffusers.UNet2DModel.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, disable_mmap=NO_MAPPING
        )


def _without_grid(images: Tensor) -> Tensor:
    """A notch filter for the 2 x 2 pattern that a short training leaves, as the U-Net draws four pixels at once."""
    down, across = (1 - 2 * (torch.arange(side, device=images.device) % 2) for side in images.shape[2:])
    for signs in (down[:, None], across, down[:, None] * across):
        images = images - signs * blur(signs * images, _GRID_SIGMA)
    return images.clamp(0, 1)


class LearnedGenerator:
    """Draws a slice's whole anatomy in another look. It needs no structure's name, and so takes any."""

    frames_table = False
    """It knows organs by their size in the frame, which the patient must fill."""

    def __init__(self, folder: Path, settings: SamplerSettings, local_rank: int = 0) -> None:
        self.card, self.device = GeneratorCard.read(folder / CARD), device_of_rank(settings.device, local_rank)
        self.plane, self.resolution, self.anatomy = self.card.plane, self.card.resolution, ""
        self.precision = precision(self.device.type, settings.precision)
        self.batch = settings.batch or (64 if self.device.type == "cuda" else 4)
        unet = load_unet(folder)
        looks = unet.class_embedding.weight.detach()[: len(self.card.looks)]
        looks.copy_(looks.mean(dim=0).lerp(looks, _PROMPT_GAIN))
        self.painter = Painter(unet.to(self.device, memory_format=torch.channels_last))

    def class_table(self, structures: Sequence[Structure]) -> Array:
        """Every class stays as it is."""
        return np.arange(len(structures) + 1, dtype=np.uint8)

    def prompt_for(self, plane: str, anatomy: str, names: Sequence[str], modality: str = "") -> str:
        """The slice itself shows all but the modality."""
        return modality

    def name_unknown_words(self, prompts: Sequence[str]) -> None:
        """Refuse a prompt that names no look, and tell the user of words that have no effect."""
        heeded = {*PLANE_AXES, *(words_of(self.card.look_in(prompt))[0] for prompt in prompts)}
        if idle := dict.fromkeys(word for prompt in prompts for word in words_of(prompt) if word not in heeded):
            _log.info(f"This generator takes the anatomy from the scan, and ignores these words: {', '.join(idle)}.")

    @torch.inference_mode()
    def __call__(self, images: Array, classes: Array, prompts: Sequence[str], seeds: Sequence[int]) -> Array:
        """Grey float32 images from 0 to 1, one for each (uint8 image, class map, prompt, seed)."""
        shape = (1, len(TIMES), *images.shape[1:])
        noise = torch.cat([torch.randn(shape, generator=torch.Generator().manual_seed(seed)) for seed in seeds])
        looks = torch.tensor([self.card.looks.index(self.card.look_in(prompt)) for prompt in prompts])
        pixels, labels = (torch.from_numpy(each)[:, None].to(self.device) for each in (images, classes))
        condition = content(pixels / 255, labels, _INNER_EDGES)
        with torch.autocast(self.device.type, type_of(self.precision), enabled=self.precision != "fp32"):
            drawn = self.painter.draw(condition, looks.to(self.device), noise.to(self.device))
        # The prompt's gain would leave the air grey.
        return np.asarray((_without_grid(drawn) * inside_of(condition).maximum(labels > 0))[:, 0].cpu())
