"""A request to restyle. It is plain data, so that the viewer can send it without loading torch."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_causaug.plan.settings import SamplerSettings


@dataclass(frozen=True)
class StyleSpec:
    """An instant style or a prompt."""

    style: str = ""
    prompt: str = ""
    seed: int = 0
    generator: Path | None = None
    """For a prompt: a learned generator or a ControlNet, if not the ready one."""
    sampler: SamplerSettings = field(default_factory=SamplerSettings)
    """For a prompt."""
