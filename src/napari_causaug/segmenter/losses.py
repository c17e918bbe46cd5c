"""Segmentation loss that leaves out what nobody annotated, and InfoNCE per position.

MONAI's `DiceCELoss` and `ContrastiveLoss` see one rank's samples only, and know no partly annotated slices.
"""

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.training.ranks import gathered, total

TEMPERATURE = 0.2
_SMOOTHING = 1e-5
_LONG_AXIS = 16


def segmentation_loss(logits: Tensor, classes: Tensor, known: Tensor, cross_entropy_weight: float = 1) -> Tensor:
    """Dice over the batch, background included, plus cross-entropy. `classes` and `known` are as in a `Batch`.

    A class that is not `known` on a slice may lie anywhere in its background, so the two are scored as one.
    Logits of a lower resolution are held to each of the pixels that they cover. Only the softmax and one product
    touch every class at every pixel, so a hundred classes cost little more than four.
    """
    count, scale = logits.shape[1], classes.shape[-1] // logits.shape[-1]
    with torch.autocast(logits.device.type, enabled=False):
        # (sample, pixel, class). A CPU's softmax is fast only along an axis that is long, or not the last.
        scores = logits.flatten(2).to(torch.promote_types(logits.dtype, torch.float32))
        probabilities = scores.mT.softmax(dim=2) if count >= _LONG_AXIS else scores.contiguous().softmax(dim=1).mT
        covered = functional.pixel_unshuffle(classes, scale).flatten(2).mT.long()
        annotated = (covered < count).to(scores.dtype) / scale**2
        covered = covered * (covered < count)
        shown = known & (torch.arange(count, device=known.device) > 0)
        background = probabilities @ (~shown)[..., None].to(scores.dtype)
        own = torch.where(covered == 0, background, probabilities.gather(2, covered))
        claims = (annotated.sum(dim=2)[:, None] @ probabilities)[:, 0]
        claimed = torch.cat([(claims * ~shown).sum()[None], (claims * shown).sum(dim=0)[1:]])
        terms = torch.stack([own * annotated, annotated]).flatten(2)
        sums = terms.new_zeros(2, len(logits), count).scatter_add(2, covered.flatten(1).expand(2, -1, -1), terms).sum(1)
        cross_entropy = -(annotated * (own + 1e-12).log()).sum().expand(count) / count
        overlap, true, claimed, cross_entropy = total(torch.stack([*sums, claimed, cross_entropy]))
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
