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

from napari_causaug.errors import CausaugError, reading
from napari_causaug.files import append_line, atomic, read_lines
from napari_causaug.imaging.frame import Frame
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.slicing import Slicing
from napari_causaug.project.slices import Slices
from napari_causaug.project.versioned import Versioned


class SetCard(Versioned):
    generator: str
    """A hash of the ControlNet that drew last. Images of an earlier one are no longer part of the set."""
    structures: tuple[Structure, ...]
    slicing: Slicing


class Styled(BaseModel):
    id: str = Field(pattern=r"^[0-9a-f]+$")
    generator: str
    case: str
    content: str
    """The scan and mask that it was drawn for. After an edit it no longer pairs with them."""
    slice: int
    slices: int
    prompt: str
    seed: int
    frame: Frame
    score: float = 0
    """How well it kept its mask, from 0 to 1."""
    dropped: Literal["blank", "not finite"] | None = None


@dataclass(frozen=True)
class StyleSet:
    folder: Path

    @property
    def exists(self) -> bool:
        return (self.folder / "set.json").is_file()

    @property
    def card(self) -> SetCard:
        if not self.exists:
            raise CausaugError(f"{self.folder} is not a style set; make one with `causaug diffusion generate`.")
        return SetCard.read(self.folder / "set.json")

    def entries(self) -> list[Styled]:
        with reading(self.folder, "a style set"):
            found = [
                Styled.model_validate(row)
                for index in sorted(self.folder.glob("index-*.jsonl"))
                for row in read_lines(index)
            ]
        generator = self.card.generator
        return list({each.id: each for each in found if each.generator == generator}.values())

    def add(self, entry: Styled, image: Array, classes: Array, shard: int = 0) -> None:
        if not entry.dropped:
            for path, pixels in ((self.image_file(entry), image), (self._mask_file(entry), classes)):
                with atomic(path) as draft:
                    Image.fromarray(pixels).save(draft, "PNG", compress_level=1)
        append_line(self.folder / f"index-{shard}.jsonl", entry.model_dump())

    def image_file(self, entry: Styled) -> Path:
        return self.folder / "images" / f"{entry.id}.png"

    def _mask_file(self, entry: Styled) -> Path:
        return self.folder / "masks" / f"{entry.id}.png"

    def image(self, entry: Styled) -> Array:
        return _pixels(self.image_file(entry))

    def classes(self, entry: Styled) -> Array:
        """The mask that the image was drawn from."""
        return _pixels(self._mask_file(entry))

    def rejected(self) -> set[str]:
        return {path.name for path in self.folder.glob("rejected/*")}

    def reject(self, entry: Styled, rejected: bool = True) -> None:
        mark = self.folder / "rejected" / entry.id
        if rejected:
            with atomic(mark) as draft:
                draft.touch()
        else:
            mark.unlink(missing_ok=True)

    def twins(self, cases: Sequence[Slices], min_score: float) -> dict[tuple[Slices, int], list[Styled]]:
        """The images that may be trained on, for each (case, slice)."""
        rejected, by_content = self.rejected(), {(case.content, len(case)): case for case in cases}
        found = defaultdict(list)
        for each in sorted(self.entries(), key=lambda each: each.id):
            case = by_content.get((each.content, each.slices))
            if case is not None and not each.dropped and each.score >= min_score and each.id not in rejected:
                found[case, each.slice].append(each)
        return dict(found)


def _pixels(path: Path) -> Array:
    with reading(path, "a PNG"), Image.open(path) as picture:
        return np.array(picture)
