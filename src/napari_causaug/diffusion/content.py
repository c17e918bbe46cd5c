"""A slice's content without its style: where tissues meet, and where the body is.

The edge map ignores the sign and the size of contrast, so it tells a generator the whole anatomy and little of the
modality. Tensors are (sample, channel, row, column), from 0 to 1, and lengths are in pixels at 160 across a slice.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.segmenter.fields import Blobs, blur, body_of, enlarged, look_up
from napari_causaug.training.randomness import Chance, StepRandom, Uniform

CHANNELS = 2
_SIDE = 160
_SIGMA, _SURROUNDINGS_SIGMA = 0.7, 5
_FLOOR = 0.012
"""The slope that is taken for noise."""
_GAS_LEVEL, _GAS_SHARPNESS = 0.13, 25
_BODY_GAIN = 1.7
_WALL_REACH = 32
_GAMMA = 0.75
"""Lifts dark tissue, which holds most of an MRI's anatomy."""


def _slope(images: Tensor) -> Tensor:
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    down, right = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1], padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    return (down.square() + right.square() + 1e-8).sqrt() * (images.shape[-1] / _SIDE / 2)


def edges(images: Tensor, sigma: Tensor | float = _SIGMA, floor: Tensor | float = _FLOOR) -> Tensor:
    """How far each pixel's slope stands out from that of its surroundings."""
    scale = images.shape[-1] / _SIDE
    slope = _slope(blur((images.clamp(min=0) + 0.02).pow(_GAMMA), sigma * scale))
    return slope.square() / (slope.square() + blur(slope, _SURROUNDINGS_SIGMA * scale).square() + floor**2)


def _outlines(classes: Tensor) -> Tensor:
    """About as wide and as strong as a clear edge."""
    values = classes.float()
    border = functional.max_pool2d(values, 3, 1, 1) != -functional.max_pool2d(-values, 3, 1, 1)
    return blur(border.float(), _SIGMA * classes.shape[-1] / _SIDE).square()


def _opened(images: Tensor, narrow: int, wide: int) -> Tensor:
    """Without what is thinner than `narrow`, and a little wider if `wide` is more."""
    padded = functional.pad(images, (narrow // 2,) * 4)  # Or a table that the frame cuts would count as thick.
    return functional.max_pool2d(-functional.max_pool2d(-padded, narrow, 1), wide, 1, wide // 2)


def body(images: Tensor) -> Tensor:
    """1 within the patient. What is thin counts only where it joins the rest: a chest wall, but not a CT's table."""
    size = 2 * round(2 * images.shape[-1] / _SIDE) + 1
    thick = _opened(functional.avg_pool2d(images, 3, 1, 1), size + 2, size + 4)
    grown = functional.avg_pool2d(thick, 2)
    wall = max(size - 2, 1)
    thin = functional.max_pool2d(_opened(images, wall, wall), 2)
    for _ in range(round(_WALL_REACH * images.shape[-1] / _SIDE / 2)):
        grown = grown.maximum(functional.max_pool2d(grown, 3, 1, 1).minimum(thin))
    return enlarged(body_of(functional.interpolate(grown, images.shape[2:]) * _BODY_GAIN), images)


def outlined(edge_map: Tensor, inside: Tensor, classes: Tensor) -> Tensor:
    """The edges that are `inside` the body, and the masks' outlines."""
    return (edge_map * inside).maximum(_outlines(classes))


def _joined(edge_map: Tensor, images: Tensor, classes: Tensor, gas_level: Tensor | float = _GAS_LEVEL) -> Tensor:
    inside = body(images)
    solid = ((blur(images, images.shape[-1] / _SIDE) - gas_level) * _GAS_SHARPNESS + 0.5).clamp(0, 1)
    return torch.cat([outlined(edge_map, inside, classes), inside * (1 + solid) / 2], dim=1)


def content(images: Tensor, classes: Tensor, inner_edges: float = 1) -> Tensor:
    """The edge map, with the masks' outlines also where the source shows none; and the body.

    That is 1 where it is too bright to be gas, and else one half. An outline alone would leave a kidney free to be
    drawn as a lung. `inner_edges` is the gain of the edges within the structures.
    """
    return _joined(edges(images) * torch.where(classes > 0, inner_edges, 1.0), images, classes)


def inside_of(condition: Tensor) -> Tensor:
    """The `body` that a slice's `content` holds."""
    return (2 * condition[:, 1:]).clamp(max=1)


@dataclass(frozen=True, kw_only=True)
class DisguisedContent:
    """`content` for training, with edges added and lost, as they are between one modality and another."""

    curved: Chance = Chance(0.7)
    curve_share: Uniform = Uniform(0, 0.8)
    knots: int = 6
    sigma: Uniform = Uniform(0.5, 1.1)
    floor: Uniform = Uniform(0.005, 0.025)
    noise: Uniform = Uniform(0, 0.15)
    """Squared, it is the deviation."""
    gas_level: Uniform = Uniform(0.08, 0.3)
    gaps: Blobs = Blobs(10, Uniform(0.6, 3), 2)

    def __call__(self, images: Tensor, classes: Tensor, rng: StepRandom) -> Tensor:
        """As `content`."""
        curved = look_up(rng.uniform(0, 1, (self.knots,)), images)
        varied = images.lerp(curved, self.curved(rng) * self.curve_share(rng))
        varied = varied + rng.normal(tuple(images.shape[1:])) * self.noise(rng).square()
        found = edges(varied, self.sigma(rng), self.floor(rng)) * (1 - self.gaps(rng, images))
        return _joined(found, images, classes, self.gas_level(rng))


disguised_content = DisguisedContent()
