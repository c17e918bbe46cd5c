"""A style set: generated images of training slices, with what made each.

It is a folder of `set.json`, `images/`, `masks/`, one `index-N.jsonl` for each process that generated, and an
empty `rejected/ID` for each image that the user turned down.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from napari_causaug.data.slices import Slices
from napari_causaug.errors import CausaugError, reading
from napari_causaug.files import append_line, atomic, read_lines
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.slicing import Slicing
from napari_causaug.versioned import Versioned


class Drawing(BaseModel):
    """All that decides an image, beside its generator, mask, prompt and seed."""

    base: str
    sampler: str
    sampling_steps: int
    guidance: float
    precision: str


class SetCard(Versioned):
    """`set.json`."""

    kind_of_file = "style set"

    generator: str
    """A hash of the generator that drew last. Images of an earlier one are no longer part of the set."""
    structures: tuple[Structure, ...]
    slicing: Slicing
    drawings: tuple[Drawing, ...] = ()
    """Each way in which images were drawn. Version 1 did not record its one way."""
    drawing: int = 0
    """Which of them drew last. Images of another are no longer part of the set either."""
    precision: str = ""
    """The type that the last images were computed in."""


class Styled(BaseModel):
    """One generated image: a row of an index."""

    id: str = Field(pattern=r"^[0-9a-f]+$")
    generator: str
    drawing: int = 0
    case: str
    content: str
    """The scan and mask that it was drawn for. After an edit it no longer pairs with them."""
    slice: int
    slices: int
    prompt: str
    seed: int
    frame: Crop
    score: float = 0
    """How well it kept its mask, from 0 to 1."""
    dropped: Literal["blank", "not finite"] | None = None

    def is_of(self, card: SetCard) -> bool:
        """Whether it was drawn in the card's way."""
        return (self.generator, self.drawing) == (card.generator, card.drawing)

    def shows_the_same(self, other: "Styled") -> bool:
        """Whether both are of one case, slice and prompt. More cases can change how thickly a scan is sliced."""
        return (
            self.prompt == other.prompt
            and (self.case == other.case or self.content == other.content)
            and any(
                (2 * one.slice + 1) * two.slices // (2 * one.slices) == two.slice
                for one, two in ((self, other), (other, self))
            )
        )


@dataclass(frozen=True)
class StyleSet:
    """The style set in `folder`, which need not exist yet."""

    folder: Path

    @property
    def exists(self) -> bool:
        """Whether anything has been generated here."""
        return self.card_file.is_file()

    @property
    def card_file(self) -> Path:
        """`set.json`."""
        return self.folder / "set.json"

    @property
    def card(self) -> SetCard:
        """Read afresh."""
        if not self.exists:
            raise CausaugError(f"{self.folder} is not a style set; make one with `causaug diffusion generate`.")
        return SetCard.read(self.card_file)

    def history(self) -> list[Styled]:
        """Every image that was ever drawn."""
        with reading(self.folder, "a style set"):
            found = [
                Styled.model_validate(row)
                for index in sorted(self.folder.glob("index-*.jsonl"))
                for row in read_lines(index)
            ]
        return list({each.id: each for each in found}.values())

    def entries(self) -> list[Styled]:
        """The images that make up the set now."""
        card = self.card
        return [each for each in self.history() if each.is_of(card)]

    def holds(self, entry: Styled) -> bool:
        """Whether none of its files is gone."""
        return bool(entry.dropped) or (self.image_file(entry).is_file() and self._mask_file(entry).is_file())

    def usable(self, min_score: float) -> list[Styled]:
        """The images that are good enough to train on, and that nobody has rejected."""
        rejected = self.rejected()
        kept = (each for each in self.entries() if not each.dropped and each.score >= min_score)
        return sorted((each for each in kept if each.id not in rejected), key=lambda each: each.id)

    def add(self, entry: Styled, image: Array, classes: Array, shard: int = 0) -> None:
        """Store a uint8 image and the classes that it was drawn from, in the index of the process `shard`."""
        if not entry.dropped:
            for path, pixels in ((self.image_file(entry), image), (self._mask_file(entry), classes)):
                with atomic(path) as draft:
                    Image.fromarray(pixels).save(draft, "PNG", compress_level=1)
        append_line(self.folder / f"index-{shard}.jsonl", entry.model_dump())

    def image_file(self, entry: Styled) -> Path:
        """The PNG of an entry."""
        return self.folder / "images" / f"{entry.id}.png"

    def _mask_file(self, entry: Styled) -> Path:
        return self.folder / "masks" / f"{entry.id}.png"

    def image(self, entry: Styled) -> Array:
        """uint8 (row, column), within the entry's crop."""
        return _pixels(self.image_file(entry))

    def classes(self, entry: Styled) -> Array:
        """The mask that the image was drawn from."""
        return _pixels(self._mask_file(entry))

    def rejected(self) -> set[str]:
        """The ids of the images that the user has turned down."""
        return {path.name for path in self.folder.glob("rejected/*")}

    def reject(self, entry: Styled, rejected: bool = True) -> None:
        """Turn an image down, or take that back, for the earlier images that it took the place of too."""
        marks = self.folder / "rejected"
        if rejected:
            with atomic(marks / entry.id) as draft:
                draft.touch()
            return
        for each in (entry, *self._turned_down()):
            beside = (each.generator, each.drawing, each.content) == (entry.generator, entry.drawing, entry.content)
            if each is entry or (each.shows_the_same(entry) and not beside):
                (marks / each.id).unlink(missing_ok=True)

    def _turned_down(self) -> list[Styled]:
        rejected = self.rejected()
        return [each for each in self.history() if each.id in rejected]

    def carry_rejections(self, newcomers: Sequence[Styled]) -> int:
        """Reject those that show a case, slice and prompt that the user has turned down before, and count them."""
        earlier = self._turned_down()
        again = [new for new in newcomers if any(map(new.shows_the_same, earlier))]
        for each in again:
            self.reject(each)
        return len(again)

    def styled_views(self, cases: Sequence[Slices], min_score: float) -> dict[tuple[Slices, int], list[Styled]]:
        """The images that may be trained on, for each (case, slice)."""
        by_content = {(case.content, len(case)): case for case in reversed(cases)}  # A reslicing comes later.
        found = defaultdict(list)
        for each in self.usable(min_score):
            case = by_content.get((each.content, each.slices))
            if case is not None:
                found[case, each.slice].append(each)
        return dict(found)


def _pixels(path: Path) -> Array:
    with reading(path, "a PNG"), Image.open(path) as picture:
        return np.array(picture)
