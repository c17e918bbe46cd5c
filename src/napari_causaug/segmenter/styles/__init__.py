"""Styles, one file each: they change appearance and leave the masks true. `plan.catalog` registers them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from napari_causaug.errors import CausaugError
from napari_causaug.plan.catalog import STYLES
from napari_causaug.segmenter.batch import Batch
from napari_causaug.training.randomness import StepRandom


def restyle(names: Sequence[str], batch: Batch, rng: StepRandom) -> Tensor:
    """Each slice in one of the named styles, picked at random."""
    views: list[Tensor] = [STYLES.require(name).load()(batch, rng) for name in names]
    for name, view in zip(names, views, strict=True):
        if not (isinstance(view, Tensor) and view.shape == batch.images.shape):
            raise CausaugError(f"The style {name} must return a tensor of the shape of `batch.images`.")
    if len(views) == 1:
        return views[0]
    return torch.cat(views, dim=1).take_along_dim(rng.integers(len(names), (1, 1, 1)), dim=1)
