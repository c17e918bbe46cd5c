"""The six fixed curves of Dual-Normalization (Zhou et al., CVPR 2022): three like the source, and their inverses."""

import torch
from torch import Tensor

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.curves import bezier
from napari_causaug.segmenter.fields import look_up
from napari_causaug.training.randomness import StepRandom

_BENDS = (0.0, 0.5, 0.75)
"""How far the inner control points lie off the diagonal, on a scale of -1 to 1. Each is equally likely."""
_AIR = 0.01


def curved(images: Tensor, bends: Tensor, *, inverted: bool) -> Tensor:
    """With a bend of 0 the curve is a straight line. Inverted, air stays dark."""
    inner = (1 + bends[:, None] * torch.tensor([-1, 1, 1, -1], device=images.device)) / 2
    levels = torch.linspace(0, 1, 256, device=images.device).expand(len(images), -1)
    result = look_up(bezier(levels, inner, torch.tensor(inverted, device=images.device)), images)
    return result * (images > _AIR) if inverted else result


def _any_bend(rng: StepRandom) -> Tensor:
    return torch.tensor(_BENDS, device=rng.device)[rng.integers(len(_BENDS))]


def similar(batch: Batch, rng: StepRandom) -> Tensor:
    """One of the three rising curves for each slice."""
    return curved(batch.images, _any_bend(rng), inverted=False)


def dissimilar(batch: Batch, rng: StepRandom) -> Tensor:
    """One of the three falling curves for each slice."""
    return curved(batch.images, _any_bend(rng), inverted=True)
