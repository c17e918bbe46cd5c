"""The click model's network: a 3D U-Net that sees one window of a scan, its mask so far, and the prompts."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (16, 32, 64, 128)
_INPUTS = 16
_CONTRAST_FLOOR = 0.02
"""Of the window's deviation, so that a flat region's noise is not blown up."""


def _fold(volumes: Tensor) -> Tensor:
    """Each 2 x 2 pixels of (sample, 1, slice, row, column) become 4 channels."""
    count, _, slices, rows, columns = volumes.shape
    planes = functional.pixel_unshuffle(volumes.reshape(-1, 1, rows, columns), 2)
    return planes.view(count, slices, 4, rows // 2, columns // 2).transpose(1, 2)


def _unfold(volumes: Tensor, like: Tensor) -> Tensor:
    return functional.pixel_shuffle(volumes.transpose(1, 2).flatten(0, 1), 2).reshape(like.shape)


def _mean(values: Tensor) -> Tensor:
    return values.mean(dim=(1, 2, 3, 4), keepdim=True)


def _grown(marks: Tensor, size: int) -> Tensor:
    """A dilation by a cube, as two in 2D."""
    count, channels, slices, rows, columns = marks.shape
    flat = functional.max_pool2d(marks.reshape(count, channels * slices, rows, columns), size, 1, size // 2)
    across = functional.max_pool2d(flat.view(count, channels, slices, rows * columns), (size, 1), 1, (size // 2, 0))
    return across.view(marks.shape)


def _norm(width: int) -> nn.Module:
    """None on the two finest levels, where it would cost most. Not a batch's, since each round of clicks differs."""
    return nn.GroupNorm(width // 16, width) if width > _WIDTHS[1] else nn.Identity()


class _Residual(nn.Module):
    """It starts as the identity, so that it learns without a norm too."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = _norm(width)
        self.first, self.second = nn.Conv3d(width, width, 3, 1, 1), nn.Conv3d(width, width, 3, 1, 1)
        nn.init.kaiming_normal_(self.first.weight)
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor) -> Tensor:
        return features + torch.as_tensor(self.second(self.first(self.norm(features)).relu_()))


def _unit(inputs: int, outputs: int, size: tuple[int, int, int] = (3, 3, 3), stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, size, stride, (size[0] // 2, size[1] // 2, size[2] // 2))
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.ReLU(inplace=True))


class ClickUNet(nn.Module):
    """Not one of MONAI's, whose 3D networks work at full resolution, and take seconds for a window on a CPU."""

    def __init__(self) -> None:
        super().__init__()
        top, second, third, last = _WIDTHS
        self.encoder = nn.ModuleList(
            [
                _unit(_INPUTS, top, (1, 3, 3)),
                nn.Sequential(_unit(top, second, stride=2), _Residual(second)),
                nn.Sequential(_unit(second, third, stride=2), _Residual(third), _norm(third)),
                nn.Sequential(_unit(third, last, stride=2), *(_Residual(last) for _ in range(3))),
            ]
        )
        self.rising = nn.ModuleList(
            nn.Sequential(_norm(inputs), nn.ConvTranspose3d(inputs, outputs, 2, 2))
            for inputs, outputs in pairwise(_WIDTHS[::-1])
        )
        self.decoder = nn.ModuleList(
            [
                nn.Sequential(_Residual(third), _Residual(third)),
                _Residual(second),
                nn.Sequential(_unit(top, top, (1, 3, 3)), _unit(top, top, (3, 1, 1))),
            ]
        )
        self.head = nn.Conv3d(top, 4, 1)
        nn.init.normal_(self.head.weight, std=0.05)

    def forward(self, image: Tensor, mask: Tensor, marks: Tensor) -> Tensor:
        """Logits in the shape of `image` and `mask`, which is (sample, 1, slice, row, column).

        `marks` has a channel for inside, outside and box, and half the rows and columns.
        """
        with torch.autocast(image.device.type, enabled=False):
            features = self._inputs(_fold(image), _fold(mask), marks)
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for rise, stage, skip in zip(self.rising, self.decoder, skips[-2::-1], strict=True):
            features = stage(rise(features) + skip)
        return _unfold(self.head(features), image)

    @staticmethod
    def _inputs(image: Tensor, mask: Tensor, marks: Tensor) -> Tensor:
        """The image twice, in any unit: as a whole, and by how it differs from what was pointed at."""
        image = image - _mean(image)
        image = image / (_mean(image.abs()) + 1e-6)
        near = _grown(marks, 3)
        around = _grown(near[:, :1], 9)
        coarse, rest = image.mean(dim=1, keepdim=True), marks[:, 2:] + mask[:, :1]
        inside = near[:, :1] + 1e-3 * rest + 1e-9
        level = _mean(coarse * inside) / _mean(inside)
        weight = around + 0.1 * rest + 1e-9
        contrast = _mean((coarse - level).abs() * weight) / _mean(weight) + _CONTRAST_FLOOR
        shown = [functional.softsign(image / 2) * 3, functional.softsign((image - level) / (2 * contrast)) * 2]
        return torch.cat([*shown, mask, 2 * (near + marks), around], dim=1)
