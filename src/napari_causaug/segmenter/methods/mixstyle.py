"""MixStyle (Zhou et al., ICLR 2021): samples trade the statistics of their early features.

With a style set, half of the samples are diffusion images, as in the paper's appendix.
"""

from functools import partial

import torch
from torch import Tensor

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.segmenter.styles.diffusion import diffusion
from napari_causaug.training.randomness import Chance, StepRandom

_MIXED_STAGES = 2
_MIXED_SHARE = 0.5
"""Of the steps, for each of those stages."""
_ALPHA = 0.1
"""Of the beta distribution of a sample's own share in its statistics."""
_FROM_STYLE_SET = Chance(0.5)


def mix_styles(rng: StepRandom, stage: int, features: Tensor) -> Tensor:
    """(sample, channel, row, column), with each channel's mean and deviation moved towards another sample's."""
    if stage >= _MIXED_STAGES or rng.shared.random() < 1 - _MIXED_SHARE:
        return features
    variance, mean = torch.var_mean(features.detach().float(), dim=(2, 3), keepdim=True)
    deviation = (variance + 1e-6).sqrt()
    own = torch.tensor(rng.shared.beta(_ALPHA, _ALPHA, (rng.batch, 1, 1, 1))[rng.rows]).to(mean)
    other = torch.from_numpy(rng.shared.permutation(len(features)))
    scale = deviation[other].lerp(deviation, own) / deviation
    return features * scale.to(features.dtype) + (mean[other].lerp(mean, own) - mean * scale).to(features.dtype)


class MixStyle(Method):
    """Restyles features, and not images."""

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """One view, some of whose slices come from the style set if there is one."""
        images = batch.images
        if batch.styled is not None:
            images = torch.where(_FROM_STYLE_SET(rng), diffusion(batch, rng), images)
        return Views([vary_intensity(images, rng)], batch, rng)

    def forward(self, views: Views) -> Tensor:
        """The segmentation loss, with the encoder's first stages mixed."""
        return self.segmentation(self.network(views.joined, partial(mix_styles, views.rng))[0], views.batch)
