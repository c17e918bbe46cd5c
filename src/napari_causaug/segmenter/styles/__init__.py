"""Instant styles: each changes how a batch looks and leaves its masks true. The table is `plan.catalog`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from napari_causaug.plan.catalog import STYLES
from napari_causaug.segmenter.batch import Batch
from napari_causaug.training.randomness import StepRandom

Style = Callable[[Batch, StepRandom], Tensor]


def restyle(names: Sequence[str], batch: Batch, rng: StepRandom) -> Tensor:
    """Each slice in one of the named styles, picked at random."""
    styles: list[Style] = [STYLES.require(name).load() for name in names]
    if len(styles) == 1:
        return styles[0](batch, rng)
    styled = torch.cat([style(batch, rng) for style in styles], dim=1)
    return styled.take_along_dim(rng.integers(len(names), (1, 1, 1)), dim=1)
