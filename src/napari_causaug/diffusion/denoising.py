"""The denoising loss, which pretraining, DreamBooth and ControlNet all learn by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import diffusers
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_causaug.diffusion.base import Base
from napari_causaug.diffusion.content import content, disguised_content
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.imaging.geometry import Array
from napari_causaug.training.randomness import StepRandom

MAX_LATENTS = 20_000
_ENCODED_PIXELS = 400_000


@dataclass(frozen=True)
class NoisyBatch:
    """What a U-Net is given in one step, and what it should answer."""

    latents: Tensor
    """(sample, channel, row, column), with noise."""
    times: Tensor
    """(sample,): each one's timestep."""
    text: Tensor
    """(sample, token, width): the prompts' embeddings."""
    target: Tensor
    """The noise or the velocity, like `latents`."""
    condition: Tensor | None = None
    """For a ControlNet: what `condition_of` gives, at the images' resolution."""


def cache_latents(base: Base, picture: Callable[[int], Array], count: int, progress: Progress) -> Tensor:
    """Encode each picture once, not at every step. The autoencoder costs a third of a step, or more."""
    size, parts = max(1, _ENCODED_PIXELS // base.resolution**2), []
    for start in range(0, count, size):
        progress(0, f"Encoding image {start + 1} of {count}")
        parts.append(base.encode(np.stack([picture(index) for index in range(start, min(start + size, count))])).half())
    return torch.cat(parts)


class Noiser:
    """The forward process: makes a `NoisyBatch` of clean latents, on the base's own noise schedule."""

    def __init__(self, base: Base) -> None:
        self.base, self.scheduler = base, base.scheduler(diffusers.DDPMScheduler)
        self.predicts = self.scheduler.config.prediction_type
        if self.predicts not in ("epsilon", "v_prediction"):
            raise CausaugError(f"{base.folder} predicts {self.predicts}; only epsilon and v_prediction are supported.")

    def __call__(
        self, latents: Tensor, prompts: Sequence[str], rng: StepRandom, condition: Tensor | None = None
    ) -> NoisyBatch:
        """Each sample gets a timestep of its own."""
        latents, noise = latents.float(), rng.normal(tuple(latents.shape[1:]))
        times = rng.integers(self.scheduler.config.num_train_timesteps)
        target = noise if self.predicts == "epsilon" else self.scheduler.get_velocity(latents, noise, times)
        noisy = self.scheduler.add_noise(latents, noise, times).contiguous(memory_format=torch.channels_last)
        return NoisyBatch(noisy, times, self.base.embed(prompts), target, condition)


def condition_of(
    classes: Array, structures: int, device: torch.device, images: Array | None = None, rng: StepRandom | None = None
) -> Tensor:
    """The ControlNet's: a channel for the background and one for each structure, and then the content of `images`.

    With `rng`, for training, that content is disguised.
    """
    numbers, labels = (
        torch.arange(structures + 1, device=device, dtype=torch.uint8),
        torch.from_numpy(classes).to(device),
    )
    masks = (labels[..., None] == numbers).float().permute(0, 3, 1, 2)
    if images is None:
        return masks
    pair = torch.from_numpy(images).to(device)[:, None] / 255, labels[:, None]
    return torch.cat([masks, disguised_content(*pair, rng) if rng else content(*pair)], dim=1)


class Denoiser(nn.Module):
    """A U-Net, perhaps steered by a ControlNet, as the learner of an `Objective`."""

    def __init__(self, unet: Any, controlnet: Any = None) -> None:
        super().__init__()
        self.unet, self.controlnet = unet, controlnet

    def forward(self, batch: NoisyBatch) -> Tensor:
        """The mean squared error from the target."""
        down = middle = None
        if self.controlnet is not None:
            down, middle = self.controlnet(batch.latents, batch.times, batch.text, batch.condition, return_dict=False)
        residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
        prediction = self.unet(batch.latents, batch.times, batch.text, **residuals).sample
        return functional.mse_loss(prediction.float(), batch.target)
