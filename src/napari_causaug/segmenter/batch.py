"""Slices with their masks, as styles and methods see them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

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
    lesions: frozenset[int] = frozenset()
    """The classes that are lesions."""
    is_row: bool = False
    """Whether the structures are a row of like things."""
    depth: int = 1
    """This many samples in a row are one slice and those around it. They share every random draw."""

    @cached_property
    def one_hot(self) -> Tensor:
        """(sample, class, row, column). All zero where nobody annotated."""
        numbers = torch.arange(len(self.kinds), device=self.classes.device, dtype=self.classes.dtype)
        return (self.classes == numbers[:, None, None]).float()

    @cached_property
    def means(self) -> Tensor:
        """(sample, class): the mean brightness, or 0 where the class does not show."""
        values = torch.stack([self.images, torch.ones_like(self.images)]).flatten(2)
        sums = values.new_zeros(2, len(self.images), 256).scatter_add_(2, self._indices.expand(2, -1, -1), values)
        return (sums[0] / sums[1].clamp(min=1))[:, : len(self.kinds)]

    @cached_property
    def _indices(self) -> Tensor:
        return self.classes.flatten(1).long()

    def paint(self, table: Tensor) -> Tensor:
        """(sample, channel, row, column), from a value for each (sample, channel, class). 0 outside the structures."""
        table = functional.pad(table[..., 1:], (1, 256 - table.shape[2]))
        painted = table.gather(2, self._indices[:, None].expand(-1, table.shape[1], -1))
        return painted.view(*table.shape[:2], *self.images.shape[2:])
