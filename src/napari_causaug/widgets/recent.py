"""What the viewer last had open."""

from contextlib import suppress
from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.files import state_folder
from napari_causaug.versioned import Versioned

_RECENT_JOBS = 20


class Recent(Versioned):
    """What a reopened viewer shows: the last project, and jobs that lie outside projects."""

    project: Path | None = None
    jobs: tuple[Path, ...] = ()

    @classmethod
    def load(cls) -> "Recent":
        """An empty one, if the file is missing or broken."""
        with suppress(CausaugError):
            return cls.read(state_folder("viewer") / "recent.json")
        return cls()

    def with_job(self, folder: Path) -> "Recent":
        """A copy with this job first; the oldest drop out."""
        return self.model_copy(update={"jobs": tuple(dict.fromkeys((folder, *self.jobs)))[:_RECENT_JOBS]})

    def save(self) -> None:
        """Write it to the user's state folder."""
        self.write(state_folder("viewer") / "recent.json")
