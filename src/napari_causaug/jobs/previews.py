"""A warm helper process that restyles slices for the viewer, which must not load torch itself."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.plan.style_spec import StyleSpec


class Previews:
    """The helper starts on first use, and ends when its pipe closes, so it never outlives the viewer."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def restyle(
        self, image: Array, classes: Array, structures: Sequence[Structure], spec: StyleSpec
    ) -> tuple[Array, list[str]]:
        """The restyled slice, and what the user should know of it. All three arrays are uint8 (row, column)."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                command = [sys.executable, "-P", "-m", "napari_causaug.jobs.preview_worker"]
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            requests, answers = self._process.stdin, self._process.stdout
            assert requests
            assert answers
            try:
                pickle.dump((image, classes, tuple(structures), spec), requests)
                requests.flush()
                styled, notes = pickle.load(answers)
            except (EOFError, OSError, ValueError) as error:
                raise CausaugError(
                    "The preview helper ended unexpectedly; try again, or run `causaug doctor`."
                ) from error
        if styled is None:
            raise CausaugError(notes[0])
        return styled, notes

    def close(self) -> None:
        """End the helper. The next request starts another."""
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()
