"""The other end of `previews`."""

import os
import pickle
import sys

from napari_causaug.jobs.failures import explain_failure
from napari_causaug.jobs.restyle import Restyler
from napari_causaug.notes import listening
from napari_causaug.plan.settings import SamplerSettings


def main() -> None:
    notes: list[str] = []
    restyler = Restyler(SamplerSettings.of())
    with listening(notes.append), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # What a library prints must not reach the pipe.
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            image, classes, structures, look = pickle.load(sys.stdin.buffer)
            notes.clear()
            try:
                pickle.dump((restyler.slices(image[None], classes[None], structures, look)[0], notes), answers)
            except Exception as error:
                pickle.dump((None, [explain_failure(error)]), answers)
            answers.flush()


if __name__ == "__main__":
    main()
