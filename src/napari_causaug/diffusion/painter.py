"""The learned generator's network: a diffusion U-Net in pixel space, which draws a slice's content in a look.

It predicts the clean image, and has learned against a critic too, so that two steps give a sharp one.
"""

from typing import Any

import diffusers
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_causaug.diffusion.content import CHANNELS

MAX_LOOKS = 16
MULTIPLE = 32
"""Of its images' sides."""
TIMES = (999, 750)
"""The timesteps of sampling. The first is pure noise."""
_FOLD = 2
"""Pixels a side that become channels: no layer works at full resolution."""


def new_unet() -> Any:
    """Untrained."""
    return diffusers.UNet2DModel(
        in_channels=(1 + CHANNELS) * _FOLD**2,
        out_channels=_FOLD**2,
        down_block_types=("DownBlock2D",) * 5,
        up_block_types=("UpBlock2D",) * 5,
        block_out_channels=(32, 64, 96, 128, 128),
        layers_per_block=1,
        norm_num_groups=4,
        attention_head_dim=32,
        resnet_time_scale_shift="scale_shift",
        num_class_embeds=MAX_LOOKS,
    )


class Painter(nn.Module):
    """Images are (sample, 1, row, column), from 0 to 1."""

    def __init__(self, unet: Any) -> None:
        super().__init__()
        self.unet = unet
        self.scheduler = diffusers.DDPMScheduler(beta_schedule="squaredcos_cap_v2", prediction_type="sample")

    def forward(self, images: Tensor, noise: Tensor, times: Tensor, content: Tensor, looks: Tensor) -> Tensor:
        """The clean images, from `images` under the `noise` of these `times`."""
        noisy = self.scheduler.add_noise(2 * images - 1, noise, times)
        folded = functional.pixel_unshuffle(torch.cat([noisy, 2 * content - 1], dim=1), _FOLD)
        clean = self.unet(folded.contiguous(memory_format=torch.channels_last), times, looks).sample
        return functional.pixel_shuffle(clean.float(), _FOLD) / 2 + 0.5

    def draw(self, content: Tensor, looks: Tensor, noise: Tensor) -> Tensor:
        """One step for each channel of `noise`."""
        images = torch.zeros_like(noise[:, :1])
        for time, own in zip(TIMES, noise.split(1, dim=1), strict=False):
            images = self(images, own, torch.full_like(looks, time), content, looks).clamp(0, 1)
        return images
