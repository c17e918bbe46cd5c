"""What every method is."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_causaug.plan.catalog import METHODS
from napari_causaug.plan.plan import Plan
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.losses import segmentation_loss
from napari_causaug.segmenter.networks.base import Network
from napari_causaug.segmenter.recipes import PAPER, Recipe, fast_recipe
from napari_causaug.segmenter.styles import restyle
from napari_causaug.training.randomness import StepRandom


@dataclass(frozen=True)
class Views:
    """The images that a method shows its network, all of which have the batch's masks."""

    images: list[Tensor]
    """Each (sample, 1, row, column), from 0 to 1."""
    batch: Batch
    rng: StepRandom

    @property
    def joined(self) -> Tensor:
        """All views as one batch, view after view, so that the network runs once."""
        images = torch.cat(self.images)
        return images.view(-1, self.batch.depth, *images.shape[2:]).contiguous(memory_format=torch.channels_last)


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
        """The recipe's network, with new weights."""
        return self.recipe.network(classes)

    def views(self, batch: Batch, rng: StepRandom) -> Views:
        """What the network is shown of a batch. Every random draw must come from `rng`."""
        raise NotImplementedError

    def forward(self, views: Views) -> Tensor:
        """The loss: unless overridden, that of one view, or the weighted one of a source view and a styled one."""
        loss = self.segmentation if len(views.images) == 1 else self.source_and_style
        return loss(self.network(views.joined)[0], views.batch)

    def restyle(self, batch: Batch, rng: StepRandom) -> Tensor:
        """Each slice in one of the styles that the user chose. The registration must say `uses_styles`."""
        return restyle(self.settings.style, batch, rng)

    def consistency_weight(self, default: float) -> float:
        """The user's weight for a loss between views, if there is one."""
        return default if self.settings.consistency_weight is None else self.settings.consistency_weight

    def predict(self, slices: Tensor) -> Tensor:
        """Logits for new slices. This is what gets exported."""
        logits: Tensor = self.network(slices)[0]
        return logits

    def segmentation(self, logits: Tensor, batch: Batch) -> Tensor:
        """Dice and cross-entropy of one view's (sample, class, row, column)."""
        return segmentation_loss(
            logits, batch.classes[:: batch.depth], batch.known[:: batch.depth], self.recipe.cross_entropy_weight
        )

    def source_and_style(self, logits: Tensor, batch: Batch) -> Tensor:
        """The weighted loss of a source view and a styled one, over the number whose weight is not 0."""
        weights = (self.settings.source_weight, self.settings.style_weight)
        parts = zip(weights, logits.chunk(2), strict=True)
        terms = [weight * self.segmentation(part, batch) for weight, part in parts if weight]
        return torch.stack(terms).mean()


def build_method(classes: int, settings: TrainSettings, plan: Plan | None = None) -> Method:
    """The method that `settings` name, with its recipe and new weights. `classes` counts the background."""
    kind: type[Method] = METHODS.require(settings.method).load()
    return kind(classes, fast_recipe(plan) if settings.recipe == "fast" else kind.paper_recipe, settings)
