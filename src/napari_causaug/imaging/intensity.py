"""One scale of brightness, 0 to 1, for every modality."""

from dataclasses import dataclass

import numpy as np

from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.scan import Scan

_BELOW_AIR_HU = -1100


def sample(voxels: Array, geometry: Geometry, count: int = 200_000) -> Array:
    """A regular sample of about `count` voxels, which does not depend on their order in the file."""
    axes = sum(length > 1 for length in voxels.shape) or 1
    stride = max(1, round((voxels.size / count) ** (1 / axes)))
    return geometry.upright(voxels)[::stride, ::stride, ::stride].astype(np.float32).ravel()


def looks_like_ct(values: Array) -> bool:
    """Whether these values are HU: some air or fat, much soft tissue, and little beyond bone."""
    values = values[values > _BELOW_AIR_HU]
    if not values.size:
        return False
    air_or_fat = np.mean(values < -40)
    tissue = np.mean((values > 10) & (values < 300))
    return bool(air_or_fat > 0.02 and tissue > 0.02 and np.mean(values > 2000) < 0.02)


@dataclass(frozen=True)
class IntensityCurve:
    """A rising, piecewise linear map from a scan's values to brightness."""

    values: tuple[float, ...]
    brightness: tuple[float, ...]

    @property
    def limits(self) -> tuple[float, float]:
        """The values that become black and white."""
        return self.values[0], self.values[-1]

    def to_bytes(self, voxels: Array) -> Array:
        """Brightness as uint8, from 0 to 255."""
        low, high = self.limits
        steps = 4095
        table = np.interp(np.linspace(low, high, steps + 1), self.values, self.brightness) * 255
        index = (np.clip(voxels, low, high) - low) * (steps / (high - low)) + 0.5
        return np.asarray(table.round().astype(np.uint8)[index.astype(np.uint16)])


@dataclass(frozen=True)
class IntensityMapping:
    """A fixed curve for CT. Otherwise a line between percentiles, which a few bright voxels cannot move."""

    ct_values: tuple[float, ...] = (-1000, -200, 250, 1200)
    ct_brightness: tuple[float, ...] = (0, 0.12, 0.88, 1)
    """Most of the range goes to soft tissue; lung and bone keep some contrast."""
    ct_needs_below: float = -40
    """A CT with no value under this has been windowed, and is no longer in HU."""
    low_percentile: float = 0.5
    high_percentile: float = 99
    """Of the voxels above the mean, so that empty space does not set the brightness."""
    outlier_percentile: float = 99.9
    """That mean is of the values clipped here."""
    sample_voxels: int = 200_000

    @property
    def ct_curve(self) -> IntensityCurve:
        """From HU."""
        return IntensityCurve(self.ct_values, self.ct_brightness)


def brightness_curve(scan: Scan, mapping: IntensityMapping | None = None) -> IntensityCurve:
    """The curve for this scan, by a model's `mapping` or else the default one."""
    mapping = mapping or IntensityMapping()
    values = sample(scan.voxels, scan.geometry, mapping.sample_voxels)
    if scan.modality == "CT" and values.min() < mapping.ct_needs_below:
        return mapping.ct_curve
    low = float(np.percentile(values, mapping.low_percentile))
    middle = np.minimum(values, np.percentile(values, mapping.outlier_percentile)).mean(dtype=np.float64)
    bright = values[values >= np.float32(middle)]
    high = float(np.percentile(bright, mapping.high_percentile)) if values.max() > low else low
    return IntensityCurve((low, high if high > low else low + 1), (0, 1))


CT_CURVE = IntensityMapping().ct_curve
