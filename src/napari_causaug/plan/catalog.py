"""The tables of methods and styles. Forms and options read them, so they load no torch."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Entry:
    target: str
    """`module:name` within `segmenter.methods` or `segmenter.styles`."""
    summary: str
    grid: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """The loss weights that the paper's table 7 searches."""
    other_weights: tuple[str, ...] = ()

    @property
    def weights(self) -> tuple[str, ...]:
        """The loss weights that a method heeds."""
        return (*self.grid, *self.other_weights)


_TWO_WEIGHTS: dict[str, tuple[float, ...]] = {"source_weight": (0.1, 0.5, 1), "style_weight": (0.1, 0.5, 1)}

METHODS = {
    "causal": Entry(
        "causal:Causal",
        "each slice and its styled view, pulled together by InfoNCE",
        {"source_weight": (0.1, 1), "style_weight": (0.1, 1), "consistency_weight": (1, 10)},
    ),
    "plain": Entry("plain:Plain", "common augmentation only; for scans like the training scans"),
    "randconv": Entry("randconv:RandConv", "each slice and its GIN", _TWO_WEIGHTS),
    "csdg": Entry(
        "csdg:Csdg", "three GIN and IPA views that must agree", _TWO_WEIGHTS | {"consistency_weight": (1, 10)}
    ),
    "slaug": Entry("slaug:Slaug", "global and local location-scale, fused by saliency", _TWO_WEIGHTS),
    "mixstyle": Entry("mixstyle:MixStyle", "samples trade their feature statistics"),
    "dualnorm": Entry(
        "dualnorm:DualNorm", "two normalisation paths, chosen for each scan", other_weights=tuple(_TWO_WEIGHTS)
    ),
}

STYLES = {
    "tissue": Entry("tissue:tissue", "a random brightness for every structure and tissue"),
    "gin": Entry("gin:gin", "a shallow random network, as in RandConv and CSDG"),
    "ipa": Entry("ipa:ipa", "two GINs blended by a smooth field, as in CSDG"),
    "location-scale": Entry("location_scale:by_class", "a curve and a shift for each structure, as in SLAug"),
    "bezier": Entry("bezier:dissimilar", "fixed inverting curves, as in DualNorm"),
    "projection": Entry("projection:projection", "imitation X-rays, summed through CT volumes"),
    "diffusion": Entry("diffusion:diffusion", "the paper's: images from a style set"),
}

INSTANT_STYLES = [name for name in STYLES if name not in ("projection", "diffusion")]
"""Those that need only a slice and its mask."""
