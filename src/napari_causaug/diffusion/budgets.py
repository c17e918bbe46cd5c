"""What DreamBooth and the ControlNet take where the user says nothing. It loads no torch, so the viewer can show it."""

from dataclasses import dataclass
from typing import Literal

from napari_causaug.diffusion.cards import CARD, PAPER_BASE, STARTER, base_folder
from napari_causaug.plan.settings import TuningSettings

Kind = Literal["adapt", "control"]


@dataclass(frozen=True)
class Budget:
    """Of one stage."""

    steps: int
    batch: int
    rate: float


_COMPACT = {"adapt": Budget(500, 16, 1e-3), "control": Budget(2500, 16, 3e-3)}
_FULL_SIZE = {"adapt": Budget(10_000, 2, 2e-6), "control": Budget(10_000, 8, 1e-5)}
"""The batches and rates are DGInStyle's, which the paper builds on."""


def usual_base(device: str) -> str:
    """That for a kind of device."""
    return PAPER_BASE if device == "cuda" else STARTER


def usual_budget(kind: Kind, base: str) -> Budget:
    """That for the base model with this name."""
    folder = base_folder(base)
    return (_COMPACT if folder and (folder / CARD).is_file() else _FULL_SIZE)[kind]


def describe(kind: Kind, settings: TuningSettings, base: str) -> str:
    """What the stage will do on `base`."""
    usual = usual_budget(kind, base)
    length = f"{settings.minutes:g} minutes" if settings.minutes else f"{settings.steps or usual.steps:,} steps"
    return f"{length}, at {settings.batch or usual.batch} slices a step"
