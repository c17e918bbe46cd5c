"""Location-scale augmentation (Su et al., AAAI 2023), on the whole slice or on each class apart."""

from dataclasses import dataclass

import torch
from torch import Tensor

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.curves import bezier
from napari_causaug.training.randomness import Chance, StepRandom, Uniform

_LEVELS = 256
_AIR = 0.01


@dataclass(frozen=True, kw_only=True)
class LocationScale:
    """A Bézier curve, a scale and a shift of the brightness, which runs from 0 to 1."""

    control_points: Uniform = Uniform(0, 1)
    """Each coordinate of the curve's two inner points."""
    scale_deviation: float = 0.1
    """The scale is normal around 1, and cut off at one deviation."""
    shift_deviation: float = 0.5
    """The shift is normal around 0, and cut off so that the brightness at `kept_quantiles` stays in range."""
    kept_quantiles: tuple[float, float] = (0.2, 0.8)
    inverted: Chance = Chance(0.5)
    """For each structure."""

    def __call__(self, batch: Batch, rng: StepRandom) -> Tensor:
        """LLA, the local form: the background is always inverted, and air stays as it is."""
        count = len(batch.kinds)
        inverted = self.inverted(rng, (count, 1))
        inverted[:, 0] = True
        remapped = self._remapped(batch.images, (batch.classes * (batch.classes < count)).long(), inverted, rng)
        return torch.where(batch.images > _AIR, remapped, batch.images)

    def whole(self, batch: Batch, rng: StepRandom) -> Tensor:
        """GLA, the global form: one upright curve."""
        return self._remapped(batch.images, torch.zeros_like(batch.classes).long(), rng.chance(0, (1, 1)), rng)

    def _remapped(self, images: Tensor, regions: Tensor, inverted: Tensor, rng: StepRandom) -> Tensor:
        """Each (sample, region) through its own table of grey levels. `inverted` is (sample, region, 1)."""
        count, device, spread = inverted.shape[1], images.device, self.scale_deviation
        cell = (regions * _LEVELS + (images * (_LEVELS - 1)).round().long()).flatten(1)
        totals = torch.zeros(len(images), count * _LEVELS, device=device)
        totals = totals.scatter_add_(1, cell, torch.ones_like(cell, dtype=torch.float32))
        totals = totals.view(-1, count, _LEVELS).cumsum(2)
        shares = torch.tensor([1e-9, *self.kept_quantiles, 1], device=device)
        marks = torch.searchsorted(totals, totals[..., -1:] * shares).clamp(max=_LEVELS - 1)
        low, high = marks[..., :1] / (_LEVELS - 1), marks[..., 3:] / (_LEVELS - 1)
        levels = (torch.linspace(0, 1, _LEVELS, device=device) - low) / (high - low).clamp(min=1e-6)
        table = low + (high - low) * bezier(levels.clamp(0, 1), self.control_points(rng, (count, 4)), inverted)
        lower, upper = table.gather(2, marks[..., 1:3]).sort(dim=2).values.split(1, dim=2)
        scale = (1 + spread * rng.normal((count, 1))).clamp(1 - spread, 1 + spread)
        shift = (self.shift_deviation * rng.normal((count, 1))).clamp(-lower, 1 - upper)
        return (scale * table + shift).clamp(0, 1).flatten(1).gather(1, cell).view_as(images)


location_scale = LocationScale()
