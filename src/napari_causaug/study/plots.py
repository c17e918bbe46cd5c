"""Where a report's plots put their marks. The template draws them as SVG, which prints sharply and needs no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 320, 210
LEFT, RIGHT, TOP, BOTTOM = 52, 306, 10, 172
_TICKS = 5


@dataclass(frozen=True)
class Point:
    """One case."""

    x: float
    y: float
    number: int
    is_outlier: bool = False
    is_cut_off: bool = False


@dataclass(frozen=True)
class Axis:
    """From the first of its round `ticks` to the last."""

    title: str
    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, title: str, values: Sequence[float], start: float, end: float, least_step: float = 0) -> "Axis":
        """One that holds all `values`, between these places on the page."""
        low, high = min(values), max(values)
        rough = max((high - low) or abs(high) or 1, least_step * _TICKS) / _TICKS
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
        step = float(steps[steps >= rough][0])
        first = int(np.floor(low / step))
        return cls(
            title, [step * each for each in range(first, max(int(np.ceil(high / step)), first + 1) + 1)], start, end
        )

    def at(self, value: float) -> float:
        """Its place on the page."""
        return round(float(np.interp(value, (self.ticks[0], self.ticks[-1]), (self.start, self.end))), 1)


@dataclass(frozen=True)
class Plot:
    """Points, with named horizontal lines."""

    title: str
    x: Axis
    y: Axis
    points: Sequence[Point]
    lines: Mapping[str, float]

    @classmethod
    def of(cls, title: str, across: str, up: str, points: Sequence[Point], lines: Mapping[str, float]) -> "Plot":
        """With axes that hold it all."""
        xs, ys = [each.x for each in points], [*(each.y for each in points), *lines.values()]
        whole = all(isinstance(each, int) for each in xs)
        return cls(title, Axis.over(across, xs, LEFT, RIGHT, whole), Axis.over(up, ys, BOTTOM, TOP), points, lines)
