"""GIN: global intensity non-linear augmentation (Ouyang et al., IEEE TMI 2022)."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.fields import unit_range
from napari_causaug.training.randomness import StepRandom, Uniform

_WIDTHS = (1, 2, 2, 2, 1)
"""Channels, from input to output. Weights and biases are standard normal."""
_KERNEL_SIZES = (1, 3)
"""In pixels. One is drawn for each layer, for the whole batch."""
_SHARE = Uniform(0, 1)
"""Of the network's output in the blend."""


def _convolve(features: Tensor, weights: Tensor) -> Tensor:
    """Each sample with its own (output, input, row, column) kernel; far faster than a grouped convolution."""
    size, (rows, columns) = weights.shape[-1], features.shape[-2:]
    padded = functional.pad(features, [size // 2] * 4)
    shifts = [padded[..., row : row + rows, column : column + columns] for row in range(size) for column in range(size)]
    patches = torch.stack(shifts, dim=2).flatten(3).flatten(1, 2)
    return (weights.flatten(2) @ patches).view(len(features), -1, rows, columns)


def random_network(images: Tensor, rng: StepRandom, share: Tensor | None = None) -> Tensor:
    """Blend each image with its pass through four random convolutions, at the norm that it had."""
    features = images
    for layer, (inputs, outputs) in enumerate(pairwise(_WIDTHS), 1):
        size = int(rng.shared.choice(_KERNEL_SIZES))
        features = _convolve(features, rng.normal((outputs, inputs, size, size))) + rng.normal((outputs, 1, 1))
        if layer < len(_WIDTHS) - 1:
            features = functional.leaky_relu(features)
    mixed = images.lerp(features, _SHARE(rng) if share is None else share)
    before, after = (each.square().sum((1, 2, 3), keepdim=True).sqrt() for each in (images, mixed))
    return mixed * before / (after + 1e-5)


def gin(batch: Batch, rng: StepRandom) -> Tensor:
    """GIN as a style. It works on standardised slices; networks here take 0 to 1."""
    deviation, mean = torch.std_mean(batch.images, dim=(1, 2, 3), keepdim=True)
    return unit_range(random_network((batch.images - mean) / (deviation + 1e-5), rng))
