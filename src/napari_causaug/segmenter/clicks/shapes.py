"""Random shapes, painted into real scans, so that the model follows edges and not a list of organs."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.segmenter.clicks.fields import coordinates, smooth_volume
from napari_causaug.training.randomness import Chance, StepRandom, Uniform


@dataclass(frozen=True, kw_only=True)
class Shapes:
    """Warped ellipsoids, tubes and shells. Lengths are in half windows."""

    small: Chance = Chance(0.3)
    log_radius: Uniform = Uniform(-0.8, -0.2)
    log_shrinking: Uniform = Uniform(-2.0, 0)
    """Added to `log_radius` of a small one."""
    log_flattening: Uniform = Uniform(-0.7, 0.1)
    """For each of its axes."""
    tube: Chance = Chance(0.12)
    warps: tuple[tuple[int, Uniform], ...] = ((5, Uniform(0, 0.3)), (11, Uniform(0, 0.12)))
    """(cells, deviation in radii)."""
    hollow: Chance = Chance(0.3)
    core: Uniform = Uniform(0.4, 0.8)
    """The radius of what a hollow shape holds, which has a brightness of its own."""
    wall_alone: Chance = Chance(0.5)
    """That the core is no part of the structure, as the blood in a heart. Otherwise it is, as a tumour's necrosis."""
    contrast: Uniform = Uniform(0.08, 0.5)
    """Of either sign, to the mean of what it covers."""
    texture: Uniform = Uniform(0, 0.7)
    """The gain at which the scan shows through."""
    mottle: Uniform = Uniform(0, 0.4)
    log_sharpness: Uniform = Uniform(1.8, 4.2)

    def __call__(self, image: Tensor, rng: StepRandom) -> tuple[Tensor, Tensor]:
        """`image` with a shape and a neighbour of it, and where that shape is."""
        radius = (self.log_radius(rng) + self.small(rng) * self.log_shrinking(rng)).exp()
        for spread in (1.3 * radius.view(-1, 1) + 0.15, 0.12):
            image, region = self._paint(image, radius, rng.uniform(-1, 1, (3,)) * spread, rng)
        return image, region

    def _paint(self, image: Tensor, radius: Tensor, centre: Tensor, rng: StepRandom) -> tuple[Tensor, Tensor]:
        coarse = image[..., ::2, ::2]
        offsets = coordinates(coarse).flatten(1) / (coarse.shape[1] / 2) - 1 - centre[..., None]
        normal = functional.normalize(rng.normal((3, 1)), dim=1)
        mirror = torch.eye(3, device=image.device) - 2 * normal * normal.mT
        lengths, is_tube = self.log_flattening(rng, (3, 1)).exp(), self.tube(rng, (1, 1))
        lengths = torch.where(is_tube, torch.cat([4 * lengths[:, :1], 0.35 * lengths[:, 1:]], dim=1), lengths)
        distance = (mirror / lengths @ offsets).norm(dim=1).view_as(coarse) / radius
        for cells, deviation in self.warps:
            distance = distance * (smooth_volume(rng, coarse, cells) * deviation(rng)).exp()
        distance = functional.interpolate(distance, image.shape[2:], mode="bilinear")
        sharpness, core = self.log_sharpness(rng).exp() * radius.sqrt(), self.core(rng) * self.hollow(rng)
        inside, held = (((edge - distance) * sharpness + 0.5).clamp_(0, 1) for edge in (1, core))
        mean = (image * inside).sum((1, 2, 3), keepdim=True) / (inside.sum((1, 2, 3), keepdim=True) + 1e-3)
        wall, filling = (self.contrast(rng) * (2 * rng.chance(0.55) - 1) for _ in range(2))
        contrast = wall * (1 + smooth_volume(rng, image, 12) * self.mottle(rng)) + filling * held * (core > 0)
        painted = mean + contrast + (image - mean) * self.texture(rng)
        return image.lerp(painted, inside), ((distance < 1) & (distance >= core * self.wall_alone(rng))).float()


shapes = Shapes()
