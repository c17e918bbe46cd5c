"""The fast recipe's network: a U-Net of a million weights that never works at full resolution."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from napari_causaug.segmenter.networks.base import Mix, Network, Norm, unmixed
from napari_causaug.training.ranks import BatchNorm

WIDTHS = (16, 48, 96, 128, 128)
WIDE = (32, 48, 96, 128, 128)
"""For many structures, which 16 channels cannot tell apart."""
_FEATURE_STAGE = 3


class CompactUNet(Network):
    """Not one of MONAI's, which take 7 s to import, work at full resolution and hide the encoder's stages."""

    def __init__(self, classes: int, norm: Norm = BatchNorm, channels: int = 1, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()

        def unit(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Sequential:
            convolution = nn.Conv2d(inputs, outputs, size, stride, 1, bias=False)
            return nn.Sequential(convolution, norm(outputs), nn.ReLU(inplace=True))

        self.encoder = nn.ModuleList(
            nn.Sequential(unit(inputs, outputs, 2, 4 if inputs == channels else 3), unit(outputs, outputs))
            for inputs, outputs in pairwise((channels, *widths))
        )
        rising = list(pairwise(widths[::-1]))
        self.narrow = nn.ModuleList(nn.Conv2d(inputs, outputs, 1, bias=False) for inputs, outputs in rising)
        self.decoder = nn.ModuleList(unit(outputs, outputs) for _, outputs in rising)
        self.head = nn.Conv2d(widths[0], classes, 1)
        self.feature_width = widths[_FEATURE_STAGE]

    def forward(self, slices: Tensor, mix: Mix = unmixed) -> tuple[Tensor, Tensor]:
        """Logits at half the resolution, and features at a sixteenth. Sides must be multiples of 32."""
        features, skips = slices - 0.5, []
        for number, stage in enumerate(self.encoder):
            features = mix(number, stage(features))
            skips.append(features)
        for narrow, stage, skip in zip(self.narrow, self.decoder, skips[-2::-1], strict=True):
            features = stage(functional.interpolate(narrow(features), scale_factor=2.0) + skip)
        return self.head(features), skips[_FEATURE_STAGE]
