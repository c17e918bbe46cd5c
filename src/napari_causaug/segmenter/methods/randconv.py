"""RandConv as the paper's appendix runs it: the source and its GIN, with no consistency loss."""

from dataclasses import replace

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.segmenter.styles.gin import gin
from napari_causaug.training.randomness import StepRandom


class RandConv(Method):
    """Xu et al., ICLR 2021, with GIN as its random convolution."""

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """The source, and the GIN of that same augmented image."""
        source = vary_intensity(batch.images, rng)
        return Views([source, gin(replace(batch, images=source), rng)], batch, rng)
