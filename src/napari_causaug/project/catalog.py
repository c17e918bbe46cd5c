"""The tables of methods and styles. Forms and options read them, so they load no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    target: str
    """`module:name` within `segmenter.methods` or `segmenter.styles`."""
    summary: str


METHODS = {
    "causal": Entry("causal:Causal", "each slice and its restyled twin, pulled together by InfoNCE"),
    "plain": Entry("plain:Plain", "common augmentation only; for scans like the training scans"),
}

STYLES = {
    "tissue": Entry("tissue:tissue", "a random brightness for every structure and tissue"),
    "gin": Entry("gin:gin", "a shallow random network"),
    "diffusion": Entry("diffusion:diffusion", "the paper's: images from a style set"),
}
