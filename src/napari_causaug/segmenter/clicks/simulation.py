"""A simulated user, who marks what is wrong with a mask. Volumes are (sample, slice, row, column), from 0 to 1."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from napari_causaug.segmenter.clicks.fields import across_slices, blur_volume, coordinates, smooth_volume
from napari_causaug.training.randomness import Chance, StepRandom, Uniform


@dataclass(frozen=True, kw_only=True)
class Errors:
    """A mask as a model or a hurried hand leaves it: a little off all round, and badly so in places."""

    sigma: Uniform = Uniform(0.7, 3)
    drift: Uniform = Uniform(0, 0.2)
    lost: Uniform = Uniform(0, 2.2)
    """A part is lost where a smooth field passes this."""
    leak_sigma: Uniform = Uniform(2, 8)
    leaked: Uniform = Uniform(0, 2.2)
    cut: Chance = Chance(0.25)
    """That it stops at a slice."""

    def __call__(self, target: Tensor, rng: StepRandom) -> Tensor:
        """`target` with errors."""
        coarse = functional.avg_pool2d(target, 2)
        detail = blur_volume(coarse, self.sigma(rng))
        field = (
            detail
            / (detail.amax((1, 2, 3), keepdim=True) + 1e-6)
            * (1 + 2 * self.drift(rng) * smooth_volume(rng, coarse, 10))
        )
        field = field.minimum(0.5 + self.lost(rng) - smooth_volume(rng, coarse, 6))
        near = blur_volume(coarse, self.leak_sigma(rng))
        near = near / (near.amax((1, 2, 3), keepdim=True) + 1e-6)
        field = field.maximum((near * 5).minimum(0.5 + smooth_volume(rng, coarse, 7) - self.leaked(rng)))
        place = torch.linspace(-1, 1, target.shape[1], device=target.device)[:, None, None]
        kept = ~(self.cut(rng) & (place * (2 * rng.chance(0.5) - 1) > rng.uniform(-0.2, 0.5)))
        return ((functional.interpolate(field, target.shape[2:], mode="bilinear") > 0.5) & kept).float()


@dataclass(frozen=True, kw_only=True)
class User:
    """Marks are (sample, kind, slice, row, column), as the network takes them. Lengths are in their voxels."""

    log_care: Uniform = Uniform(0.3, 3.5)
    """A voxel of an error is clicked in proportion to its depth to this power."""
    depth_sigma: float = 2.0
    scribble: Chance = Chance(0.15)
    scribble_length: Uniform = Uniform(3, 20)
    scribble_bend: Uniform = Uniform(-4, 4)
    box: Chance = Chance(0.12)
    solid_box: Chance = Chance(0.25)
    """That a box holds the whole structure. Otherwise it is drawn on one slice of any plane."""
    box_slack: Uniform = Uniform(-0.5, 2.5)

    def __call__(self, target: Tensor, mask: Tensor, same_slice: Tensor, rng: StepRandom) -> Tensor:
        """One prompt for each sample: a click or a scribble in an error of `mask`, or a box around `target`."""
        true, found = (functional.avg_pool2d(each, 2) for each in (target, mask))
        errors = [(true > 0.5) & (found < 0.5), (true < 0.3) & (found > 0.5)]
        depth = torch.stack([blur_volume(each.float(), self.depth_sigma) * each for each in errors], dim=1)
        chosen = self._pick(depth, rng)
        is_outside = (chosen >= true[0].numel()).view(-1, 1, 1, 1)
        places = coordinates(true)
        offsets = places - places.flatten(1).T[chosen % true[0].numel()][..., None, None, None]
        axis = functional.one_hot(rng.integers(5).sub(2).clamp(min=0), 3).float()
        on_plane = _along(offsets, axis) == 0

        heading = functional.normalize(rng.normal((3,)) * (1 - axis), dim=1)
        forwards, sideways = _along(offsets, heading), _along(offsets, torch.linalg.cross(axis, heading))
        length = self.scribble_length(rng)
        line = (sideways - self.scribble_bend(rng) * (forwards * 3 / length).sin()).abs() < 0.6
        line &= on_plane & (forwards.abs() < length) & torch.where(is_outside, true < 0.1, true > 0.9)
        stroke = ((offsets == 0).all(dim=1) | (line & self.scribble(rng))) & (depth.flatten(1).amax(1) > 0).view(
            -1, 1, 1, 1
        )

        on_plane = on_plane | self.solid_box(rng)
        shown, box = (true > 0.5) & on_plane, on_plane
        for own in places:
            low, high = (
                own.where(shown, way * torch.inf).mul(way).amin((1, 2, 3), keepdim=True) * way for way in (1, -1)
            )
            box = box & (own >= low - self.box_slack(rng).round()) & (own <= high + self.box_slack(rng).round())
        is_box = self.box(rng) & box.flatten(1).any(1).view(-1, 1, 1, 1)
        marks = [stroke & ~is_outside & ~is_box, stroke & is_outside & ~is_box, box & is_box]
        return torch.stack([across_slices(same_slice, each.float()).clamp_(max=1) for each in marks], dim=1)

    def _pick(self, depth: Tensor, rng: StepRandom) -> Tensor:
        """A flat index for each sample, by Gumbel's trick."""
        noise = rng.uniform(1e-9, 1 - 1e-7, (depth[0].numel(),)).log().neg().log()
        return (depth.flatten(1).log() * self.log_care(rng, (1,)).exp() - noise).argmax(dim=1)


def _along(offsets: Tensor, direction: Tensor) -> Tensor:
    return (offsets * direction[..., None, None, None]).sum(dim=1)


with_errors, prompt = Errors(), User()
