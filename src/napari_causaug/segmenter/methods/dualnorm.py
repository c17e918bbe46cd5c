"""Dual-Normalization (Zhou et al., CVPR 2022): shared convolutions, with one batch norm for looks like the
source and one for inverted looks. A new scan takes the path whose statistics are nearer to its own."""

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
        if self.training:
            return torch.cat(
                [norm(half) for norm, half in zip((self.first, self.second), features.chunk(2), strict=True)]
            )
        norm = (self.first, self.second)[self.path]
        assert norm.running_mean is not None
        assert norm.running_var is not None
        mean = features.mean((0, 2, 3))
        centred = features - mean[:, None, None]
        variance = centred.square().mean((0, 2, 3))
        self.distance = (mean - norm.running_mean).square().sum().sqrt() + (
            variance - norm.running_var
        ).square().sum().sqrt()
        return centred * (norm.weight * (variance + norm.eps).rsqrt())[:, None, None] + norm.bias[:, None, None]


class DualNorm(Method):
    whole_scan = True

    def build_network(self, classes: int) -> Network:
        return self.recipe.network(classes, TwoNorms)

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        return Views([vary_intensity(style(batch, rng), rng) for style in (similar, dissimilar)], batch, rng)

    def forward(self, views: Views) -> Tensor:
        return self.source_and_style(self.network(views.joined)[0], views.batch)

    def along(self, path: int, slices: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of one path, and how far the scan's statistics are from those that it learned."""
        norms = [each for each in self.modules() if isinstance(each, TwoNorms)]
        for each in norms:
            each.path = path
        return self.network(slices)[0], torch.stack([each.distance for each in norms]).sum()

    def predict(self, slices: Tensor) -> Tensor:
        (first, first_distance), (second, second_distance) = (self.along(path, slices) for path in (0, 1))
        return torch.where(first_distance <= second_distance, first, second)
