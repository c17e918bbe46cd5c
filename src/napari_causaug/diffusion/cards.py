"""What is kept beside diffusers' own files, and how prompts are worded. Loads no torch."""

import re
from collections.abc import Sequence
from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.terms import Plane
from napari_causaug.inference.model import READY_FOLDER
from napari_causaug.project.versioned import Versioned

CARD = "causaug.json"
STARTER = "starter"
PAPER_BASE = "Nihirc/Prompt2MedImage"
READY_CONTROLNET = READY_FOLDER / "starter-abdomen"


class BaseCard(Versioned):
    """Marks a compact base model, which knows only the words of its captions."""

    words: tuple[str, ...]
    resolution: int
    data: str = ""
    credit: str = ""
    licence: str = ""
    training: dict[str, object] = {}


class TunedCard(Versioned):
    """Of an adapted U-Net or a ControlNet."""

    kind: str
    base: str
    structures: tuple[Structure, ...]
    plane: Plane
    anatomy: str
    credit: str = ""
    licence: str = ""
    training: dict[str, object] = {}

    @classmethod
    def of_folder(cls, folder: Path, kind: str) -> "TunedCard":
        if not (folder / CARD).is_file() or (card := cls.read(folder / CARD)).kind != kind:
            raise CausaugError(f"{folder} is not the output of `causaug diffusion {kind}`.")
        return card


def refuse_foreign_folder(folder: Path) -> None:
    """Saving replaces the whole folder, so it must be empty or an earlier output."""
    if folder.exists() and (folder.is_file() or (any(folder.iterdir()) and not (folder / CARD).is_file())):
        raise CausaugError(f"{folder} holds other files; choose a new or empty folder for the output.")


def words_of(prompt: str) -> list[str]:
    return re.findall(r"x-?ray|[^\W_]+", prompt.lower().replace("xray", "x-ray"))


def slice_prompt(plane: str, anatomy: str, names: Sequence[str], modality: str = "") -> str:
    """As in the paper: "axial liver spleen MRI", "sagittal lumbar spine CT", "chest X-ray left lung right lung".

    Names with a number in them, such as L4, mean little to a text encoder, so the anatomy stands in.
    """
    named = "" if any(character.isdigit() for name in names for character in name) else " ".join(names)
    parts = (anatomy, modality, named) if "x-ray" in words_of(modality) else (plane, named or anatomy, modality)
    return " ".join(part for part in parts if part)
