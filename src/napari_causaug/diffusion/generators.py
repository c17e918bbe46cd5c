"""The one interface to both kinds of generator: a learned one, and a ControlNet with its base model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from napari_causaug.diffusion.cards import is_learned
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.terms import Plane
from napari_causaug.plan.settings import SamplerSettings


class Prompted(Protocol):
    """What slices are framed and prompted for."""

    @property
    def resolution(self) -> int:
        """The side of its images, in pixels."""

    @property
    def frames_table(self) -> bool:
        """Whether a CT's table is in the square that it sees."""

    def prompt_for(self, plane: str, anatomy: str, names: Sequence[str], modality: str = "") -> str:
        """The prompt for a slice that shows the structures with these `names`."""


class Generator(Prompted, Protocol):
    """Draws slices that fit their masks."""

    plane: Plane
    anatomy: str
    batch: int
    precision: str

    def class_table(self, structures: Sequence[Structure]) -> Array:
        """Its own class for the background and for each of `structures`."""

    def name_unknown_words(self, prompts: Sequence[str]) -> None:
        """Tell the user which words of the prompts will have no effect."""

    def __call__(self, images: Array, classes: Array, prompts: Sequence[str], seeds: Sequence[int]) -> Array:
        """Grey float32 images from 0 to 1, one for each (uint8 image, class map, prompt, seed)."""


def open_generator(folder: Path, settings: SamplerSettings, local_rank: int = 0) -> Generator:
    """That which `folder` holds. Each kind's libraries take seconds to load."""
    if is_learned(folder):
        from napari_causaug.diffusion.learned import LearnedGenerator

        return LearnedGenerator(folder, settings, local_rank)
    from napari_causaug.diffusion.sampler import DiffusionSampler

    return DiffusionSampler(folder, settings, local_rank)
