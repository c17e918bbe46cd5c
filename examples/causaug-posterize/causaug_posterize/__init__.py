"""The registrations. Options and forms import this file, so it must not import torch."""

from napari_causaug.extend import MethodEntry, StyleEntry

STYLE = StyleEntry("causaug_posterize.code:posterize", "a few flat grey levels, at times inverted")
METHOD = MethodEntry(
    "causaug_posterize.code:Pair",
    "each slice and its styled view, without InfoNCE",
    uses_styles=True,
    other_weights=("source_weight", "style_weight"),
)
