"""CSDG (Ouyang et al., IEEE TMI 2022): three GIN views, two of them blended by IPA, must agree."""

from dataclasses import replace

from torch import Tensor

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.segmenter.recipes import baseline_recipe
from napari_causaug.segmenter.styles.gin import gin
from napari_causaug.segmenter.styles.ipa import blended_pair
from napari_causaug.training.randomness import StepRandom

_KL_WEIGHT = 10


def disagreement(logits: Tensor) -> Tensor:
    """KL(mean of the views || view) for (view, sample, class, row, column), averaged over every axis."""
    log_probabilities = logits.float().log_softmax(dim=2).clamp(min=-30)
    mean = log_probabilities.exp().mean(dim=0)
    return (mean * (mean.log() - log_probabilities)).mean()


class Csdg(Method):
    """Segments the source and one blended view, and asks the three GIN views to agree."""

    paper_recipe = baseline_recipe(gpu_batch=20, momentum=0.5)

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """The source, a blended pair, and a third GIN."""
        source = replace(batch, images=vary_intensity(batch.images, rng))
        first, second, third = (gin(source, rng) for _ in range(3))
        return Views([source.images, *blended_pair(first, second, rng), third], batch, rng)

    def forward(self, views: Views) -> Tensor:
        """The sum of two segmentation losses, plus KL."""
        logits = self.network(views.joined)[0].unflatten(0, (4, -1))
        weight = self.consistency_weight(_KL_WEIGHT)
        return 2 * self.source_and_style(logits[:2].flatten(0, 1), views.batch) + weight * disagreement(logits[1:])
