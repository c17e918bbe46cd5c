"""Dice, HD95 and surface Dice between two masks, by structure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from napari_causaug.imaging.align import align
from napari_causaug.imaging.geometry import PLANE_AXES, Array, Geometry
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.mask import Mask, Structure, name_key, unsided
from napari_causaug.imaging.naming import counterpart
from napari_causaug.imaging.resize import bounding_box

TOLERANCE = 2.0
"""Surfaces this near agree, in mm or else pixels."""


@dataclass(frozen=True)
class Agreement:
    """Dice and surface Dice run from 0 to 100."""

    structure: str
    dice: float
    hd95: float
    """If one of the masks lacks the structure, the image's diagonal: no outline can be further off."""
    surface_dice: float
    unit: str
    """Of `hd95`: mm or pixels."""
    fault: Literal["", "missed", "false"] = ""
    """Whether only the truth has the structure, or only the prediction."""


def _surface(region: Array, geometry: Geometry) -> Array:
    """The places of the voxels that touch the outside with a face."""
    padded, inner = np.pad(region, 1), region.copy()
    for axis in (axis for axis in range(3) if geometry.shape[axis] > 1):
        for start in (0, 2):
            inner &= padded[
                tuple(slice(start, start + n) if each == axis else slice(1, -1) for each, n in enumerate(region.shape))
            ]
    return np.asarray(np.argwhere(region & ~inner) @ geometry.affine[:3, :3].T)


def _diagonal(geometry: Geometry) -> float:
    """The longest, since a sheared grid has several."""
    edges = geometry.affine[:3, :3] * [length if length > 1 else 0 for length in geometry.shape]
    return max(float(np.linalg.norm(edges @ (1, *signs))) for signs in product((1, -1), repeat=2))


def compare_regions(
    name: str, predicted: Array, truth: Array, geometry: Geometry, tolerance: float = TOLERANCE
) -> Agreement | None:
    """Compare two regions, with distances as MONAI defines them. None if both are empty."""
    from scipy.spatial import KDTree  # Slow to import.

    box = bounding_box(predicted | truth)
    if box is None:
        return None
    predicted, truth, unit = predicted[box], truth[box], "mm" if geometry.has_size else "pixels"
    if not (predicted.any() and truth.any()):
        return Agreement(name, 0.0, _diagonal(geometry), 0.0, unit, "missed" if truth.any() else "false")
    dice = 200 * np.count_nonzero(predicted & truth) / (np.count_nonzero(predicted) + np.count_nonzero(truth))
    surfaces = [_surface(region, geometry) for region in (predicted, truth)]
    distances = [
        KDTree(to, 32, compact_nodes=False, balanced_tree=False).query(start, workers=-1)[0]
        for start, to in (surfaces, surfaces[::-1])
    ]
    near = np.concatenate(distances) <= tolerance + 1e-6
    return Agreement(
        name, float(dice), max(float(np.percentile(each, 95)) for each in distances), 100 * float(near.mean()), unit
    )


def pair_up(predicted: Mask, truth: Mask) -> dict[Structure, tuple[str, Sequence[int]]]:
    """For each true structure that can be scored: its name, and the predicted values that mean it."""
    pairs: dict[Structure, tuple[str, Sequence[int]]] = {}
    alone = len(truth.structures) == 1
    for each in truth.structures:
        # A lone, nameless structure is often named by its file: liver.nii.gz.
        name = stem(truth.path) if alone and truth.path and not each.has_name else each.name
        named = [other for other in predicted.structures if name_key(other.name) == name_key(name)]
        sides = [
            other
            for other in predicted.structures
            if unsided(other.name) in (name_key(name), name_key(name).removesuffix("s"))
        ]
        match = counterpart(each, predicted.structures, alone=alone)
        if found := named or sides:
            pairs[each] = name, [other.value for other in found]
        elif match:
            pairs[each] = (each if each.has_name else match).name, [match.value]
        elif not (each.has_name and any(other.has_name for other in predicted.structures)):
            pairs[each] = each.name, []
    return pairs


def compare(
    predicted: Mask, truth: Mask, *, tolerance: float = TOLERANCE, merged: bool = False, ignore: int | None = None
) -> list[Agreement]:
    """Score each structure of `truth` on its grid; with `merged`, all of them as one.

    A named structure that only one of the two lists is unlabelled in the other, and is not scored.
    """
    aligned = align(predicted, truth.geometry, str(truth.path or "the true mask"))
    if ignore is not None:
        aligned = aligned.mapped(lambda labels: labels * (truth.labels != ignore), truth.geometry)
    pairs = {each: own for each, own in pair_up(predicted, truth).items() if each.value != ignore}
    regions: Iterable[tuple[str, Array, Array]] = (
        (name, aligned.region(*values) & _annotated(truth, each), truth.region(each.value))
        for each, (name, values) in pairs.items()
    )
    if merged:
        # A binary mask stored as 255 has no value to pair by, and means all that was predicted.
        binary = [(each.value, each.has_name, bool(own[1])) for each, own in pairs.items()] == [(255, False, False)]
        found, true = aligned.labels.astype(bool) & binary, np.zeros(truth.labels.shape, bool)
        for _, own_found, own_true in regions:
            found, true = found | own_found, true | own_true
        regions = [("all", found, true)]
    return [each for own in regions if (each := compare_regions(*own, truth.geometry, tolerance))]


def _annotated(truth: Mask, structure: Structure) -> Array | bool:
    """Where the truth says anything of a structure: of one that is still being drawn, on its slices only."""
    author = truth.provenance.authors.get(structure.value)
    if author is None or author.approved or author.plane is None:
        return True
    covered = np.zeros(truth.labels.shape, bool)
    planes = np.moveaxis(truth.geometry.upright(covered), PLANE_AXES[author.plane][0], 0)
    planes[[index for index in author.slices if index < len(planes)]] = True
    return covered | truth.region(structure.value)
