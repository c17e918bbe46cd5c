"""The network for a GPU: MONAI's SegResNetDS (Myronenko 2018), at full resolution."""

from torch import Tensor, nn

from napari_causaug.segmenter.networks.base import Mix, Network, Norm, unmixed
from napari_causaug.training.ranks import BatchNorm

_WIDTH = 32
_BLOCKS = (1, 2, 2, 2, 2)


class LargeUNet(Network):
    """Its parts are run here, since MONAI's own `forward` hides the encoder's stages."""

    def __init__(self, classes: int, norm: Norm = BatchNorm, channels: int = 1) -> None:
        from monai.networks.nets.segresnet_ds import SegResNetDS  # Takes seconds to import.

        super().__init__()
        whole = SegResNetDS(2, _WIDTH, channels, classes, blocks_down=_BLOCKS, upsample_mode="deconv")
        for parent in list(whole.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.BatchNorm2d):
                    setattr(parent, name, norm(child.num_features))
        self.stem, self.encoder = whole.encoder.conv_init, whole.encoder.layers
        self.rising = nn.ModuleList(level["upsample"] for level in whole.up_layers.children())  # type: ignore[index]
        self.decoder = nn.ModuleList(level["blocks"] for level in whole.up_layers.children())  # type: ignore[index]
        self.head = nn.Conv2d(_WIDTH, classes, 1)
        self.feature_width = _WIDTH * 2 ** (len(_BLOCKS) - 1)

    def forward(self, slices: Tensor, mix: Mix = unmixed) -> tuple[Tensor, Tensor]:
        """Logits at full resolution, and features at a sixteenth."""
        features, skips = self.stem(slices - 0.5), []
        for number, level in enumerate(self.encoder):
            skips.append(mix(number, level["blocks"](features)))  # type: ignore[index]
            features = level["downsample"](skips[-1])  # type: ignore[index]
        for rise, stage, skip in zip(self.rising, self.decoder, skips[-2::-1], strict=True):
            features = stage(rise(features) + skip)
        return self.head(features), skips[-1]
