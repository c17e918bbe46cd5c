"""The common augmentations of the paper's appendix E, on whole batches on the device.

MONAI's transforms take one sample at a time and draw from a state of their own, so the samples would depend on
the number of ranks. Brightness runs from 0 to 1, and `cells` is how often a smooth field changes across a slice.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.segmenter.batch import PIXEL_FIELDS, Batch
from napari_causaug.segmenter.fields import blur, smooth_field
from napari_causaug.training.randomness import Chance, StepRandom, Uniform

CANVAS_PER_WINDOW = 1.5
"""Slices are cut this much larger than the window, so that turning and shrinking show anatomy, not padding."""


@dataclass(frozen=True, kw_only=True)
class Deformation:
    """One affine and elastic step."""

    rotation: Uniform = Uniform(-math.radians(18), math.radians(18))
    """In radians."""
    any_orientation: bool = False
    """Whether it also turns by right angles, and mirrors. If not, left and right stay as they are."""
    log_zoom: Uniform = Uniform(-0.3, 0.3)
    log_stretch: Uniform = Uniform(-0.12, 0.12)
    """Added to `log_zoom`, for each axis."""
    shear: Uniform = Uniform(-0.1, 0.1)
    elastic: tuple[tuple[int, Uniform], ...] = ((6, Uniform(0, 0.06)), (12, Uniform(0, 0.03)))
    """(cells, deviation in half windows) of each displacement field."""

    def __call__(self, canvases: Mapping[str, Tensor], window: int, rng: StepRandom) -> dict[str, Tensor]:
        """A window of each uint8 (sample, 1, side, side) canvas: pictures from 0 to 1, and labels as uint8."""
        canvas = canvases["images"]
        turn = self.rotation(rng, ())
        scale = (self.log_zoom(rng, (1,)) + self.log_stretch(rng, (2,))).exp()
        shear = self.shear(rng, ())
        if self.any_orientation:
            turn = turn + rng.integers(4) * (math.pi / 2)
            scale = scale * (1 - 2 * rng.integers(2, (2,)))
        matrix = torch.stack([turn.cos(), shear - turn.sin(), turn.sin(), turn.cos()], dim=1).view(-1, 2, 2)
        matrix = (matrix * scale[:, None, :])[..., None, None]
        line = torch.linspace(-1, 1, window, device=canvas.device)
        grid = matrix[:, :, 0] * line + matrix[:, :, 1] * line[:, None]
        for cells, deviation in self.elastic:
            grid += smooth_field(rng, grid, cells, 2) * deviation(rng)
        grid = grid.permute(0, 2, 3, 1) * (window / canvas.shape[-1])
        moved = {
            name: functional.grid_sample(each.float(), grid, PIXEL_FIELDS[name], align_corners=False)
            for name, each in canvases.items()
        }
        return {name: each.byte() if PIXEL_FIELDS[name] == "nearest" else each / 255 for name, each in moved.items()}


@dataclass(frozen=True, kw_only=True)
class IntensityVariation:
    """Blur, bias field, gamma, contrast, brightness and noise."""

    min_sigma: float = 0.2
    extra_sigma: float = 1.2
    """The blur has up to this many pixels more, times an even draw cubed, so that most slices stay sharp."""
    bias: Uniform = Uniform(0, 0.12)
    """The field's deviation around 1."""
    bias_cells: int = 4
    log_gamma: Uniform = Uniform(-0.4, 0.4)
    gain: Uniform = Uniform(0.7, 1.25)
    offset: Uniform = Uniform(-0.06, 0.06)
    max_noise: float = 0.06
    """The noise's deviation is this, times an even draw squared."""

    def __call__(self, images: Tensor, rng: StepRandom) -> Tensor:
        """(sample, channel, row, column), from 0 to 1. A sample's channels differ only in their noise."""
        images = blur(images, self.min_sigma + rng.uniform(0, 1).pow(3) * self.extra_sigma)
        images = images * (1 + smooth_field(rng, images, self.bias_cells) * self.bias(rng))
        images = (images.clamp(min=1e-3).log() * self.log_gamma(rng).exp()).exp()
        images = images * self.gain(rng) + self.offset(rng)
        noise = rng.normal(tuple(images.shape[1:])) * rng.uniform(0, 1).square() * self.max_noise
        return (images + noise).clamp_(0, 1)


@dataclass(frozen=True, kw_only=True)
class Hollowing:
    """Now and then, fill the solid structures with gas and call them background.

    Whole scans reach past what was trained on, and a lung has the shape and place of a liver.
    """

    chance: Chance = Chance(0.08)
    solid: float = 0.15
    """A structure is solid if it is brighter than this and than the background."""
    darkening: Uniform = Uniform(0.88, 1)
    """The share of the brightness that goes."""
    edge_sigma: float = 0.7
    """In pixels."""

    def __call__(self, batch: Batch, rng: StepRandom) -> tuple[Batch, Tensor]:
        """The new batch, and what to multiply its views by."""
        hollow = self.chance(rng, (1,)) & (batch.means > batch.means[:, :1].clamp(min=self.solid))
        for index in batch.lesions:
            hollow[:, index] = False
        hollow = hollow[:: batch.depth].repeat_interleave(batch.depth, dim=0)
        region = batch.paint(hollow[:, None].float())
        gas = 1 - blur(region, self.edge_sigma) * self.darkening(rng)
        return replace(batch, classes=batch.classes * (region == 0)), gas


deform, vary_intensity, hollow_out = Deformation(), IntensityVariation(), Hollowing()
