"""The random numbers of one step, and the named ranges that styles draw from."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


class StepRandom:
    """Depends on seed and step alone, so a resumed run and a run on more ranks see the same samples.

    Every rank draws for the whole batch and keeps its own rows. Tensors are (sample, *shape).
    """

    def __init__(self, seed: int, step: int, batch: int, device: torch.device, rank: int = 0, ranks: int = 1) -> None:
        self.shared = np.random.default_rng([seed, step])
        """For choices that hold for the whole batch."""
        self.batch = batch
        self.device = device
        self.rows = slice(rank * batch // ranks, (rank + 1) * batch // ranks)
        self.depth = 1
        """How often each sample's draw is repeated, for the slices around it."""
        self.spent = 0.0
        """The share of the training's budget that is gone, for what follows a schedule."""
        self._generator = torch.Generator(device).manual_seed(int(self.shared.integers(2**62)))

    def _own(self, values: Tensor) -> Tensor:
        return values[self.rows] if self.depth == 1 else values[self.rows].repeat_interleave(self.depth, dim=0)

    def uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        """Floats from `low` to `high`. The default shape is one for each image, and broadcasts over it."""
        values = torch.empty((self.batch, *shape), device=self.device)
        return self._own(values.uniform_(low, high, generator=self._generator))

    def normal(self, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        """Floats of mean 0 and deviation 1."""
        return self._own(torch.randn((self.batch, *shape), device=self.device, generator=self._generator))

    def chance(self, probability: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        """Booleans, each true with this probability."""
        return self.uniform(0, 1, shape) < probability

    def integers(self, count: int, shape: tuple[int, ...] = ()) -> Tensor:
        """Indices from 0 to `count` - 1."""
        return self.uniform(0, count, shape).long().clamp_(max=count - 1)


@dataclass(frozen=True)
class Uniform:
    """A parameter that is drawn evenly from a range: `Uniform(0.5, 2)(rng)` is (sample, 1, 1, 1)."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not self.low <= self.high:
            raise ValueError(f"A range must run from low to high, not from {self.low} to {self.high}.")

    def __call__(self, rng: StepRandom, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        """Floats, as (sample, *shape)."""
        return rng.uniform(self.low, self.high, shape)


@dataclass(frozen=True)
class Chance:
    """A parameter that is on for some samples and off for the others."""

    probability: float

    def __post_init__(self) -> None:
        if not 0 <= self.probability <= 1:
            raise ValueError(f"A probability must be from 0 to 1, not {self.probability}.")

    def __call__(self, rng: StepRandom, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        """Booleans, as (sample, *shape)."""
        return rng.chance(self.probability, shape)
