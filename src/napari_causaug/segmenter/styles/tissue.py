"""The `tissue` style: an imaginary modality, in which every tissue has a brightness of its own.

What a new modality keeps is where tissues meet, not how bright they are. The unlabelled tissues are told
apart by their brightness in the source, and the labelled ones by the mask.
"""

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.fields import blur, look_up, smooth_field
from napari_causaug.training.randomness import StepRandom

_KNOTS = 7
_AIR = 0.06
_DARKEST_TISSUE = 0.17


def tissue(batch: Batch, rng: StepRandom) -> Tensor:
    images = batch.images
    smooth = blur(images, rng.uniform(0.3, 1.6))
    levels = _levels(batch, rng)
    body = _body(smooth)
    styled = _background(smooth, levels, rng)
    styled = _with_decoys(styled, batch, body, levels, rng)
    styled = _with_surroundings(styled, body, rng)
    return _as_scanned(_with_structures(styled, batch, levels, rng).clamp_(0, 1), rng)


def _levels(batch: Batch, rng: StepRandom) -> Tensor:
    """(sample, class). Paired organs look alike, and in some modalities all organs do."""
    own = rng.uniform(0, 1, (len(batch.kinds),))[:, batch.kinds]
    likeness = rng.chance(0.4, (1,)) * rng.uniform(0.6, 1, (1,))
    # No modality shows tissue as black as gas.
    darkest = torch.where(batch.means > 0, batch.means, 1).clamp(max=_DARKEST_TISSUE)
    return darkest + (1 - darkest) * own.lerp(rng.uniform(0.1, 0.9, (1,)), likeness)


def _body(smooth: Tensor) -> Tensor:
    """1 wherever there is tissue on all four sides, so that dark tissue is not taken for air."""
    solid = (functional.avg_pool2d(smooth, 2) > _AIR).float()
    body = torch.ones_like(solid)
    for axis in (2, 3):
        passed = solid.cumsum(axis)
        body *= (passed > 0) & (passed - solid < passed.narrow(axis, -1, 1))
    return body


def _enlarged(half: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(half, like.shape[-2:], mode="bilinear")


def _background(smooth: Tensor, levels: Tensor, rng: StepRandom) -> Tensor:
    """A random curve of the source's brightness: a wavy one, or steps that merge tissues into flat regions."""
    spread = (smooth.clamp(min=1e-4).log() * rng.uniform(0.4, 1.1)).exp()
    knots = rng.uniform(0, 1, (_KNOTS,))
    # Other soft tissue often looks just like the structures.
    alike = rng.chance(0.5, (1,)) & rng.chance(0.6, (_KNOTS,))
    knots = torch.where(alike, levels[:, 1:].mean(dim=1, keepdim=True) + 0.08 * rng.normal((_KNOTS,)), knots)
    place = torch.linspace(0, 1, 64, device=smooth.device).expand(len(smooth), -1) * (_KNOTS - 1)
    steepness = 1 + rng.chance(0.5, (1,)) * rng.uniform(0, 4, (1,))
    stepped = place.floor() + ((place.frac() - 0.5) * steepness + 0.5).clamp(0, 1)
    return look_up(look_up(knots, stepped / (_KNOTS - 1)), spread)


def _with_decoys(styled: Tensor, batch: Batch, body: Tensor, levels: Tensor, rng: StepRandom) -> Tensor:
    """Blobs, so that being a distinct region does not mean being a structure."""
    inside = _enlarged(body, styled)
    for cells in (7, 12, 22):
        field = smooth_field(rng, styled, cells) - rng.uniform(0.7, 1.9)
        blob = (field * (100 / cells)).clamp_(0, 1) * inside * rng.chance(0.6)
        level = torch.where(
            rng.chance(0.5),
            levels[:, 1:, None, None].mean(dim=1, keepdim=True) + 0.08 * rng.normal(),
            rng.uniform(-0.1, 1.1),
        )
        styled = styled.lerp(level + (batch.images - 0.3) * rng.uniform(-0.3, 0.3), blob)
    return styled


def _with_surroundings(styled: Tensor, body: Tensor, rng: StepRandom) -> Tensor:
    """Air that is mostly dark, and at times a layer of fat around the body."""
    swollen = ((blur(body, rng.uniform(1, 6)) - rng.uniform(0.03, 0.3)) * 30).clamp_(0, 1)
    air = rng.uniform(0, 1) * rng.chance(0.15)
    outside = air + (rng.uniform(0, 1) - air) * _enlarged(swollen, styled) * rng.chance(0.5)
    return outside.lerp(styled, _enlarged(body, styled))


def _with_structures(styled: Tensor, batch: Batch, levels: Tensor, rng: StepRandom) -> Tensor:
    """Each structure at its level, with its own texture at a random contrast, and a soft edge."""
    images, count = batch.images, len(batch.kinds)
    contrast = rng.uniform(-0.7, 0.7, (count,))[:, batch.kinds] * rng.uniform(0, 1, (1,))
    mottle = (rng.chance(0.5, (count,)) * rng.uniform(-0.4, 0.4, (count,)))[:, batch.kinds] * levels
    table = torch.stack([levels - contrast * batch.means, contrast, mottle, torch.ones_like(levels)], dim=1)
    offset, gain, mottled, inside = (
        (table[..., 1:] @ batch.one_hot.flatten(2)[:, 1:]).unflatten(2, images.shape[2:]).split(1, dim=1)
    )
    depth = blur(inside, rng.uniform(1, 3))
    # Contrast agent marks out an organ's rind and vessels, which the source may not show.
    pattern = (depth - 0.9) * rng.uniform(0, 2.5) + smooth_field(rng, images, 48) * rng.uniform(0, 0.4)
    painted = offset + gain * images + mottled * pattern + inside * _inclusions(depth, rng)
    painted, weight = blur(torch.cat([painted, inside], dim=1), rng.uniform(0.3, 0.8)).split(1, dim=1)
    # Often only a broken line of fat parts an organ from a neighbour that looks the same.
    rim = ((depth + 0.1 * smooth_field(rng, images, 10) - 0.1) * 8).clamp_(0, 1) * (depth > 0.02) * rng.chance(0.4)
    return torch.addcmul(painted, styled.lerp(rng.uniform(0, 1).square(), rim), 1 - weight)


def _inclusions(depth: Tensor, rng: StepRandom) -> Tensor:
    """Vessels and lesions, which one modality shows inside an organ and another hides."""
    patches, course = smooth_field(rng, depth, 14, 2).split(1, dim=1)
    streaks = (1 - course.abs() * rng.uniform(3, 8)).clamp_(0, 1) * (patches - 0.2).clamp_(0, 1)
    dots = (smooth_field(rng, depth, 64) - rng.uniform(1.2, 2.2)).clamp_(0, 1)
    vessels = (streaks + dots) * rng.uniform(-0.5, 0.8) * rng.chance(0.6)
    lesions = ((smooth_field(rng, depth, 18) - rng.uniform(1.3, 2.3)) * 6).clamp_(0, 1)
    lesions *= rng.uniform(-0.5, 0.5) * rng.chance(0.3)
    return (depth * 5 - 4).clamp_(0, 1).mul_(vessels + lesions)


def _as_scanned(styled: Tensor, rng: StepRandom) -> Tensor:
    """Borders that a thick slice smears here and there, and the shading of a receiver coil."""
    smeared = (smooth_field(rng, styled, 8) * 1.5).clamp_(0, 1) * rng.chance(0.5)
    styled = styled.lerp(blur(styled, rng.uniform(1, 2.5)), smeared)
    shading = smooth_field(rng, styled, 5) * rng.uniform(0, 0.35) * rng.chance(0.5)
    return (styled * shading.exp_()).clamp_(0, 1)
