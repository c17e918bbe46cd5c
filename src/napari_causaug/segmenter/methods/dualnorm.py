"""Dual-Normalization (Zhou et al., CVPR 2022): shared convolutions, with one batch norm for styles like the
source and one for inverted ones. A new scan takes the path whose statistics are nearer to its own."""

import torch
from torch import Tensor, nn

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.segmenter.networks.base import Network
from napari_causaug.segmenter.styles.bezier import dissimilar, similar
from napari_causaug.training.randomness import StepRandom
from napari_causaug.training.ranks import BatchNorm


class TwoNorms(nn.Module):
    """In training, each half of the batch has its own path. Afterwards, a scan is normalised by its own statistics."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = BatchNorm(channels), BatchNorm(channels)
        self.path, self.distance = 0, torch.zeros(())

    def forward(self, features: Tensor) -> Tensor:
        """Outside training, this also notes in `distance` how far the statistics are from those of `path`."""
        if self.training:
            first, second = features.chunk(2)
            return torch.cat([self.first(first), self.second(second)])
        norm = (self.first, self.second)[self.path]
        assert norm.running_mean is not None
        assert norm.running_var is not None
        mean = features.mean((0, 2, 3))
        centred = features - mean[:, None, None]
        variance = centred.square().mean((0, 2, 3))
        gaps = (mean - norm.running_mean, variance - norm.running_var)
        self.distance = gaps[0].square().sum().sqrt() + gaps[1].square().sum().sqrt()
        return centred * (norm.weight * (variance + norm.eps).rsqrt())[:, None, None] + norm.bias[:, None, None]


class DualNorm(Method):
    """Picks its path by the statistics of a whole scan, so it cannot segment slice by slice."""

    whole_scan = True

    def build_network(self, classes: int) -> Network:
        """The recipe's network, with two norms in place of each."""
        return self.recipe.network(classes, TwoNorms)

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """A view for each path."""
        return Views([vary_intensity(style(batch, rng), rng) for style in (similar, dissimilar)], batch, rng)

    def along(self, path: int, slices: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of one path, and how far the scan's statistics are from those that it learned."""
        norms = [each for each in self.modules() if isinstance(each, TwoNorms)]
        for each in norms:
            each.path = path
        return self.network(slices)[0], torch.stack([each.distance for each in norms]).sum()

    def predict(self, slices: Tensor) -> Tensor:
        """The logits of the nearer path. Both are computed, so that the exported graph has no branch."""
        (first, first_distance), (second, second_distance) = (self.along(path, slices) for path in (0, 1))
        return torch.where(first_distance <= second_distance, first, second)
