"""The `.clicks` file: a zip of a JSON card and an ONNX graph, whose weights also serve further training."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from napari_causaug.errors import reading
from napari_causaug.imaging.geometry import Array
from napari_causaug.inference.model import READY_FOLDER, onnx_session, read_part
from napari_causaug.versioned import Versioned

CLICKS_SUFFIX = ".clicks"
READY_CLICKS = READY_FOLDER / f"general{CLICKS_SUFFIX}"


class ClickCard(Versioned):
    """`card.json` of a click model."""

    kind_of_file = "click model"

    slices: int = Field(multiple_of=8, ge=8, le=128)
    """Of the network's grid."""
    training: dict[str, object] = {}
    data: str = ""
    credit: str = ""
    licence: str = ""


@dataclass(frozen=True, eq=False)
class ClickModel:
    """A network that answers prompts. Load it once for many."""

    path: Path
    card: ClickCard
    graph: bytes = field(repr=False)

    @classmethod
    def load(cls, path: str | Path = READY_CLICKS) -> "ClickModel":
        """The ready one, or a `.clicks` file."""
        path = Path(path)
        return cls(path, ClickCard.parse(read_part(path, "card.json"), path), read_part(path, "network.onnx"))

    @cached_property
    def _session(self) -> Any:
        return onnx_session(self.graph)

    def logits(self, image: Array, mask: Array, marks: Array) -> Array:
        """Of one window, in the shape of its `image` and its `mask` so far. `marks` is (kind, slice, row, column)."""
        inputs = {"image": image[None, None], "mask": mask[None, None], "marks": marks[None]}
        with reading(self.path, "a click model"):
            return np.asarray(self._session.run(None, inputs)[0]).reshape(image.shape)
