"""Which model segments a scan."""

from functools import cached_property
from pathlib import Path

from napari_causaug.errors import Progress, silent
from napari_causaug.imaging.intensity import is_xray
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.model import Model, ready_models
from napari_causaug.inference.segment import Prediction, predict


class Models:
    """The model that the user named, or else the ready one that suits each scan. Each loads once."""

    def __init__(self, name: Model | str | Path | None = None) -> None:
        self.named: Model | None = name if name is None or isinstance(name, Model) else Model.load(name)

    @cached_property
    def candidates(self) -> tuple[Model, ...]:
        """Every model that `predict` might use."""
        return (self.named,) if self.named else tuple(map(Model.load, ready_models()))

    def predict(self, scan: Scan, progress: Progress = silent) -> Prediction:
        """Segment `scan`. The mask's `model` is the stem of the file of the candidate that made it."""
        suited = "lungs" if is_xray(scan) else "abdomen"
        model = self.named or next(each for each in self.candidates if each.path.stem == suited)
        return predict(scan, model, progress)
