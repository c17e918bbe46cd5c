"""The card of the model that segments, in words. It needs no Qt."""

from pathlib import Path
from typing import TYPE_CHECKING

from napari_causaug.inference.model import Model
from napari_causaug.widgets.task import Task

if TYPE_CHECKING:
    from napari_causaug.widgets.state import ViewerState


class CardText:
    """Of the chosen model, or else of the one that made the prediction on screen."""

    def __init__(self, state: "ViewerState") -> None:
        self._state, self._text = state, ""
        self._path: Path | None = None

    def __str__(self) -> str:
        model, review = self._state.model, self._state.review
        if review and not model:
            return review.model.card.describe()
        return (self._text if model == self._path else "") or "Choose a model to read its card."

    def follow(self) -> Task | None:
        """Read the card of a newly chosen model. A file that is no model is tried once, so it is reported once."""
        if (path := self._state.model) == self._path:
            return None
        self._path, self._text = path, ""

        def then(text: str) -> None:
            if self._path == path:
                self._text = text
                self._state.changed.emit()

        return Task(lambda progress: Model.load(path).card.describe(), then) if path else None
