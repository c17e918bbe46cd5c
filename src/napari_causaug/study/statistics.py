"""The few statistics of a report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_causaug.imaging.geometry import Array

_MIN_FOR_OUTLIERS = 5
_RESAMPLES = 2000


def outliers(values: Sequence[float]) -> Array:
    """Whether each lies over 1.5 interquartile ranges beyond a quartile (Tukey's fences). Of few values none does."""
    if len(values) < _MIN_FOR_OUTLIERS:
        return np.zeros(len(values), bool)
    low, high = np.percentile(values, (25, 75))
    return np.asarray(np.abs(np.subtract(values, (low + high) / 2)) > 2 * (high - low))


@dataclass(frozen=True)
class Mean:
    """A mean over cases, with its 95% confidence interval if there are several subjects."""

    value: float
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, values: Sequence[float], subjects: Sequence[str]) -> "Mean":
        """By a seeded percentile bootstrap of whole subjects, whose scans are not independent."""
        names, index = np.unique(subjects, return_inverse=True)
        if len(names) < 2:
            return cls(float(np.mean(values)), None)
        drawn = np.random.default_rng(0).integers(len(names), size=(_RESAMPLES, len(names)))
        sums, counts = (each[drawn].sum(axis=1) for each in (np.bincount(index, values), np.bincount(index)))
        low, high = np.percentile(sums / counts, (2.5, 97.5)).tolist()
        return cls(float(np.mean(values)), (low, high))


def limits_of_agreement(differences: Sequence[float]) -> tuple[float, float, float]:
    """The lower limit, the bias and the upper limit (Bland and Altman 1986), of two or more differences."""
    bias, reach = float(np.mean(differences)), 1.96 * float(np.std(differences, ddof=1))
    return bias - reach, bias, bias + reach
