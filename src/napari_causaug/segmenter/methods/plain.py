"""Ordinary training, with the common augmentations only."""

from torch import Tensor

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.training.randomness import StepRandom


class Plain(Method):
    def views(self, batch: Batch, rng: StepRandom) -> Views:
        return Views([vary_intensity(batch.images, rng)], batch, rng)

    def forward(self, views: Views) -> Tensor:
        return self.segmentation(self.network(views.joined)[0], views.batch)
