"""What every method is."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.losses import segmentation_loss
from napari_causaug.segmenter.networks.base import Network
from napari_causaug.segmenter.recipes import FAST, PAPER, Recipe
from napari_causaug.training.randomness import StepRandom


@dataclass(frozen=True)
class Views:
    """The images that a method shows its network, all of which have the batch's masks."""

    images: list[Tensor]
    batch: Batch
    rng: StepRandom

    @property
    def joined(self) -> Tensor:
        return torch.cat(self.images).contiguous(memory_format=torch.channels_last)


class Method(nn.Module):
    """`views` makes the images, in full precision and without gradients; `forward` turns them into a loss."""

    whole_scan = False
    """Whether `predict` must see all slices of a scan at once."""
    paper_recipe = PAPER
    """The network and schedule for `--recipe paper`."""

    def __init__(self, classes: int, recipe: Recipe, settings: TrainSettings) -> None:
        super().__init__()
        self.recipe, self.settings = recipe, settings
        self.network = self.build_network(classes)

    def build_network(self, classes: int) -> Network:
        return self.recipe.network(classes)

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        raise NotImplementedError

    def predict(self, slices: Tensor) -> Tensor:
        """Logits for new slices. This is what gets exported."""
        logits: Tensor = self.network(slices)[0]
        return logits

    def segmentation(self, logits: Tensor, batch: Batch) -> Tensor:
        return segmentation_loss(logits, batch.one_hot, batch.known, self.recipe.cross_entropy_weight)

    def source_and_style(self, logits: Tensor, batch: Batch) -> Tensor:
        """The weighted loss of a source view and a restyled one, over the number that count."""
        weights = (self.settings.source_weight, self.settings.style_weight)
        terms = [
            weight * self.segmentation(part, batch)
            for weight, part in zip(weights, logits.chunk(2), strict=True)
            if weight
        ]
        return torch.stack(terms).mean()


def build_method(classes: int, settings: TrainSettings) -> Method:
    """The method that `settings` name, with its recipe and new weights. `classes` counts the background."""
    kind: type[Method] = METHODS.require(settings.method).load()
    return kind(classes, FAST if settings.recipe == "fast" else kind.paper_recipe, settings)
