"""Ordinary training, with the common augmentations only."""

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.training.randomness import StepRandom


class Plain(Method):
    """The baseline that knows only the source's appearance."""

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """The source alone."""
        return Views([vary_intensity(batch.images, rng)], batch, rng)
