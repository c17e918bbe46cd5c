"""What is kept for one user across projects: the queue, and what the viewer last had open."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from napari_causaug.errors import CausaugError
from napari_causaug.project.versioned import Versioned

_RECENT_JOBS = 20


def state_folder(name: str) -> Path:
    folder = Path(os.environ.get("CAUSAUG_STATE") or platformdirs.user_state_path("napari-causaug")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Recent(Versioned):
    """What a reopened viewer shows: the last project, and jobs that lie outside projects."""

    project: Path | None = None
    jobs: tuple[Path, ...] = ()

    @classmethod
    def load(cls) -> "Recent":
        with suppress(CausaugError):
            return cls.read(state_folder("viewer") / "recent.json")
        return cls()

    def with_job(self, folder: Path) -> "Recent":
        return self.model_copy(update={"jobs": tuple(dict.fromkeys((folder, *self.jobs)))[:_RECENT_JOBS]})

    def save(self) -> None:
        self.write(state_folder("viewer") / "recent.json")
