"""Smooth random fields and blurs, on whole batches of (sample, channel, row, column)."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.training.randomness import StepRandom, Uniform

_AIR = 0.06


def smooth_field(rng: StepRandom, like: Tensor, cells: int, channels: int = 1) -> Tensor:
    """Noise of about unit deviation that changes `cells` times across a slice of the size of `like`."""
    noise = rng.normal((channels, cells, cells))
    rows, columns = (bumps(cells, length, like.device) for length in like.shape[-2:])
    return rows @ noise @ columns.T


@dataclass(frozen=True)
class Blobs:
    """Random patches with soft edges: where a smooth field passes a threshold."""

    cells: int
    """How often the field changes across a slice. More cells give smaller patches."""
    threshold: Uniform
    """In deviations of the field. A higher one gives fewer patches."""
    sharpness: float = 1
    """The rise of the edge for each deviation."""

    def __call__(self, rng: StepRandom, like: Tensor) -> Tensor:
        """(sample, 1, row, column): 1 within a patch, and 0 outside."""
        return ((smooth_field(rng, like, self.cells) - self.threshold(rng)) * self.sharpness).clamp_(0, 1)


@lru_cache(maxsize=64)
def bumps(cells: int, length: int, device: torch.device) -> Tensor:
    """(length, cells): a Gaussian for each cell, scaled so that noise keeps its deviation."""
    distance = torch.linspace(0, cells - 1, length, device=device)[:, None] - torch.arange(cells, device=device)
    return functional.normalize(torch.exp(-distance.square().clamp(max=30)), dim=1)


def blur_matrix(like: Tensor, sigma: Tensor | float, length: int) -> Tensor:
    """(sample, 1, length, length): a Gaussian blur along one axis."""
    sigma = sigma.reshape(-1, 1) if isinstance(sigma, Tensor) else like.new_full((1, 1), sigma)
    offsets = torch.arange(1 - length, length, device=like.device)
    # The floor keeps denormal numbers out, which CPUs multiply a hundred times slower.
    bell = torch.exp((-0.5 * (offsets / sigma).square()).clamp(min=-25))
    kernel = bell.unfold(1, length, 1).flip(1)[:, None]
    return kernel.div_(kernel.sum(dim=-1, keepdim=True))


def blur(images: Tensor, sigma: Tensor | float) -> Tensor:
    """A Gaussian blur of `sigma` pixels, which may differ by sample. Matrix products beat convolution here."""
    rows = blur_matrix(images, sigma, images.shape[-2])
    columns = rows if images.shape[-1] == images.shape[-2] else blur_matrix(images, sigma, images.shape[-1])
    return rows @ images @ columns.mT


def look_up(table: Tensor, images: Tensor) -> Tensor:
    """Each sample through its own piecewise linear curve, whose knots lie evenly from 0 to 1."""
    place = images.flatten(1).clamp(0, 1) * (table.shape[1] - 1)
    knot = place.long().clamp_(max=table.shape[1] - 2)
    return torch.addcmul(table.gather(1, knot), table.diff().gather(1, knot), place - knot).view_as(images)


def unit_range(images: Tensor) -> Tensor:
    """Each sample stretched to run from 0 to 1."""
    low, high = (extreme.view(-1, 1, 1, 1) for extreme in (images.amin((1, 2, 3)), images.amax((1, 2, 3))))
    return (images - low) / (high - low).clamp(min=1e-6)


def body_of(smooth: Tensor) -> Tensor:
    """At half size: 1 wherever there is tissue on all four sides, so that dark tissue is not taken for air."""
    solid = (functional.avg_pool2d(smooth, 2) > _AIR).float()
    body = torch.ones_like(solid)
    for axis in (2, 3):
        passed = solid.cumsum(axis)
        body *= (passed > 0) & (passed - solid < passed.narrow(axis, -1, 1))
    return body


def enlarged(half: Tensor, like: Tensor) -> Tensor:
    """At the size of `like`."""
    return functional.interpolate(half, like.shape[-2:], mode="bilinear")
