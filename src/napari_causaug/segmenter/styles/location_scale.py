"""Location-scale augmentation (Su et al., AAAI 2023), on the whole slice or on each class apart."""

import torch
from torch import Tensor

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.curves import bezier
from napari_causaug.training.randomness import StepRandom

_LEVELS = 256
_AIR = 0.01


def _remapped(images: Tensor, regions: Tensor, inverted: Tensor, rng: StepRandom) -> Tensor:
    """A curve, a scale and a shift for each (sample, region), applied through one table of grey levels."""
    count, device = inverted.shape[1], images.device
    cell = (regions * _LEVELS + (images * (_LEVELS - 1)).round().long()).flatten(1)
    totals = torch.zeros(len(images), count * _LEVELS, device=device).scatter_add_(
        1, cell, torch.ones_like(cell, dtype=torch.float32)
    )
    totals = totals.view(-1, count, _LEVELS).cumsum(2)
    shares = torch.tensor([1e-9, 0.2, 0.8, 1], device=device)
    marks = torch.searchsorted(totals, totals[..., -1:] * shares).clamp(max=_LEVELS - 1)
    low, high = marks[..., :1] / (_LEVELS - 1), marks[..., 3:] / (_LEVELS - 1)
    levels = (torch.linspace(0, 1, _LEVELS, device=device) - low) / (high - low).clamp(min=1e-6)
    table = low + (high - low) * bezier(levels.clamp(0, 1), rng.uniform(0, 1, (count, 4)), inverted)
    lower, upper = table.gather(2, marks[..., 1:3]).sort(dim=2).values.split(1, dim=2)
    scale = (1 + 0.1 * rng.normal((count, 1))).clamp(0.9, 1.1)
    shift = (0.5 * rng.normal((count, 1))).clamp(-lower, 1 - upper)
    return (scale * table + shift).clamp(0, 1).flatten(1).gather(1, cell).view_as(images)


def whole(batch: Batch, rng: StepRandom) -> Tensor:
    """GLA: one upright curve."""
    return _remapped(batch.images, torch.zeros_like(batch.classes, dtype=torch.long), rng.chance(0, (1, 1)), rng)


def by_class(batch: Batch, rng: StepRandom) -> Tensor:
    """LLA: the background is always inverted, each structure half of the time, and air stays as it is."""
    count = len(batch.kinds)
    inverted = rng.chance(0.5, (count, 1))
    inverted[:, 0] = True
    remapped = _remapped(batch.images, (batch.classes * (batch.classes < count)).long(), inverted, rng)
    return torch.where(batch.images > _AIR, remapped, batch.images)
