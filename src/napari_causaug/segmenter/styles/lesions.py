"""The part of the `tissue` style for lesions.

A lesion has no usual place or shape, and is known by how it differs from what surrounds it. So it keeps the
difference that it has, and gets more of either sign. Units are as in `tissue`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.fields import blur, smooth_field
from napari_causaug.training.randomness import Chance, StepRandom, Uniform


@dataclass(frozen=True, kw_only=True)
class Uptake:
    """A tracer or diffusion image: a bright, uneven lesion in a body that hardly shows, at a low resolution."""

    body_level: Uniform = Uniform(0.1, 0.6)
    """Squared, so that most bodies are nearly black."""
    anatomy: Uniform = Uniform(0, 1)
    """The share of the body's brightness that follows its tissues."""
    level: Uniform = Uniform(0.1, 0.9)
    """Above the body's."""
    mottle: Uniform = Uniform(0.1, 0.6)
    """The deviation of the logarithm of a lesion's brightness."""
    mottle_cells: int = 10
    grain: Uniform = Uniform(0.05, 0.4)
    grain_cells: int = 32
    sigma: Uniform = Uniform(1, 3.5)

    def __call__(self, styled: Tensor, inside: Tensor, core: Tensor, body: Tensor, rng: StepRandom) -> Tensor:
        """`core` is what of each lesion takes up nothing."""
        tissues = body * self.body_level(rng).square() * (1 + (styled - 0.5) * 2 * self.anatomy(rng))
        lesion = self.level(rng) * (smooth_field(rng, styled, self.mottle_cells) * self.mottle(rng)).exp_()
        grain = 1 + smooth_field(rng, styled, self.grain_cells) * self.grain(rng)
        return blur((tissues + lesion * inside * (1 - core)) * grain, self.sigma(rng))


@dataclass(frozen=True, kw_only=True)
class Lesions:
    """Enhancement or oedema, with a necrotic core at times."""

    changed: Chance = Chance(0.6)
    """That a lesion gets more contrast than the background's curve leaves it."""
    contrast: Uniform = Uniform(-0.35, 0.5)
    mottle: Uniform = Uniform(0, 0.6)
    """As a share of `contrast`."""
    mottle_cells: int = 16
    necrotic: Chance = Chance(0.35)
    core_sigma: Uniform = Uniform(3, 8)
    core_share: Uniform = Uniform(0.5, 1)
    """Of the contrast, that the core loses."""
    edge_sigma: Uniform = Uniform(0.4, 1.5)
    by_uptake: Chance = Chance(0.25)
    uptake: Uptake = Uptake()

    def __call__(self, styled: Tensor, batch: Batch, body: Tensor, rng: StepRandom) -> Tensor:
        """`styled`, which shows the lesions as the source does, with their look changed."""
        inside = batch.paint(torch.ones_like(batch.means)[:, None])
        mottle = smooth_field(rng, styled, self.mottle_cells)
        core = ((blur(inside, self.core_sigma(rng)) + 0.05 * mottle - 0.85) * 8).clamp_(0, 1)
        core *= self.necrotic(rng) * self.core_share(rng)
        change = (1 + mottle * self.mottle(rng)) * (1 - core) * (self.contrast(rng) * self.changed(rng))
        enhanced = styled + blur(inside, self.edge_sigma(rng)) * change
        return torch.where(self.by_uptake(rng), self.uptake(styled, inside, core, body, rng), enhanced)
