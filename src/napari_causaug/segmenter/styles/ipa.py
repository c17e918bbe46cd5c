"""IPA: interventional pseudo-correlation augmentation (Ouyang et al., IEEE TMI 2022)."""

import math

import torch
from torch import Tensor

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.curves import spline_field
from napari_causaug.segmenter.fields import unit_range
from napari_causaug.segmenter.styles.gin import gin
from napari_causaug.training.randomness import StepRandom

_SPACING = 32
"""Pixels between the standard normal control points, on a grid of half the size."""


def blending_mask(images: Tensor, rng: StepRandom) -> Tensor:
    """A smooth field that spans exactly 0 to 1."""
    side = max(images.shape[-2:])
    count = math.ceil(side / 2 / _SPACING) + 2
    points = rng.normal((1, count, count))
    points = points / points.square().sum((1, 2, 3), keepdim=True).sqrt()
    start = ((count - 1) * _SPACING - side // 2) // 2
    places = (torch.arange(side // 2 + 1, device=images.device) + start - 0.5) / _SPACING
    return unit_range(spline_field(points, places, side)[..., : images.shape[-2], : images.shape[-1]].exp())


def blended_pair(first: Tensor, second: Tensor, rng: StepRandom) -> tuple[Tensor, Tensor]:
    """Two images blended by one smooth field, and by its complement."""
    mask = blending_mask(first, rng)
    return second.lerp(first, mask), first.lerp(second, mask)


def ipa(batch: Batch, rng: StepRandom) -> Tensor:
    """Two GINs of each slice, blended so that no region's appearance tells another's."""
    return blended_pair(gin(batch, rng), gin(batch, rng), rng)[0]
