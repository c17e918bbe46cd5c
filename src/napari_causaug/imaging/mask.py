"""A mask: named, coloured structures on a grid."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

import numpy as np

from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.identity import Provenance
from napari_causaug.imaging.regions import bounding_boxes, enclosing, values_at_edge, voxel_counts
from napari_causaug.imaging.resize import Box

_KNOWN_COLORS = {
    "liver": "#e8833a",
    "kidney right": "#3fb8e8",
    "kidney left": "#58c760",
    "spleen": "#c869e0",
    "lung right": "#4f8ef7",
    "left lung": "#f2c744",
}
_PALETTE = ("#f0554f", "#36c9b0", "#f2c744", "#7c83f5", "#f27fb5", "#9ccf3c", "#3fb8e8", "#e8833a")
_SIDES = {"l": "left", "lt": "left", "r": "right", "rt": "right"}


def name_key(name: str) -> str:
    """What two spellings of one structure share: `Kidney_L`, `left kidney` and `LeftKidney` agree.

    A hyphen only parts words, but other signs count: `PTV+5` is not `PTV-5`.
    """
    if not re.search(r"[^\W_]", name):
        return name
    words = re.findall(r"[^\W_]+|[+±<>≤≥]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    sides = sorted(_SIDES.get(word, word) for word in words if word in {*_SIDES, "left", "right"})
    rest = [word for word in words if word not in {*_SIDES, "left", "right"}]
    return " ".join(rest + sides)


def unsided(name: str) -> str:
    """The key that the left and the right of a paired organ share."""
    return re.sub(r" (left|right)$", "", name_key(name))


@dataclass(frozen=True)
class Structure:
    """One label of a mask."""

    value: int
    name: str
    color: str
    """As #rrggbb."""
    id: str = field(default="", compare=False)
    """Given by a project, and kept through every renaming."""

    @classmethod
    def named(cls, value: int, name: str | None = None) -> "Structure":
        """A structure in its default colour, called `label N` if it has no name."""
        name = name or f"label {value}"
        known = {name_key(organ): color for organ, color in _KNOWN_COLORS.items()}
        return cls(value, name, known.get(name_key(name), _PALETTE[(value - 1) % len(_PALETTE)]))

    @property
    def has_name(self) -> bool:
        """False for `label N`, which stands in where a file gives no name."""
        return self.name != f"label {self.value}"

    @property
    def is_anonymous(self) -> bool:
        """Whether its value is all that tells it from others."""
        return not (self.has_name or self.id)

    @property
    def is_binary_foreground(self) -> bool:
        """Whether it may be the inside of a binary mask, which some programs save as 1 and others as 255."""
        return self.is_anonymous and self.value in (1, 255)

    @property
    def rgb(self) -> bytes:
        """Its colour as red, green and blue, each from 0 to 255."""
        return bytes.fromhex(self.color[1:])

    def in_color(self, rgb: Iterable[int]) -> "Structure":
        """The inverse of `rgb`."""
        return replace(self, color=f"#{bytes(rgb).hex()}")


def free_value(structures: Sequence[Structure], ignore: int | None = None) -> int:
    """The lowest label value that no structure has, and that is not `ignore`."""
    return min(set(range(1, len(structures) + 3)) - {ignore, *(each.value for each in structures)})


def label_type(structures: Iterable[Structure]) -> np.dtype[np.generic]:
    """The smallest integer type that holds these structures' values."""
    return np.min_scalar_type(max((structure.value for structure in structures), default=0))


@dataclass(frozen=True, eq=False)
class Mask:
    """One structure's value per voxel, with 0 for the background."""

    labels: Array = field(repr=False)
    geometry: Geometry
    structures: tuple[Structure, ...]
    path: Path | None = None
    notes: tuple[str, ...] = ()
    layers: tuple[Array, ...] = field(default=(), repr=False)
    """Only if structures overlap: label maps that each hold some of them whole. Sizes, scores and exports use these."""
    provenance: Provenance = field(default_factory=Provenance, repr=False)
    scan_path: Path | None = field(default=None, repr=False)
    """The scan that it lies on, which it must never replace."""

    def __post_init__(self) -> None:
        """Tie each new quality estimate to the voxels that it was made for."""
        authors = self.provenance.authors
        if new := {value: each for value, each in authors.items() if each.quality is not None and each.voxels is None}:
            counts = self._counts()
            tied = {value: replace(each, voxels=counts[value]) for value, each in new.items()}
            object.__setattr__(self, "provenance", replace(self.provenance, authors={**authors, **tied}))

    @property
    def model(self) -> str:
        """The name of the model that predicted it. Empty if none did."""
        return self.provenance.model

    @property
    def quality(self) -> dict[str, int]:
        """From 0 to 100, the Dice that the model expects of each structure that it found and nobody has edited."""
        authors = {each: self.provenance.authors.get(each.value) for each in self.structures}
        estimates = {
            each: (author.quality, author.voxels)
            for each, author in authors.items()
            if author and author.quality is not None and not author.edited
        }
        counts = self._counts() if estimates else Counter()
        return {each.name: own for each, (own, voxels) in estimates.items() if 0 < counts[each.value] == voxels}

    @property
    def cut_off(self) -> dict[str, bool]:
        """Whether each structure reaches the edge of the image, so that its size is only that of a part."""
        at_edge = {value for layer in self.layers or (self.labels,) for value in values_at_edge(layer)}
        return {each.name: each.value in at_edge for each in self.structures}

    @property
    def absent(self) -> tuple[Structure, ...]:
        """Those that a person has marked as not in the scan. Any other that has no voxels is just not annotated."""
        marked = {value for value, author in self.provenance.authors.items() if author.absent}
        empty = marked - self._counts().keys() if marked else marked
        return tuple(each for each in self.structures if each.value in empty)

    def region(self, *values: int, box: Box = ()) -> Array:
        """Where any of these structures is, also under another. With a `box`, only that part of the grid."""
        region = np.zeros(self.labels[box].shape, bool)
        for layer, value in product(self.layers or (self.labels,), values):
            region |= layer[box] == value
        return region

    def boxes(self) -> dict[int, Box]:
        """The bounding box of each value that is drawn. Work on many structures stays within these."""
        layers = [bounding_boxes(layer) for layer in self.layers or (self.labels,)]
        values = {value for own in layers for value in own}
        return {value: box for value in values if (box := enclosing(own.get(value) for own in layers))}

    def mapped(self, change: Callable[[Array], Array], geometry: Geometry) -> "Mask":
        """On another grid, with `change` applied to its labels and to each of its layers."""
        return replace(self, labels=change(self.labels), layers=tuple(map(change, self.layers)), geometry=geometry)

    def _counts(self) -> Counter[int]:
        return sum(map(voxel_counts, self.layers or (self.labels,)), Counter())

    def counts(self) -> dict[str, int]:
        """The number of voxels of each structure."""
        counts = self._counts()
        return {each.name: counts[each.value] for each in self.structures}

    def drawn_only(self) -> "Mask":
        """Without the structures that are listed but not drawn."""
        counts = self.counts()
        return replace(self, structures=tuple(each for each in self.structures if counts[each.name]))

    def annotated_only(self) -> "Mask":
        """With just the structures that are drawn or marked absent."""
        kept = {*self.drawn_only().structures, *self.absent}
        return replace(self, structures=tuple(each for each in self.structures if each in kept))

    def sizes(self) -> tuple[dict[str, float], str]:
        """Each structure's size, and the unit: mL for volumes, mm² or pixels for 2D images."""
        each, unit = self.geometry.voxel_size
        return {name: count * each for name, count in self.counts().items()}, unit


def check_structures(structures: Iterable[Structure], max_value: int) -> None:
    """Raise ValueError unless each has a value, a name and a colour of its own kind."""
    values, names = set(), set()
    for each in structures:
        if not 0 < each.value <= max_value or not each.name.strip() or not re.fullmatch("#[0-9a-fA-F]{6}", each.color):
            raise ValueError(f"{each.name!r} needs a name, a value from 1 to {max_value} and a colour like #e8833a")
        if each.value in values or name_key(each.name) in names:
            raise ValueError(f"{each.name!r} or its value {each.value} is listed twice")
        values.add(each.value)
        names.add(name_key(each.name))
