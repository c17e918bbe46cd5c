"""The paper's style: each slice's styled view from a style set, which the sampler has already moved with its mask."""

import torch
from torch import Tensor

from napari_causaug.errors import CausaugError
from napari_causaug.segmenter.batch import Batch
from napari_causaug.training.randomness import StepRandom


def diffusion(batch: Batch, rng: StepRandom) -> Tensor:
    """A slice that has no usable styled view stays as it is."""
    if batch.styled is None:
        raise CausaugError("The diffusion style needs a style set or a prompt.")
    return torch.where(batch.styled.amax((1, 2, 3), keepdim=True) > 0, batch.styled, batch.images)
