"""A job's live curves."""

from collections.abc import Mapping
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from napari_causaug.widgets.parts import GREY, text


class Chart(QWidget):
    """One measure against the training step, under its latest value."""

    def __init__(self, title: str, colour: str) -> None:
        super().__init__()
        self._title, self._colour, self.caption = title, colour, text()
        self.curve: Any = None
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(0)
        self._layout.addWidget(self.caption, alignment=Qt.AlignmentFlag.AlignTop)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHorizontalStretch(1)  # Else a chart with a curve squeezes out one that has none yet.
        self.setSizePolicy(policy)

    def show_values(self, values: Mapping[int, float]) -> None:
        """Draw these in place of the last ones. They are keyed by step."""
        self.caption.setText(f"{self._title}: {f'{values[max(values)]:.3g}' if values else 'none yet'}")
        if values and self.curve is None:
            import pyqtgraph  # It takes 0.1 s, which no panel should pay on opening.

            plot = pyqtgraph.PlotWidget(background=None, enableMenu=False)
            plot.setFixedHeight(130)
            plot.setMouseEnabled(False, False)
            plot.hideButtons()
            for side in ("left", "bottom"):
                plot.getAxis(side).setTextPen(GREY)
                plot.getAxis(side).setStyle(maxTextLevel=0)
            self.curve = plot.plot(pen=self._colour, antialias=True, symbolBrush=self._colour, symbolSize=5)
            self.curve.setDownsampling(auto=True)
            self._layout.addWidget(plot)
        if self.curve is not None:
            self.curve.setData(list(values), list(values.values()), symbol="o" if len(values) < 10 else None)
