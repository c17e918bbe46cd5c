"""Every setting, declared once. Options, forms and the project file derive from these models."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import Plane
from napari_causaug.project.catalog import METHODS, STYLES

DEFAULT_MINUTES = 10.0

Device = Literal["auto", "cpu", "cuda", "mps"]


def explain(error: ValidationError) -> str:
    """The first fault, with the setting's name and the value that was given."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    place = ".".join(map(str, fault["loc"]))
    given = f" (got {fault['input']!r})" if isinstance(fault["input"], str | int | float) else ""
    return f"{place}: {message[0].lower()}{message[1:]}{given}" if place else message


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Like the constructor, but a wrong value gets one sentence."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise CausaugError(f"Wrong setting, {explain(error)}.") from error

    def changed(self, **values: Any) -> Self:
        """A copy with these values. A new budget replaces the old one, in either unit."""
        kept = self.model_dump(exclude_unset=True, exclude={"minutes", "steps"} if {"minutes", "steps"} & {*values} else None)
        return self.of(**kept | values)


class LoopSettings(Settings):
    """What every stage that learns has in common."""

    minutes: Annotated[float, Field(gt=0, le=100_000)] | None = Field(
        None, description="Time for the whole run, in minutes. 10 unless steps are given."
    )
    steps: Annotated[int, Field(ge=1, le=100_000_000)] | None = Field(
        None, description="Train for this many steps instead; the result is then repeatable."
    )
    seed: int = Field(0, ge=0, le=2**31 - 1, description="Decides every random draw.")
    batch: Annotated[int, Field(ge=1, le=4096)] | None = Field(
        None, description="Slices in a step, over all GPUs. Lower it if memory runs out."
    )
    learning_rate: Annotated[float, Field(gt=0)] | None = Field(
        None, description="The peak rate, if not the stage's own."
    )
    checkpoint_every: Annotated[int, Field(ge=1)] | None = Field(
        None, description="Steps between checkpoints, if not by the clock."
    )
    device: Device = Field("auto", description="Where to compute; auto takes a GPU if there is one.")

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.minutes and self.steps:
            raise ValueError("give minutes or steps, not both")
        return self

    @property
    def seconds(self) -> float | None:
        return None if self.steps else 60 * (self.minutes or DEFAULT_MINUTES)


class TrainSettings(LoopSettings):
    """Training a segmenter."""

    method: str = Field("causal", description=f"How to learn: {', '.join(METHODS)}.")
    style: tuple[str, ...] = Field(
        ("tissue",), min_length=1, description=f"How slices are restyled: {', '.join(STYLES)}."
    )
    recipe: Literal["fast", "paper"] = Field("fast", description="The network and its schedule.")
    plane: Plane = Field("acquired", description="The plane in which scans are sliced.")
    start_from: str | None = Field(None, description="A model to improve: a ready model's name, or a file.")
    source_weight: float = Field(1, ge=0, le=100, description="Weight of the loss on the source slice.")
    style_weight: float = Field(1, ge=0, le=100, description="Weight of the loss on the restyled slice.")
    consistency_weight: Annotated[float, Field(ge=0, le=100)] | None = Field(
        None, description="Weight of InfoNCE or KL, if not the recipe's own."
    )

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str) -> str:
        if method not in METHODS:
            raise ValueError(f"choose one of {', '.join(METHODS)}")
        return method

    @field_validator("style")
    @classmethod
    def _known_styles(cls, styles: tuple[str, ...]) -> tuple[str, ...]:
        for style in styles:
            if style not in STYLES:
                raise ValueError(f"there is no style {style!r}; choose from {', '.join(STYLES)}")
        return tuple(dict.fromkeys(styles))

    @model_validator(mode="after")
    def _some_loss(self) -> Self:
        if not (self.source_weight or self.style_weight):
            raise ValueError("source_weight and style_weight cannot both be 0")
        return self
