"""The paper's style: each slice's twin from a style set, which the sampler has already moved with its mask."""

import torch
from torch import Tensor

from napari_causaug.errors import CausaugError
from napari_causaug.segmenter.batch import Batch
from napari_causaug.training.draws import Draws


def diffusion(batch: Batch, draws: Draws) -> Tensor:
    """A slice that has no usable twin stays as it is."""
    if batch.twins is None:
        raise CausaugError("The diffusion style needs a style set or a prompt.")
    return torch.where(batch.twins.amax((1, 2, 3), keepdim=True) > 0, batch.twins, batch.images)
