"""RandConv as the paper's appendix runs it: the source and its GIN, with no consistency loss."""

from dataclasses import replace

from torch import Tensor

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.segmenter.styles.gin import gin
from napari_causaug.training.randomness import StepRandom


class RandConv(Method):
    def views(self, batch: Batch, rng: StepRandom) -> Views:
        source = vary_intensity(batch.images, rng)
        return Views([source, gin(replace(batch, images=source), rng)], batch, rng)

    def forward(self, views: Views) -> Tensor:
        return self.source_and_style(self.network(views.joined)[0], views.batch)
