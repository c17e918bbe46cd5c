"""What methods ask of a network."""

from collections.abc import Callable

from torch import Tensor, nn

Norm = Callable[[int], nn.Module]
"""Makes a normalisation layer for a number of channels."""
Mix = Callable[[int, Tensor], Tensor]
"""Called with each encoder stage's number and output; returns what goes on."""


def unmixed(stage: int, features: Tensor) -> Tensor:
    """The `Mix` that changes nothing."""
    return features


class Network(nn.Module):
    """`forward(slices, mix)` gives logits, perhaps at a lower resolution, and deep features."""

    feature_width: int
    head: nn.Conv2d
    """One output channel per class."""
