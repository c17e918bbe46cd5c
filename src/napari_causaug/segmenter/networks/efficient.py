"""The network of CSDG and SLAug: a U-Net on an EfficientNet-b2 encoder, not pretrained."""

from torch import Tensor, nn

from napari_causaug.segmenter.networks.base import Network


class EfficientUNet(Network):
    """MONAI's `FlexibleUNet`, without its classifier, whose idle weights would stall training on several ranks."""

    def __init__(self, classes: int) -> None:
        from monai.networks.nets.flexible_unet import FlexibleUNet  # Takes seconds to import.

        super().__init__()
        whole = FlexibleUNet(1, classes, "efficientnet-b2", pretrained=False, spatial_dims=2)
        self.encoder, self.decoder = whole.encoder, whole.decoder
        self.encoder.set_swish(memory_efficient=False)
        for unused in ("_conv_head", "_bn1", "_fc"):
            delattr(self.encoder, unused)
        self.head = nn.Conv2d(16, classes, 3, padding=1)

    def forward(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        """Logits at full resolution, and the encoder's last features."""
        stages = self.encoder(slices - 0.5)
        return self.head(self.decoder(stages, len(stages) - 1)), stages[-1]
