"""The other end of `previews`."""

import os
import pickle
import sys

from napari_causaug.diffusion.restyle import restyle_slices
from napari_causaug.jobs.failures import explain_failure
from napari_causaug.notes import listening


def main() -> None:
    """Answer pickled requests on standard input, until the viewer closes it."""
    notes: list[str] = []
    with listening(notes.append), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # What a library prints must not reach the pipe.
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            request = pickle.load(sys.stdin.buffer)
            notes.clear()
            try:
                pickle.dump((restyle_slices(*request), notes), answers)
            except Exception as error:
                pickle.dump((None, [explain_failure(error)]), answers)
            answers.flush()


if __name__ == "__main__":
    main()
