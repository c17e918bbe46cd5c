"""Every setting, declared once. Options, forms and the project file derive from these models."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.terms import Plane
from napari_causaug.plan.catalog import METHODS, STYLES
from napari_causaug.plan.registry import MethodEntry, StyleEntry

DEFAULT_MINUTES = 10.0

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]

_Device = Annotated[Device, Field(description="Where to compute; auto takes a GPU if there is one.")]
_Precision = Annotated[
    Precision, Field(description="The type to compute in; auto takes the fastest that the device has.")
]
_Plane = Annotated[Plane, Field(description="The plane in which scans are sliced.")]


@dataclass(frozen=True, eq=False)
class _Choices:
    """Help that lists other packages' names too. cyclopts reads it only for a command that has the option."""

    text: str
    names: Iterable[str]

    @property
    def description(self) -> str:
        return f"{self.text}: {', '.join(self.names)}."


def explain(error: ValidationError) -> str:
    """The first fault, with the setting's name and the value that was given."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    place = ".".join(map(str, fault["loc"]))
    given = f" (got {fault['input']!r})" if isinstance(fault["input"], str | int | float) else ""
    return f"{place}: {message[0].lower()}{message[1:]}{given}" if place else message


class Settings(BaseModel):
    """Frozen and checked. It remembers which values were given, so that files hold only those."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, validate_by_name=True)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Like the constructor, but a wrong value gets one sentence."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise CausaugError(f"Wrong setting, {explain(error)}.") from error

    def changed(self, **values: Any) -> Self:
        """A copy with these values. A new budget replaces the old one, in either unit."""
        replaced = {"minutes", "steps"} if {"minutes", "steps"} & {*values} else set()
        kept = {name: getattr(self, name) for name in self.model_fields_set - replaced}
        return self.of(**kept | values)

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that shape the result."""
        values = self.model_dump(mode="json", exclude={"checkpoint_every", "device", "start_from", "base"})
        # Like the device, an automatic precision is the computer's choice, and a run may go on elsewhere.
        return {name: value for name, value in values.items() if (name, value) != ("precision", "auto")}

    @property
    def used(self) -> dict[str, Any]:
        """`identity` without what these very settings leave unused, and with two spellings of one thing made one."""
        return self.identity


class LoopSettings(Settings):
    """What every stage that learns has in common."""

    minutes: Annotated[float, Field(gt=0, le=100_000)] | None = Field(
        None, description="Time for the whole run, in minutes. For a segmenter, 10 unless steps are given."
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
    device: _Device = "auto"
    precision: _Precision = "auto"

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.minutes and self.steps:
            raise ValueError("give minutes or steps, not both")
        return self

    @property
    def seconds(self) -> float | None:
        """The budget in time, or None if it is one of steps."""
        return None if self.steps else 60 * (self.minutes or DEFAULT_MINUTES)


class TrainSettings(LoopSettings):
    """Training a segmenter. Any method's or style's name is valid, so that files open without its package."""

    method: Annotated[str, _Choices("How to learn", METHODS)] = Field("causal", description="How to learn.")
    style: Annotated[tuple[str, ...], _Choices("How slices are restyled", STYLES)] = Field(
        ("tissue",), min_length=1, description="How slices are restyled."
    )
    recipe: Literal["fast", "paper"] = Field("fast", description="The network and its schedule.")
    plane: _Plane = "acquired"
    kind: Literal["auto", "organ", "lesion", "row"] = Field(
        "auto", description="What the structures are; a row is of like things in order, such as vertebrae."
    )
    orientation: Literal["auto", "upright", "any"] = Field(
        "auto", description="any learns every turn and mirror image; auto takes it for lesions and oblique stacks."
    )
    pixel_mm: Annotated[float, Field(ge=0.001, le=50)] | None = Field(
        None, description="The size of the model's pixels, in mm, if not the plan's."
    )
    network: Literal["auto", "compact", "large"] = Field(
        "auto", description="That of the recipe fast; auto takes large with a CUDA GPU."
    )
    use_unlabelled: bool = Field(False, description="In a project: also learn from the cases without masks.")
    start_from: str | None = Field(
        None, alias="from", description="A model to improve: a ready model's name, or a file."
    )
    min_style_score: float = Field(
        0.1, ge=0, le=1, description="Diffusion images that kept their mask less well are left out."
    )
    source_weight: float = Field(1, ge=0, le=100, description="Weight of the loss on the source slice.")
    style_weight: float = Field(1, ge=0, le=100, description="Weight of the loss on the restyled slice.")
    consistency_weight: Annotated[float, Field(ge=0, le=100)] | None = Field(
        None, description="Weight of InfoNCE or KL, if not the recipe's own."
    )

    @field_validator("style", mode="before")
    @classmethod
    def _one_style(cls, styles: object) -> object:
        return [styles] if isinstance(styles, str) else styles

    @field_validator("style")
    @classmethod
    def _each_once(cls, styles: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(styles))

    @model_validator(mode="after")
    def _some_loss(self) -> Self:
        if not (self.source_weight or self.style_weight):
            raise ValueError("source_weight and style_weight cannot both be 0")
        return self

    @property
    def identity(self) -> dict[str, Any]:
        """Without what is left to the plan, or is not asked for."""
        planned = {"kind": "auto", "orientation": "auto", "pixel_mm": None, "network": "auto", "use_unlabelled": False}
        return {name: value for name, value in super().identity.items() if (name, value) not in planned.items()}

    def check_installed(self) -> None:
        """Refuse a method or a style that no installed package registers."""
        METHODS.require(self.method)
        for name in self.style:
            STYLES.require(name)

    @property
    def method_entry(self) -> MethodEntry:
        """What the method needs and uses. One that is not installed may use anything."""
        weights = tuple(name for name in type(self).model_fields if name.endswith("_weight"))
        return METHODS.get(self.method) or MethodEntry("", "", uses_styles=True, other_weights=weights)

    @property
    def styles_used(self) -> dict[str, StyleEntry]:
        """The chosen styles that take effect. Projections are made before training, so they serve any method."""
        chosen = {name: STYLES.get(name) or StyleEntry("", "") for name in self.style}
        return {name: entry for name, entry in chosen.items() if self.method_entry.uses_styles or entry.projects}

    @property
    def projecting_styles(self) -> list[StyleEntry]:
        """Those that replace volumes by views through them."""
        return [entry for entry in self.styles_used.values() if entry.projects]

    @property
    def slicing_plane(self) -> Plane:
        """The user's plane, or else the one that a style asks for."""
        planes = (self.plane, *(entry.plane for entry in self.styles_used.values()))
        return next((plane for plane in planes if plane != "acquired"), "acquired")

    @property
    def needs_style_set(self) -> bool:
        """Whether training cannot do without one."""
        return any(entry.needs_style_set for entry in self.styles_used.values())

    @property
    def takes_style_set(self) -> bool:
        """Whether training uses one that is there."""
        return self.needs_style_set or bool(self.method_entry.optional_styles)

    @property
    def used(self) -> dict[str, Any]:
        """Leaves out the loss weights, styles and style score that the method does not heed."""
        idle = {name for name in self.identity if name.endswith("_weight")} - {*self.method_entry.weights}
        if not self.takes_style_set:
            idle.add("min_style_score")
        minutes = None if self.steps else self.minutes or DEFAULT_MINUTES
        values = self.identity | {"style": list(self.styles_used), "minutes": minutes}
        return {name: value for name, value in values.items() if name not in idle}


_BASE_HELP = "The base model: starter, a folder or a hub name. The paper's with a CUDA GPU, and else starter."


class PretrainSettings(LoopSettings):
    """Training a compact base model from unlabelled scans."""

    resolution: int = Field(96, ge=32, le=512, multiple_of=16, description="The side of its images, in pixels.")


class LearnSettings(LoopSettings):
    """Learning a generator from the source scans and from scans without masks."""

    start_from: str = Field(
        "ready", alias="from", description="The generator to start from: ready, a folder, or nothing."
    )
    plane: _Plane = "acquired"
    look: str = Field(
        "",
        pattern=r"^[^\W_]*$|^[Xx]-ray$",
        description="The word that prompts for the unlabelled scans' look, such as PET, if not their modality.",
    )


class ClickSettings(LoopSettings):
    """Tuning the click model on a project's own masks."""


class TuningSettings(LoopSettings):
    """What DreamBooth and the ControlNet's training have in common."""

    base: str | None = Field(None, description=_BASE_HELP)
    plane: _Plane = "acquired"
    anatomy: str = Field("", description="What the scans show, for prompts: abdomen, lumbar spine, chest.")


class ControlSettings(TuningSettings):
    """Training a ControlNet."""

    condition: Literal["mask", "content"] = Field(
        "mask", description="mask is the paper's; content adds the slice's edges, so that all its anatomy is kept."
    )

    @property
    def identity(self) -> dict[str, Any]:
        """Without the paper's condition, which earlier results had without saying."""
        return {name: value for name, value in super().identity.items() if (name, value) != ("condition", "mask")}


class AdaptSettings(TuningSettings):
    """DreamBooth."""

    lora: bool = Field(False, description="Train low-rank adapters, not the whole U-Net: for small GPUs.")


CONTROLNET_ONLY = ("base", "sampler", "sampling_steps", "guidance")
"""The `SamplerSettings` that a learned generator has no use for."""


class SamplerSettings(Settings):
    """Drawing images from masks."""

    base: str | None = Field(None, description="The base model, if it has moved since the ControlNet was trained.")
    sampler: Literal["fast", "paper"] = Field(
        "fast", description="paper is diffusers' own ControlNet pipeline, step for step."
    )
    sampling_steps: int = Field(20, ge=2, le=1000, description="UniPC steps for each image.")
    guidance: Annotated[float, Field(ge=1, le=30)] | None = Field(
        None, description="How hard the prompt pulls. 7.5 for Stable Diffusion, and 3 for a compact base."
    )
    seed: int = Field(0, ge=0, le=2**31 - 1, description="Decides every image.")
    batch: Annotated[int, Field(ge=1, le=4096)] | None = Field(
        None, description="Images at once. Lower it if memory runs out."
    )
    device: _Device = "auto"
    precision: _Precision = "auto"

    @property
    def used(self) -> dict[str, Any]:
        """Each image has its own seed, so the batch does not shape it."""
        return {name: value for name, value in self.identity.items() if name != "batch"}


class GenerateSettings(SamplerSettings):
    """Style Swap: a style set for every training slice."""

    modality: tuple[str, ...] = Field(
        ("CT", "MRI"),
        description="The modalities to draw; each gets a prompt built for the slice. A learned generator that lacks "
        "CT or MRI draws its own looks in their place.",
    )
    prompt: tuple[str, ...] = Field((), description="Free prompts, used as they are, beside those.")
    per_slice: int = Field(1, ge=1, le=1000, description="Images for each slice and prompt. Raise it to extend a set.")
    minutes: Annotated[float, Field(gt=0, le=100_000)] | None = Field(
        None, description="Stop after this time, with images of slices at random. The same command again adds more."
    )

    @property
    def identity(self) -> dict[str, Any]:
        """The time decides how many images there are, and not what they are."""
        return {name: value for name, value in super().identity.items() if name != "minutes"}

    @model_validator(mode="after")
    def _some_prompt(self) -> Self:
        if not (self.modality or self.prompt):
            raise ValueError("give a modality or a prompt")
        return self


_WORD = r"^[\w.,-]*$"


class Placement(Settings):
    """Where a job runs."""

    on: Literal["here", "background", "slurm"] = Field(
        "here", description="here waits for the result; background and slurm outlive the terminal."
    )
    gpus: Annotated[int, Field(ge=1, le=64)] | None = Field(
        None, description="GPUs on each node, with one process each. With the device cpu: processes."
    )
    nodes: int = Field(1, ge=1, le=1024, description="Slurm: nodes.")
    partition: str = Field("", pattern=_WORD, description="Slurm: the partition.")
    account: str = Field("", pattern=_WORD, description="Slurm: the account to charge.")
    cpus: Annotated[int, Field(ge=1)] | None = Field(None, description="Slurm: cores for each process.")
    memory: str = Field("", pattern=r"^(\d+[KMGT]?)?$", description="Slurm: memory on each node, such as 32G.")
    time_limit: int = Field(
        240, ge=1, description="Slurm: minutes of one allocation. The job saves itself in time and is requeued."
    )
    prefix: str = Field("", description="Slurm: what goes before its commands, such as: ssh login-node")
    python: str = Field("", description="Slurm: the cluster's Python with napari-causaug, if not this one.")
