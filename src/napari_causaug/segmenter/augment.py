"""The common augmentations of the paper's appendix E, on whole batches on the device."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.fields import blur, smooth_field
from napari_causaug.training.randomness import StepRandom

CANVAS_PER_WINDOW = 1.5
"""Slices are cut this much larger than the window, so that turning and shrinking show anatomy, not padding."""

_TURN = math.radians(18)
_LOG_ZOOM = 0.3
_LOG_STRETCH = 0.12
_SHEAR = 0.1
_ELASTIC = 0.03
_HOLLOW_SHARE = 0.08
_SOLID = 0.15


def deform(canvas: Tensor, window: int, rng: StepRandom) -> tuple[Tensor, Tensor]:
    """One affine and elastic step on a uint8 canvas of (image, classes, styled...): images and classes.

    Nothing is mirrored, since left and right differ.
    """
    turn, zoom = rng.uniform(-_TURN, _TURN, ()), rng.uniform(-_LOG_ZOOM, _LOG_ZOOM, (1,))
    scale = (zoom + rng.uniform(-_LOG_STRETCH, _LOG_STRETCH, (2,))).exp()
    shear = rng.uniform(-_SHEAR, _SHEAR, ())
    matrix = torch.stack([turn.cos(), shear - turn.sin(), turn.sin(), turn.cos()], dim=1).view(-1, 2, 2)
    matrix = (matrix * scale[:, None, :])[..., None, None]
    line = torch.linspace(-1, 1, window, device=canvas.device)
    grid = matrix[:, :, 0] * line + matrix[:, :, 1] * line[:, None]
    grid += smooth_field(rng, grid, 6, 2) * rng.uniform(0, 2 * _ELASTIC)
    grid += smooth_field(rng, grid, 12, 2) * rng.uniform(0, _ELASTIC)
    grid = grid.permute(0, 2, 3, 1) * (window / canvas.shape[-1])
    pictures = torch.cat([canvas[:, :1], canvas[:, 2:]], dim=1)
    images = functional.grid_sample(pictures.float(), grid, align_corners=False) / 255
    classes = functional.grid_sample(canvas[:, 1:2].float(), grid, "nearest", align_corners=False)
    return images, classes.to(torch.uint8)


def vary_intensity(images: Tensor, rng: StepRandom) -> Tensor:
    """Blur, uneven lighting, gamma, contrast, brightness and noise."""
    images = blur(images, 0.2 + rng.uniform(0, 1).pow(3) * 1.2)
    images = images * (1 + smooth_field(rng, images, 4) * rng.uniform(0, 0.12))
    images = (images.clamp(min=1e-3).log() * rng.uniform(-0.4, 0.4).exp()).exp()
    images = images * rng.uniform(0.7, 1.25) + rng.uniform(-0.06, 0.06)
    noise = rng.normal(tuple(images.shape[1:])) * rng.uniform(0, 1).square() * 0.06
    return (images + noise).clamp_(0, 1)


def hollow_out(batch: Batch, rng: StepRandom) -> tuple[Batch, Tensor]:
    """Now and then, fill the solid structures with gas and call them background.

    Whole scans reach past what was trained on, and a lung has the shape and place of a liver.
    Returns the new batch, and what to multiply its views by.
    """
    hollow = rng.chance(_HOLLOW_SHARE, (1,)) & (batch.means > batch.means[:, :1].clamp(min=_SOLID))
    hollow[:, 0] = False
    region = (hollow[:, None].float() @ batch.one_hot.flatten(2)).view_as(batch.images)
    return replace(batch, classes=batch.classes * (region == 0)), 1 - blur(region, 0.7) * rng.uniform(0.88, 1)
