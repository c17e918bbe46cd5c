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
from napari_causaug.jobs.hardware import NO_CONSOLE
from napari_causaug.plan.style_spec import StyleSpec


class Previews:
    """The helper starts on first use, and ends when its pipe closes, so it never outlives the viewer."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def restyle(
        self, images: Array, classes: Array, structures: Sequence[Structure], spec: StyleSpec
    ) -> tuple[Array, list[str]]:
        """The restyled slices, and what the user should know of them. The arrays are uint8 (slice, row, column)."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                command = [sys.executable, "-P", "-m", "napari_causaug.jobs.preview_worker"]
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    creationflags=NO_CONSOLE,
                )
            requests, answers = self._process.stdin, self._process.stdout
            assert requests
            assert answers
            try:
                pickle.dump((images, classes, tuple(structures), spec), requests)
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
