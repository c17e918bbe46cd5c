"""Smooth noise and blurs in 3D, on whole batches of (sample, slice, row, column)."""

import torch
from torch import Tensor

from napari_causaug.segmenter.fields import blur, blur_matrix, bumps, smooth_field
from napari_causaug.training.randomness import StepRandom


def across_slices(matrix: Tensor, volumes: Tensor) -> Tensor:
    """Each new slice as a weighted sum of the old ones."""
    return (matrix @ volumes.flatten(2)).view(len(volumes), -1, *volumes.shape[2:])


def smooth_volume(rng: StepRandom, like: Tensor, cells: int) -> Tensor:
    """As `smooth_field`."""
    return across_slices(bumps(cells, like.shape[1], like.device), smooth_field(rng, like, cells, cells))


def blur_volume(volumes: Tensor, sigma: Tensor | float) -> Tensor:
    """As `blur`, for cubes."""
    return across_slices(blur_matrix(volumes, sigma, volumes.shape[1])[:, 0], blur(volumes, sigma))


def coordinates(like: Tensor) -> Tensor:
    """(axis, slice, row, column): each voxel's index."""
    return torch.stack(
        torch.meshgrid(*(torch.arange(side, device=like.device) for side in like.shape[1:]), indexing="ij")
    ).float()
