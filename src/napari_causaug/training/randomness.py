"""The random numbers of one step."""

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
        self._generator = torch.Generator(device).manual_seed(int(self.shared.integers(2**62)))

    def uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        values = torch.empty((self.batch, *shape), device=self.device)
        return values.uniform_(low, high, generator=self._generator)[self.rows]

    def normal(self, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return torch.randn((self.batch, *shape), device=self.device, generator=self._generator)[self.rows]

    def chance(self, probability: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return self.uniform(0, 1, shape) < probability

    def integers(self, count: int, shape: tuple[int, ...] = ()) -> Tensor:
        return self.uniform(0, count, shape).long().clamp_(max=count - 1)
