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
from napari_causaug.segmenter.styles.gin import gin
from napari_causaug.training.randomness import Chance, StepRandom, Uniform
from napari_causaug.training.ranks import BatchNorm

_RESTYLED_SOURCE = Chance(0.7)
"""That the source view is partly restyled too: a short run cannot spend half of its views on one appearance."""
_RESTYLED_UNTIL = 0.7
"""Of the budget. Ending on the true source gains a point or two on its own modality."""
_GIN_SHARE = 0.45
"""Of the steps in which GIN does that. In the others, the source is blended with a styled view."""
_BLEND = Uniform(0.5, 1)
"""The styled view's share in that blend."""


class Causal(Method):
    """Segments both views, and compares their features through a projection head that is not exported."""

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

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """The source and its styled view. The fast recipe varies the source further than the paper does."""
        source, styled = batch.images, self.restyle(batch, rng)
        if self.settings.recipe == "fast":
            is_restyled = _RESTYLED_SOURCE(rng) & (rng.spent < _RESTYLED_UNTIL)
            source = torch.where(is_restyled, self._halfway(batch, rng), source)
            batch, gas = hollow_out(batch, rng)
            source, styled = source * gas, styled * gas
        return Views([vary_intensity(view, rng) for view in (source, styled)], batch, rng)

    def _halfway(self, batch: Batch, rng: StepRandom) -> Tensor:
        """Another appearance that keeps the source's own edges and texture."""
        if rng.shared.random() < _GIN_SHARE:
            return gin(batch, rng)
        return batch.images.lerp(self.restyle(batch, rng), _BLEND(rng))

    def forward(self, views: Views) -> Tensor:
        """Both views' segmentation loss, plus InfoNCE."""
        logits, features = self.network(views.joined)
        contrast = self.consistency_weight(self.recipe.contrast_weight) * info_nce(*self.projection(features).chunk(2))
        return self.source_and_style(logits, views.batch) + contrast
