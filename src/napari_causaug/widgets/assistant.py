"""Prompts on the mask on screen. It needs neither Qt nor napari."""

from pathlib import Path

from napari_causaug.api.clicking import click_model
from napari_causaug.errors import CausaugError
from napari_causaug.imaging.edit import Edit
from napari_causaug.imaging.geometry import Array
from napari_causaug.inference.click_model import READY_CLICKS
from napari_causaug.inference.clicks import Clicker, Prompt
from napari_causaug.widgets.document import Document


class Assistant:
    """Answers prompts on whichever document is on screen. One thread at a time may call it."""

    def __init__(self) -> None:
        self._last: tuple[Document, Clicker] | None = None

    def forget(self) -> None:
        """Let go of the last scan."""
        self._last = None

    def answer(self, document: Document, value: int, prompt: Prompt, tuned: Path | None, *, overpaint: bool) -> Edit:
        """By the project's `tuned` model, if there is one."""
        model, last = click_model(tuned if tuned and tuned.is_file() else READY_CLICKS), self._last
        if not (last and last[0] is document and last[1].model is model):
            last = self._last = document, Clicker(document.scan, model)
        names, points = {each.value: each.name for each in document.structures}, prompt.points
        if value not in names:
            raise CausaugError("Click a structure in the table first.")
        is_click = prompt.kind == "inside" and len(points) == 1
        if is_click and not overpaint and (under := value_at(document, points[0])) not in (0, value):
            raise CausaugError(
                f"That is {names.get(under, 'another structure')}; tick Overpaint to give it to {names[value]}."
            )
        if value not in document.clicked:
            last[1].forget(value)
        return last[1].answer(document.labels, value, prompt, overpaint=overpaint)


def value_at(document: Document, point: Array) -> int:
    """That of the mask at an upright index; 0 beyond the scan."""
    return int(document.labels[*point]) if ((point >= 0) & (point < document.labels.shape)).all() else 0
