"""Slices with their masks, as styles and methods see them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

PIXEL_FIELDS = {"images": "bilinear", "styled": "bilinear", "classes": "nearest"}
"""The uint8 fields of a `Sample` that are cut out, deformed and batched together, and how each is interpolated."""


@dataclass(frozen=True)
class Batch:
    """Training patches. Its fields are those of a `Sample`, stacked."""

    images: Tensor
    """(sample, 1, row, column), from 0 to 1."""
    classes: Tensor
    """The same shape, as integers: 0 is the background, and 255 was not annotated."""
    known: Tensor
    """(sample, class): whether that class was annotated on that slice."""
    kinds: Tensor
    """(class,): the same number for the left and the right of a paired organ."""
    styled: Tensor | None = None
    """Each slice's image from a style set, where one is in use."""

    @cached_property
    def one_hot(self) -> Tensor:
        """(sample, class, row, column). All zero where nobody annotated."""
        numbers = torch.arange(len(self.kinds), device=self.classes.device, dtype=self.classes.dtype)
        return (self.classes == numbers[:, None, None]).float()

    @cached_property
    def means(self) -> Tensor:
        """(sample, class): the mean brightness, or 0 where the class does not show."""
        regions = self.one_hot.flatten(2)
        return (regions @ self.images.flatten(1)[..., None])[..., 0] / regions.sum(dim=2).clamp(min=1)
