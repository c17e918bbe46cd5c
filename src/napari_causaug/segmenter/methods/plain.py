"""Ordinary training, with the common augmentations only."""

from torch import Tensor

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.training.draws import Draws


class Plain(Method):
    def views(self, batch: Batch, draws: Draws) -> Views:
        return Views([vary_intensity(batch.images, draws)], batch, draws)

    def forward(self, views: Views) -> Tensor:
        return self.segmentation(self.network(views.joined)[0], views.batch)
