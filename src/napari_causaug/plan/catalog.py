"""The registrations of the built-in methods and styles."""

from napari_causaug.plan.registry import MethodEntry, Registry, StyleEntry

_METHODS, _STYLES = "napari_causaug.segmenter.methods", "napari_causaug.segmenter.styles"

# The grids are those of the paper's table 7.
_TWO_WEIGHTS: dict[str, tuple[float, ...]] = {"source_weight": (0.1, 0.5, 1), "style_weight": (0.1, 0.5, 1)}

_methods = {
    "causal": MethodEntry(
        f"{_METHODS}.causal:Causal",
        "each slice and its styled view, pulled together by InfoNCE",
        uses_styles=True,
        takes_context=True,
        grid={"source_weight": (0.1, 1), "style_weight": (0.1, 1), "consistency_weight": (1, 10)},
    ),
    "plain": MethodEntry(
        f"{_METHODS}.plain:Plain", "common augmentation only; for scans like the training scans", takes_context=True
    ),
    "randconv": MethodEntry(f"{_METHODS}.randconv:RandConv", "each slice and its GIN", grid=_TWO_WEIGHTS),
    "csdg": MethodEntry(
        f"{_METHODS}.csdg:Csdg",
        "three GIN and IPA views that must agree",
        grid=_TWO_WEIGHTS | {"consistency_weight": (1, 10)},
    ),
    "slaug": MethodEntry(
        f"{_METHODS}.slaug:Slaug", "global and local location-scale, fused by saliency", grid=_TWO_WEIGHTS
    ),
    "mixstyle": MethodEntry(
        f"{_METHODS}.mixstyle:MixStyle", "samples trade their feature statistics", optional_styles=("diffusion",)
    ),
    "dualnorm": MethodEntry(
        f"{_METHODS}.dualnorm:DualNorm", "two normalisation paths, chosen for each scan", other_weights=(*_TWO_WEIGHTS,)
    ),
}

_styles = {
    "tissue": StyleEntry(f"{_STYLES}.tissue:tissue", "a random brightness for every structure and tissue"),
    "gin": StyleEntry(f"{_STYLES}.gin:gin", "a shallow random network, as in RandConv and CSDG"),
    "ipa": StyleEntry(f"{_STYLES}.ipa:ipa", "two GINs blended by a smooth field, as in CSDG"),
    "location-scale": StyleEntry(
        f"{_STYLES}.location_scale:location_scale", "a curve and a shift for each structure, as in SLAug"
    ),
    "bezier": StyleEntry(f"{_STYLES}.bezier:dissimilar", "fixed inverting curves, as in DualNorm"),
    "projection": StyleEntry(
        f"{_STYLES}.projection:projection",
        "imitation X-rays, summed through CT volumes",
        projects=True,
        plane="coronal",
    ),
    "diffusion": StyleEntry(
        f"{_STYLES}.diffusion:diffusion", "the paper's: images from a style set", needs_style_set=True
    ),
}

METHODS, STYLES = Registry("method", MethodEntry, _methods), Registry("style", StyleEntry, _styles)


def instant_styles() -> list[str]:
    """The names of the styles that can restyle any scan with a mask."""
    return [name for name, entry in STYLES.items() if entry.instant]
