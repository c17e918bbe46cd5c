"""SLAug (Su et al., AAAI 2023): a mild and a harsh restyling, fused so that salient regions keep the mild one."""

import torch
from torch import Tensor

from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.curves import spline_field
from napari_causaug.segmenter.fields import unit_range
from napari_causaug.segmenter.methods.base import Method, Views
from napari_causaug.segmenter.recipes import baseline_recipe
from napari_causaug.segmenter.styles.location_scale import location_scale
from napari_causaug.training.randomness import StepRandom

_CELLS = 3
_GAIN = 2.0**14
"""Keeps the input's gradient from vanishing in half precision. The saliency is rescaled anyway."""


def saliency(gradient: Tensor) -> Tensor:
    """The size of the loss's gradient by the image, as a smooth map from 0 to 1 of the same shape."""
    side = gradient.shape[-1]
    step = side // _CELLS
    places = (torch.arange(2 * step + 2, device=gradient.device) - 0.5) / step
    # As `adaptive_avg_pool2d`, which Apple's GPU refuses unless the cells divide the side.
    spans = [slice(cell * side // _CELLS, -(-(cell + 1) * side // _CELLS)) for cell in range(_CELLS)]
    cells = gradient.abs().float()
    for axis in (2, 3):
        cells = torch.stack([cells.narrow(axis, span.start, span.stop - span.start).mean(axis) for span in spans], axis)
    return unit_range(spline_field(cells, places, side).float())


class Slaug(Method):
    """Runs the network twice in a step, since the second view depends on the first one's gradient."""

    paper_recipe = baseline_recipe(gpu_batch=32, momentum=0.9)

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """The global and the local restyling, with the same common augmentation."""
        pair = vary_intensity(torch.cat([location_scale.whole(batch, rng), location_scale(batch, rng)], dim=1), rng)
        return Views([each.contiguous() for each in pair.split(1, dim=1)], batch, rng)

    def forward(self, views: Views) -> Tensor:
        """The weighted sum of the mild view's loss and the fused view's."""
        mild, harsh = views.images
        first = self.segmentation(self.network(mild.requires_grad_())[0], views.batch)
        (gradient,) = torch.autograd.grad(first * _GAIN, mild, retain_graph=True)
        fused = harsh.lerp(mild.detach(), saliency(gradient.nan_to_num()))
        second = self.segmentation(self.network(fused)[0], views.batch)
        return self.settings.source_weight * first + self.settings.style_weight * second
