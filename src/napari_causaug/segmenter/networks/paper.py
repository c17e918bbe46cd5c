"""The paper's U-Net, with switchable normalisation (Luo et al., ICLR 2019)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_causaug.segmenter.networks.base import Mix, Network, Norm, unmixed
from napari_causaug.training.ranks import rank_count, total

_WIDTHS = (32, 64, 128, 256, 256)
_DECODER = ((512, 256, 128), (256, 128, 64), (128, 64, 32), (64, 32, 32))


class SwitchNorm(nn.Module):
    """A learned blend of instance, layer and batch statistics, over all ranks. Neither torch nor MONAI has it."""

    running: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = (nn.Parameter(torch.ones(channels, 1, 1)), nn.Parameter(torch.zeros(channels, 1, 1)))
        self.mean_choice, self.variance_choice = nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(3))
        self.register_buffer("running", torch.stack([torch.zeros(channels, 1, 1), torch.ones(channels, 1, 1)]))

    def forward(self, features: Tensor) -> Tensor:
        """Statistics are taken in fp32, and the result has the type of `features`."""
        variance, mean = torch.var_mean(features.float(), dim=(2, 3), correction=0, keepdim=True)
        moments = torch.stack([mean, variance + mean.square()])

        def spread(pooled: Tensor) -> Tensor:
            return torch.stack([pooled[0], (pooled[1] - pooled[0].square()).clamp(min=0)])

        layer, batch = spread(moments.mean(dim=2, keepdim=True)), self.running
        if self.training:
            batch = spread(total(moments.mean(dim=1)) / rank_count())
            self.running.lerp_(batch.detach(), 0.1)
        means, variances = self.mean_choice.softmax(dim=0), self.variance_choice.softmax(dim=0)
        blended = variances[0] * variance + variances[1] * layer[1] + variances[2] * batch[1]
        scale = self.weight * (blended + 1e-5).rsqrt()
        shift = self.bias - scale * (means[0] * mean + means[1] * layer[0] + means[2] * batch[0])
        return torch.addcmul(shift.to(features.dtype), features, scale.to(features.dtype))


class PaperUNet(Network):
    """MONAI's `BasicUNet` has other decoder widths, takes no `SwitchNorm` and hides the encoder's stages."""

    def __init__(self, classes: int, norm: Norm = SwitchNorm) -> None:
        super().__init__()

        def block(*widths: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for inputs, outputs in pairwise(widths):
                layers += [nn.Conv2d(inputs, outputs, 3, padding=1), norm(outputs), nn.ReLU(inplace=True)]
            return nn.Sequential(*layers)

        self.encoder = nn.ModuleList(block(inputs, outputs, outputs) for inputs, outputs in pairwise((1, *_WIDTHS)))
        self.decoder = nn.ModuleList(block(*widths) for widths in _DECODER)
        self.head = nn.Conv2d(_WIDTHS[0], classes, 1)
        self.feature_width = _WIDTHS[-1]

    def forward(self, slices: Tensor, mix: Mix = unmixed) -> tuple[Tensor, Tensor]:
        """Logits at full resolution, and features at a sixteenth."""
        features, skips = slices, []
        for number, stage in enumerate(self.encoder):
            features = mix(number, stage(functional.max_pool2d(features, 2) if number else features))
            skips.append(features)
        for stage, skip in zip(self.decoder, skips[-2::-1], strict=True):
            enlarged = functional.interpolate(features, scale_factor=2.0, mode="bilinear", align_corners=True)
            features = stage(torch.cat([skip, enlarged], dim=1))
        return self.head(features), skips[-1]
