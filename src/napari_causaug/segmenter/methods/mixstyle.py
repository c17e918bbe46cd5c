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
from napari_causaug.training.randomness import StepRandom

_MIXED_STAGES = 2
_ALPHA = 0.1


def mix_styles(rng: StepRandom, stage: int, features: Tensor) -> Tensor:
    if stage >= _MIXED_STAGES or rng.shared.random() < 0.5:
        return features
    variance, mean = torch.var_mean(features.detach().float(), dim=(2, 3), keepdim=True)
    deviation = (variance + 1e-6).sqrt()
    own = torch.tensor(rng.shared.beta(_ALPHA, _ALPHA, (rng.batch, 1, 1, 1))[rng.rows]).to(mean)
    other = torch.from_numpy(rng.shared.permutation(len(features)))
    scale = deviation[other].lerp(deviation, own) / deviation
    return features * scale.to(features.dtype) + (mean[other].lerp(mean, own) - mean * scale).to(features.dtype)


class MixStyle(Method):
    def views(self, batch: Batch, rng: StepRandom) -> Views:
        images = (
            batch.images if batch.styled is None else torch.where(rng.chance(0.5), diffusion(batch, rng), batch.images)
        )
        return Views([vary_intensity(images, rng)], batch, rng)

    def forward(self, views: Views) -> Tensor:
        return self.segmentation(self.network(views.joined, partial(mix_styles, views.rng))[0], views.batch)
