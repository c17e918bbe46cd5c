"""Live curves of a job. Drawn here, since importing a plotting library would freeze the viewer."""

from collections.abc import Mapping

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

_POINTS = 300


class Curve(QWidget):
    def __init__(self, title: str, colour: str) -> None:
        super().__init__()
        self.title, self.colour = title, QColor(colour)
        self.values: Mapping[int, float] = {}
        self.setFixedHeight(110)

    def show_values(self, values: Mapping[int, float]) -> None:
        self.values = values
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        line = self.fontMetrics().height()
        area = QRectF(self.rect()).adjusted(1, line + 3, -1, -1)
        with QPainter(self) as painter:
            latest = f"{next(reversed(list(self.values.values()))):.3g}" if self.values else "none yet"
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignTop, f"{self.title}: {latest}")
            painter.setPen(QColor("gray"))
            painter.drawRect(area)
            if not self.values:
                return
            points = np.array(list(self.values.items()))[:: -max(1, len(self.values) // _POINTS)]
            low, high, last = points[:, 1].min(), points[:, 1].max(), points[:, 0].max()
            area.adjust(4, 4, -4, -4)
            painter.drawText(area, Qt.AlignmentFlag.AlignBottom, f"{low:.3g}")
            painter.drawText(area, Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignHCenter, f"{high:.3g}")
            painter.drawText(area, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, f"step {last:.0f}")
            places = [
                QPointF(
                    area.left() + step / last * area.width(),
                    area.bottom() - (value - low) / (high - low or 1) * area.height(),
                )
                for step, value in points
            ]
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(self.colour, 2))
            painter.drawPolyline(QPolygonF(places))
            painter.drawEllipse(places[0], 2, 2)
