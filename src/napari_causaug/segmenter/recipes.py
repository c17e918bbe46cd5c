"""Recipes: a network with its batch, optimiser and schedule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_causaug.project.settings import TrainSettings
from napari_causaug.segmenter.networks.base import Network
from napari_causaug.segmenter.networks.compact import CompactUNet
from napari_causaug.training.loop import warm_then_decay
from napari_causaug.training.muon import Muon


@dataclass(frozen=True)
class Recipe:
    network: Callable[..., Network]
    window: int
    """The side of a training slice, in pixels."""
    batch: int
    gpu_batch: int
    peak_rate: float
    optimizer: Callable[[Iterable[Tensor], float], torch.optim.Optimizer]
    rate: Callable[[float], float]
    cross_entropy_weight: float
    contrast_weight: float


FAST = Recipe(
    network=CompactUNet,
    window=160,
    batch=8,
    gpu_batch=32,
    peak_rate=6e-3,
    optimizer=lambda parameters, rate: Muon(parameters, rate, decay=0.1),
    rate=warm_then_decay,
    cross_entropy_weight=1,
    contrast_weight=0.1,
)


def recipe_for(settings: TrainSettings) -> Recipe:
    return FAST
