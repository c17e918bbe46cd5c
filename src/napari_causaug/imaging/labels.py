"""Telling a label map from an image, and naming its values."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure

MAX_STRUCTURES = 250
MAX_LABEL = 2**24
_WHOLE_NUMBER_TOLERANCE = 0.05
_FEW_VALUES = 6
_MAX_EDGE_SHARE = 0.15
_MIN_INTERIOR_SHARE = 0.12


def clean_labels(path: Path, voxels: Array) -> tuple[Array, list[int]]:
    """Whole-number labels in the smallest type, and the values other than 0 that they use."""
    smeared = CausaugError(
        f"{path} is not a clean mask: it has in-between values, as a scan, a JPEG or a linearly resized "
        "mask has; save the mask as PNG or NIfTI, and resize it with nearest-neighbour."
    )
    low, high = float(voxels.min()), float(voxels.max())
    if not -0.5 < low <= high < MAX_LABEL:
        raise CausaugError(f"{path} is not a mask: its values run from {low:g} to {high:g}, not from 0 up.")
    labels = np.empty(voxels.shape, np.min_scalar_type(round(high)))
    found: set[int] = set()
    for plane, stored in zip(labels, voxels, strict=True):
        plane[:] = np.rint(stored) if stored.dtype.kind == "f" else stored
        if stored.dtype.kind == "f" and np.abs(plane - stored).max() > _WHOLE_NUMBER_TOLERANCE:
            raise smeared
        found.update(used_values(plane[None]))
        if len(found) > MAX_STRUCTURES:
            raise smeared
    values = sorted(found)
    if len(values) > _FEW_VALUES and _mostly_edges(labels, values):
        raise smeared
    return labels, values


def used_values(labels: Array) -> list[int]:
    """All but 0. Only the voxels where a run starts are sorted."""
    found: set[int] = set()
    for flat in (plane.ravel() for plane in labels):
        found.update(np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).tolist())
    return sorted(found - {0})


def _mostly_edges(labels: Array, values: Sequence[int]) -> bool:
    """Whether most values occur only in thin lines, as those of a blurred border do."""
    totals, interior = np.zeros((2, len(values)))
    for plane in np.moveaxis(labels, int(np.argmin(labels.shape)), 0):
        corner = plane[:-1, :-1]
        drawn = corner != 0
        solid = drawn & (corner == plane[1:, :-1]) & (corner == plane[:-1, 1:])
        totals += np.bincount(np.searchsorted(values, corner[drawn]), minlength=len(values))
        interior += np.bincount(np.searchsorted(values, corner[solid]), minlength=len(values))
    return bool(np.mean(interior < _MIN_INTERIOR_SHARE * totals) > 0.6)


def looks_like_labels(voxels: Array, most: int = MAX_STRUCTURES) -> bool:
    """Whether these are a few whole numbers in flat regions, as in a mask, which no scan is."""
    middle = voxels[:: max(1, len(voxels) // 8)]
    if middle.min() < 0 or np.mean(middle[..., 1:] != middle[..., :-1]) > _MAX_EDGE_SHARE:
        return False
    try:
        return len(clean_labels(Path(), middle)[1]) <= most
    except CausaugError:
        return False


def name_values(values: Sequence[int], known: Sequence[Structure]) -> tuple[Structure, ...]:
    """The known structures, and a nameless one for each other value."""
    named = {structure.value: structure for structure in known}
    return tuple(named.get(value) or Structure.named(value) for value in sorted({*values, *named}))
