"""What a job can be asked to do. Loads no torch; `stages` runs them."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from napari_causaug.diffusion.cards import absolute_base
from napari_causaug.imaging.terms import Modality
from napari_causaug.plan.settings import (
    AdaptSettings,
    ClickSettings,
    ControlSettings,
    Device,
    GenerateSettings,
    LearnSettings,
    PretrainSettings,
    Settings,
    TrainSettings,
)


class _Spec(Settings):
    output: Path

    @property
    def device(self) -> Device:
        """The one to queue for."""
        device: Device = self.settings.device  # type: ignore[attr-defined]
        return device

    def with_paths(self, change: Callable[[Path], Path]) -> Self:
        """A copy with `change` applied to every path, also within tuples."""

        def changed(value: object) -> object:
            if isinstance(value, tuple):
                return tuple(map(changed, value))
            return change(value) if isinstance(value, Path) else value

        return self.model_copy(update={name: changed(value) for name, value in self})

    def resolved(self) -> Self:
        """The same stage from any working folder."""
        spec, settings = self.with_paths(Path.resolve), getattr(self, "settings", None)
        if settings and (base := getattr(settings, "base", None)):
            return spec.model_copy(update={"settings": settings.changed(base=absolute_base(base))})
        return spec


class Train(_Spec):
    """Train a segmenter on the dataset or project `source`, perhaps with the style set `styles`."""

    stage: Literal["train"] = "train"
    source: Path
    settings: TrainSettings
    styles: Path | None = None
    parent: Path | None = None
    """The model file that `start_from` names."""
    unlabelled: tuple[Path, ...] = ()
    """Files and folders of scans without masks."""
    fold: tuple[int, int] | None = None
    """Its number from 0, and how many there are: that share of the subjects validates, whatever their split."""


class Learn(_Spec):
    """Learn a generator from the scans of `source`, a project's cases without masks among them, and `unlabelled`."""

    stage: Literal["learn"] = "learn"
    source: Path
    unlabelled: tuple[Path, ...]
    parent: Path | None
    """The generator that it starts from."""
    settings: LearnSettings


class TuneClicks(_Spec):
    """Tune the ready click model on the approved masks of `source`."""

    stage: Literal["clicks"] = "clicks"
    source: Path
    settings: ClickSettings


class Pretrain(_Spec):
    """Train a compact base model on (scan, caption) pairs."""

    stage: Literal["pretrain"] = "pretrain"
    scans: tuple[tuple[Path, str], ...]
    settings: PretrainSettings


class Adapt(_Spec):
    """DreamBooth: fine-tune the base's U-Net on the slices of `source`."""

    stage: Literal["adapt"] = "adapt"
    source: Path
    settings: AdaptSettings


class Control(_Spec):
    """Train a ControlNet against the `adapted` U-Net, or without one against the base's own."""

    stage: Literal["control"] = "control"
    source: Path
    adapted: Path | None
    settings: ControlSettings


class Generate(_Spec):
    """Draw a style set for the masks of `source`."""

    stage: Literal["generate"] = "generate"
    source: Path
    controlnet: Path
    """Or a learned generator."""
    settings: GenerateSettings


class Segment(_Spec):
    """Segment a batch of scans into the folder `output`."""

    stage: Literal["segment"] = "segment"
    scans: tuple[Path, ...]
    model: Path | None = None
    modality: Modality | None = None
    series: int | None = None
    frame: int | None = None
    names: tuple[str, ...] = ()
    """Of each scan's case. Without them, the paths name the cases."""
    modalities: tuple[Modality | None, ...] = ()
    """Of each scan, if a project says."""
    structures: tuple[str, ...] = ()
    """Those to keep, if not all."""
    project: Path | None = None
    """In the place of `scans`: its cases get their masks there."""

    @property
    def device(self) -> Device:
        """A batch queues for the CPU."""
        return "cpu"


StageSpec = Annotated[
    Train | Learn | TuneClicks | Pretrain | Adapt | Control | Generate | Segment, Field(discriminator="stage")
]
