"""What is kept beside diffusers' own files, and how prompts are worded. Loads no torch."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from napari_causaug.data.style_set import Drawing
from napari_causaug.errors import CausaugError, reading
from napari_causaug.hashing import network_key
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.terms import Plane
from napari_causaug.inference.model import READY_FOLDER
from napari_causaug.plan.settings import CONTROLNET_ONLY, SamplerSettings
from napari_causaug.versioned import Versioned

CARD = "causaug.json"
STARTER = "starter"
PAPER_BASE = "Nihirc/Prompt2MedImage"
READY_CONTROLNET = READY_FOLDER / "starter-abdomen"
READY = "ready"
READY_GENERATOR = READY_FOLDER / "generator"


class BaseCard(Versioned):
    """Marks a compact base model, which knows only the words of its captions."""

    words: tuple[str, ...]
    resolution: int
    data: str = ""
    credit: str = ""
    licence: str = ""
    training: dict[str, object] = {}


class GeneratorCard(Versioned):
    """Of a generator that draws a slice's own anatomy in another look."""

    kind: Literal["learn"] = "learn"
    looks: tuple[str, ...]
    """The words that prompt for them, in the order of the U-Net's class embeddings."""
    resolution: int
    plane: Plane = "acquired"
    data: str = ""
    limits: str = ""
    credit: str = ""
    licence: str = ""
    training: dict[str, object] = {}

    def look_in(self, prompt: str) -> str:
        """The one look that `prompt` names."""
        named = [each for each in self.looks if words_of(each)[0] in words_of(prompt)]
        if len(named) != 1:
            raise CausaugError(f'The prompt "{prompt}" must name one of these looks: {", ".join(self.looks)}.')
        return named[0]


class TunedCard(Versioned):
    """Of an adapted U-Net or a ControlNet."""

    kind: str
    base: str
    structures: tuple[Structure, ...]
    plane: Plane
    anatomy: str
    condition: Literal["mask", "content"] = "mask"
    credit: str = ""
    licence: str = ""
    training: dict[str, object] = {}

    @classmethod
    def of_folder(cls, folder: Path, kind: str) -> "TunedCard":
        """The card in `folder`, which must be the output of the stage `kind`: adapt or control."""
        if not (folder / CARD).is_file() or (card := cls.read(folder / CARD)).kind != kind:
            also = " or `learn`" if kind == "control" else ""
            cause = f"is not the output of `causaug diffusion {kind}`{also}" if folder.exists() else "does not exist"
            raise CausaugError(f"{folder} {cause}.")
        return card

    @classmethod
    def base_of(cls, folder: Path | None) -> str:
        """The base that the network in `folder` was trained on; empty if there is none."""
        with suppress(CausaugError):
            return cls.read(folder / CARD).base if folder else ""
        return ""


def absolute_base(name: str) -> str:
    """The name by which a base model is found from any working folder."""
    return str(Path(name).absolute()) if name != STARTER and Path(name).is_dir() else name


def is_learned(folder: Path) -> bool:
    """Whether it holds a learned generator, and not a ControlNet or nothing."""
    if not (folder / CARD).is_file():
        return False
    with reading(folder / CARD, "a file of napari-causaug"):
        return bool(json.loads((folder / CARD).read_bytes()).get("kind") == "learn")


def generator_folder(name: Path | None, settings: SamplerSettings) -> Path:
    """That of `ready`, `starter` or a folder. Without a name it is `ready`, unless `settings` are a ControlNet's."""
    given = [each for each in CONTROLNET_ONLY if getattr(settings, each) != SamplerSettings.model_fields[each].default]
    name = name or Path(STARTER if given else READY)
    folder = {STARTER: READY_CONTROLNET, READY: READY_GENERATOR}.get(str(name), name)
    if given and is_learned(folder):
        raise CausaugError(f"{name} is a learned generator, which takes no {given[0].replace('_', ' ')}.")
    return folder


NETWORK_PARTS = ("unet", "vae", "text_encoder")
NO_MAPPING = sys.platform == "win32"
"""There, a file of weights cannot be replaced or deleted while it is mapped into memory."""


def base_folder(name: str) -> Path | None:
    """Where a base model lies, without fetching it."""
    if name == STARTER:
        return READY_FOLDER / STARTER
    if name and Path(name).is_dir():
        return Path(name)
    if not is_hub_name(name):
        return None
    import huggingface_hub  # Slow to import.

    with suppress(ValueError):
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, "model_index.json"), str):
            # Another program may have fetched this file alone.
            folder = Path(cached).parent
            weights = ([*folder.glob(f"{part}/*.safetensors"), *folder.glob(f"{part}/*.bin")] for part in NETWORK_PARTS)
            return (
                folder
                if all(weights) and all((folder / part).is_dir() for part in ("tokenizer", "scheduler"))
                else None
            )
    return None


def is_hub_name(name: str) -> bool:
    """Whether `name` has the form OWNER/MODEL."""
    return not (Path(name).is_absolute() or name.count("/") != 1 or name.startswith("."))


def base_key(name: str) -> str:
    """What identifies a base model: the content of a folder, wherever that lies, or a hub name."""
    folder = base_folder(name) if name == STARTER or Path(name).is_dir() else None
    return network_key(folder) if folder else name


def default_guidance(base: Path | None) -> float:
    """A compact base needs less than Stable Diffusion."""
    return 3.0 if base and (base / CARD).is_file() else 7.5


def drawing_of(settings: SamplerSettings, generator: Path) -> Drawing:
    """The way in which these settings draw."""
    if is_learned(generator):
        return Drawing(base="", sampler="learned", sampling_steps=0, guidance=1, precision=settings.precision)
    base = settings.base or TunedCard.base_of(generator)
    return Drawing(
        base=base_key(base),
        sampler=settings.sampler,
        sampling_steps=settings.sampling_steps,
        guidance=settings.guidance or default_guidance(base_folder(base)),
        precision=settings.precision,
    )


def words_of(prompt: str) -> list[str]:
    """In lower case, with X-ray as one word however it is spelt."""
    return re.findall(r"x-?ray|[^\W_]+", prompt.lower().replace("xray", "x-ray"))


def slice_prompt(plane: str, anatomy: str, names: Sequence[str], modality: str = "") -> str:
    """As in the paper: "axial liver spleen MRI", "sagittal lumbar spine CT", "chest X-ray left lung right lung".

    Names with a number in them, such as L4, mean little to a text encoder, so the anatomy stands in.
    """
    named = "" if any(character.isdigit() for name in names for character in name) else " ".join(names)
    parts = (anatomy, modality, named) if "x-ray" in words_of(modality) else (plane, named or anatomy, modality)
    return " ".join(part for part in parts if part)
