"""What a stage is given by whoever runs it."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from napari_causaug.errors import Progress, silent
from napari_causaug.files import atomic


@dataclass(frozen=True)
class Run:
    """The folder and callbacks of one run of a stage, so that a stage need know nothing of jobs."""

    folder: Path
    """Holds the checkpoint and the preview."""
    progress: Progress = silent
    """Raises `Cancelled` to stop the run."""
    record: Callable[[dict[str, float]], None] = lambda metrics: None
    started: float = field(default_factory=time.monotonic)
    """A budget in minutes counts from here, so that it covers loading and preparing too."""
    rank: int = 0
    ranks: int = 1
    """Stages that do not learn take every `ranks`-th case, from `rank`."""
    cleared: dict[str, str] = field(default_factory=dict)
    """The `cleared` of the gate that checked the outputs when the job was made or resumed."""
    writing: Callable[[Path], AbstractContextManager[Path]] = atomic
    """Yields the draft of an output. In a job, this is the gate."""
    resumes: bool = True
    """False if the checkpoint is known to be of other data or settings, and the user has been told."""
    saved: Callable[[], None] = lambda: None
    """Called after each checkpoint."""

    @property
    def checkpoint(self) -> Path:
        """Only the latest is kept."""
        return self.folder / "checkpoint.pt"

    @property
    def preview(self) -> Path:
        """A picture of how far training has come, for the viewer."""
        return self.folder / "preview.png"
