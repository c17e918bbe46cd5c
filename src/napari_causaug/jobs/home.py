"""The folder where one user's jobs, of all projects, agree on the queue."""

import os
from pathlib import Path

import platformdirs


def state_folder(name: str) -> Path:
    folder = Path(os.environ.get("CAUSAUG_STATE") or platformdirs.user_state_path("napari-causaug")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
