"""A style and a method. They are imported only to train or restyle."""

import torch

from napari_causaug.extend import Batch, Chance, Method, StepRandom, Uniform, Views, vary_intensity

LEVELS = Uniform(3, 8)
"""Grey levels above black."""
INVERTED = Chance(0.5)


def posterize(batch: Batch, rng: StepRandom) -> torch.Tensor:
    """Each slice with a few grey levels, as (sample, 1, row, column) from 0 to 1."""
    levels = LEVELS(rng).round()
    flat = (batch.images * levels).round() / levels
    return torch.where(INVERTED(rng), 1 - flat, flat)


class Pair(Method):
    """Keeps the default loss, which asks for the same mask from both views."""

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """The source, and its view in the styles that the user chose."""
        return Views([vary_intensity(view, rng) for view in (batch.images, self.restyle(batch, rng))], batch, rng)
