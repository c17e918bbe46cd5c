"""One scale of brightness, 0 to 1, for every modality."""

from dataclasses import dataclass

import numpy as np

from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.scan import Scan

_SAMPLE_VOXELS = 200_000
_BELOW_AIR_HU = -1100
_BLACK = 40
_MAX_BLACK_IN_XRAY = 0.33


def sample(voxels: Array, geometry: Geometry) -> Array:
    """A regular sample of the voxels that does not depend on their order in the file."""
    axes = sum(length > 1 for length in voxels.shape) or 1
    stride = max(1, round((voxels.size / _SAMPLE_VOXELS) ** (1 / axes)))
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
        return self.values[0], self.values[-1]

    def to_bytes(self, voxels: Array) -> Array:
        """Brightness as uint8, from 0 to 255."""
        low, high = self.limits
        steps = 4095
        table = np.interp(np.linspace(low, high, steps + 1), self.values, self.brightness) * 255
        index = (np.clip(voxels, low, high) - low) * (steps / (high - low)) + 0.5
        return np.asarray(table.round().astype(np.uint8)[index.astype(np.uint16)])


CT_CURVE = IntensityCurve((-1000, -200, 250, 1200), (0, 0.12, 0.88, 1))
"""Most of the range goes to soft tissue; lung and bone keep some contrast."""


def brightness_curve(scan: Scan) -> IntensityCurve:
    """A fixed curve for CT. Otherwise a line between percentiles, which a few bright voxels cannot move."""
    values = sample(scan.voxels, scan.geometry)
    if scan.modality == "CT" and values.min() < -40:
        return CT_CURVE
    low = float(np.percentile(values, 0.5))
    # Empty space is left out, so that the field of view does not set the brightness.
    middle = np.minimum(values, np.percentile(values, 99.9)).mean(dtype=np.float64)
    high = float(np.percentile(values[values >= np.float32(middle)], 99)) if values.max() > low else low
    return IntensityCurve((low, high if high > low else low + 1), (0, 1))


def is_xray(scan: Scan) -> bool:
    """By its header, or else by its look: a slice has black air around the patient, and a chest X-ray next to none."""
    if scan.modality != "other" or not scan.geometry.is_flat:
        return scan.modality == "X-ray"
    return bool(
        np.mean(brightness_curve(scan).to_bytes(sample(scan.voxels, scan.geometry)) < _BLACK) < _MAX_BLACK_IN_XRAY
    )
