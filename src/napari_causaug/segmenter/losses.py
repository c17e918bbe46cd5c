"""Segmentation loss that leaves out what nobody annotated, and InfoNCE per position.

MONAI's `DiceCELoss` and `ContrastiveLoss` see one rank's samples only, and know no partly annotated slices.
"""

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.training.ranks import gathered, total

TEMPERATURE = 0.2
_SMOOTHING = 1e-5


def segmentation_loss(logits: Tensor, one_hot: Tensor, known: Tensor, cross_entropy_weight: float = 1) -> Tensor:
    """Dice over the batch, background included, plus cross-entropy.

    A class that is not `known` on a slice may lie anywhere in its background, so the two are scored as one.
    Logits of a lower resolution are held to each class's share of their larger pixels.
    """
    if one_hot.shape[-1] != logits.shape[-1]:
        one_hot = functional.avg_pool2d(one_hot, one_hot.shape[-1] // logits.shape[-1])
    probabilities = logits.float().contiguous().softmax(dim=1)
    shown = known[:, 1:, None, None]
    background = probabilities[:, :1] + (probabilities[:, 1:] * ~shown).sum(dim=1, keepdim=True)
    probabilities = torch.cat([background, probabilities[:, 1:] * shown], dim=1)
    annotated = one_hot.sum(dim=1, keepdim=True)
    terms = (probabilities * one_hot, probabilities * annotated, one_hot, -one_hot * (probabilities + 1e-12).log())
    overlap, claimed, true, cross_entropy = total(torch.stack([term.sum((0, 2, 3)) for term in terms]))
    dice = (2 * overlap + _SMOOTHING) / (claimed + true + _SMOOTHING)
    loss: Tensor = 1 - dice.mean() + cross_entropy_weight * cross_entropy.sum() / true.sum().clamp(min=1)
    return loss


def info_nce(source: Tensor, styled: Tensor) -> Tensor:
    """At each position, a slice's vector must pick out its styled view's among all other slices' vectors there."""
    vectors = torch.cat([gathered(source.float()), gathered(styled.float())])
    vectors = functional.normalize(vectors.flatten(2).permute(2, 0, 1), dim=2)
    count = vectors.shape[1]
    with torch.autocast(vectors.device.type, enabled=False):
        similarity = vectors @ vectors.mT / TEMPERATURE
    itself = torch.eye(count, dtype=torch.bool, device=vectors.device)
    chosen = similarity.masked_fill(itself, -torch.inf).log_softmax(dim=2).roll(count // 2, dims=2)
    return -chosen.diagonal(dim1=1, dim2=2).mean()
