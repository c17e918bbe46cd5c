"""Recipes: a network with its batch, optimiser and schedule."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from napari_causaug.plan.plan import NetworkName, Plan
from napari_causaug.segmenter.networks.base import Network
from napari_causaug.segmenter.networks.compact import WIDE, CompactUNet
from napari_causaug.segmenter.networks.efficient import EfficientUNet
from napari_causaug.segmenter.networks.large import LargeUNet
from napari_causaug.segmenter.networks.paper import PaperUNet
from napari_causaug.training.loop import warm_then_decay
from napari_causaug.training.muon import Muon


@dataclass(frozen=True)
class Recipe:
    """What `--recipe` chooses. Settings override its batch, rate and InfoNCE weight."""

    network: Callable[..., Network]
    """Called with the number of classes, and perhaps a `Norm`."""
    window: int
    """The side of a training slice, in pixels."""
    batch: int
    gpu_batch: int
    peak_rate: float
    optimizer: Callable[[Iterable[Tensor], float], torch.optim.Optimizer]
    rate: Callable[[float], float]
    """As `Objective.rate`."""
    cross_entropy_weight: float
    contrast_weight: float


FAST = Recipe(
    network=CompactUNet,
    window=128,
    batch=8,
    gpu_batch=32,
    peak_rate=6e-3,
    optimizer=lambda parameters, rate: Muon(parameters, rate, decay=0.1),
    rate=warm_then_decay,
    cross_entropy_weight=1,
    contrast_weight=0.1,
)
_NETWORKS: dict[NetworkName, Recipe] = {
    "compact": FAST,
    "wide": replace(FAST, network=partial(CompactUNet, widths=WIDE)),
    "large": replace(FAST, network=LargeUNet, gpu_batch=16, peak_rate=3e-3),
}


def fast_recipe(plan: Plan | None) -> Recipe:
    """With the plan's network and window, and a channel for each slice that it sees."""
    if plan is None:
        return FAST
    recipe = _NETWORKS[plan.network]
    seen = plan.network_input
    return replace(recipe, network=partial(recipe.network, channels=1 + len(seen.context_mm)), window=seen.window)


def _warm_then_cosine(share: float) -> float:
    """MONAI's `WarmupCosineSchedule`, but by the share of a budget, which may be one of minutes."""
    return min(0.01 + share / 0.1, 0.001 + (1 + math.cos(math.pi * max(share - 0.1, 0) / 0.9)) / 2)


PAPER = Recipe(
    network=PaperUNet,
    window=192,
    batch=8,
    gpu_batch=64,
    peak_rate=1e-3,
    optimizer=lambda parameters, rate: torch.optim.AdamW(parameters, rate, weight_decay=1e-5),
    rate=_warm_then_cosine,
    cross_entropy_weight=0,
    contrast_weight=1,
)


def baseline_recipe(gpu_batch: int, momentum: float) -> Recipe:
    """CSDG's and SLAug's own network and schedule."""
    return replace(
        PAPER,
        network=EfficientUNet,
        gpu_batch=gpu_batch,
        peak_rate=3e-4,
        optimizer=lambda parameters, rate: torch.optim.Adam(parameters, rate, (momentum, 0.999), weight_decay=3e-5),
        rate=lambda share: min(1, (1 - share) / 0.975),
        cross_entropy_weight=1,
    )
