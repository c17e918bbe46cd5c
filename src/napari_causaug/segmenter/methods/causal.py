"""The causal method (Chen et al., WACV 2025).

A slice and its styled view share their anatomy and nothing else. Both must give the same mask, and
InfoNCE pulls their deep features together at every position, so that those come to hold anatomy alone.
"""

import torch
from torch import Tensor, nn

from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter.augment import hollow_out, vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.losses import info_nce
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.segmenter.recipes import Recipe
from napari_causaug.segmenter.styles import restyle
from napari_causaug.segmenter.styles.gin import gin
from napari_causaug.training.randomness import StepRandom
from napari_causaug.training.ranks import BatchNorm

_RESTYLED_SOURCE_SHARE = 0.7
"""A short run cannot spend half of its views on one look."""


class Causal(Method):
    def __init__(self, classes: int, recipe: Recipe, settings: TrainSettings) -> None:
        super().__init__(classes, recipe, settings)
        width = self.network.feature_width
        self.projection = nn.Sequential(
            nn.Conv2d(width, width, 1, bias=False),
            BatchNorm(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width // 2, 1, bias=False),
            BatchNorm(width // 2),
        )
        given = settings.consistency_weight
        self.contrast_weight = recipe.contrast_weight if given is None else given

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        source, styled = batch.images, restyle(self.settings.style, batch, rng)
        if self.settings.recipe == "fast":
            source = torch.where(rng.chance(_RESTYLED_SOURCE_SHARE), self._halfway(batch, rng), source)
            batch, gas = hollow_out(batch, rng)
            source, styled = source * gas, styled * gas
        return Views([vary_intensity(view, rng) for view in (source, styled)], batch, rng)

    def _halfway(self, batch: Batch, rng: StepRandom) -> Tensor:
        """Another look that keeps the source's own edges and texture."""
        if rng.shared.random() < 0.45:
            return gin(batch, rng)
        return batch.images.lerp(restyle(self.settings.style, batch, rng), rng.uniform(0.5, 1))

    def forward(self, views: Views) -> Tensor:
        logits, features = self.network(views.joined)
        contrast = info_nce(*self.projection(features).chunk(2))
        return self.source_and_style(logits, views.batch) + self.contrast_weight * contrast
