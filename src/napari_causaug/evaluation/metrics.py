"""Dice, HD95, surface Dice and detection between two masks, by structure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from napari_causaug.imaging.align import align
from napari_causaug.imaging.coverage import EVERYWHERE, recorded_slices
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.mask import Mask, Structure, name_key, unsided
from napari_causaug.imaging.naming import counterpart
from napari_causaug.imaging.regions import enclosing
from napari_causaug.imaging.resize import Box, bounding_box

TOLERANCE = 2.0
"""Surfaces this near agree, in mm or else pixels."""

Pairs = dict[Structure, tuple[str, Sequence[int]]]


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
    found: int = 0
    """The truth's connected components that the prediction overlaps."""
    missed: int = 0
    """Those that it does not."""
    false: int = 0
    """The prediction's connected components that overlap nothing true."""
    size: float = 0
    true_size: float = 0
    size_unit: str = ""
    """Of those two: mL, mm² or pixels."""

    @property
    def has_detection_to_show(self) -> bool:
        """False for one piece that was found, with nothing else: then Dice says all."""
        return (self.found, self.missed, self.false) != (1, 0, 0)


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


def _overlapping(region: Array, other: Array) -> tuple[int, int]:
    """How many of the 26-connected components of `region` share a voxel with `other`, and how many do not."""
    import cc3d  # Slow to import.

    pieces, count = cc3d.connected_components(np.ascontiguousarray(region), return_N=True)
    hit = len(np.unique(pieces[region & other]))
    return hit, int(count) - hit


def compare_regions(
    name: str,
    predicted: Array,
    truth: Array,
    geometry: Geometry,
    tolerance: float = TOLERANCE,
    annotated: Array = EVERYWHERE,
) -> Agreement | None:
    """Compare two regions, with distances as MONAI defines them. None if both are empty.

    `annotated` broadcasts to the regions, and is false on the slices of which the truth says nothing.
    """
    from scipy.spatial import KDTree  # Slow to import.

    predicted = predicted & (annotated | truth)
    box = bounding_box(predicted | truth)
    if box is None:
        return None
    predicted, truth, unit = predicted[box], truth[box], "mm" if geometry.has_size else "pixels"
    # Without the skipped slices, a lesion that was drawn on every third is one piece.
    pair, spoken = np.stack([predicted, truth]), _within(annotated, box) | truth
    for axis in (axis for axis in range(3) if annotated.shape[axis] > 1):
        pair = pair.compress(spoken.any(axis=tuple({0, 1, 2} - {axis})), axis + 1)
    detection = (*_overlapping(pair[1], pair[0]), _overlapping(pair[0], pair[1])[1])
    own, true, (each, size_unit) = np.count_nonzero(predicted), np.count_nonzero(truth), geometry.voxel_size
    worst = Agreement(name, 0.0, _diagonal(geometry), 0.0, unit, "", *detection, own * each, true * each, size_unit)
    if not (own and true):
        return replace(worst, fault="missed" if true else "false")
    dice = 200 * np.count_nonzero(predicted & truth) / (own + true)
    surfaces = [_surface(region, geometry) for region in (predicted, truth)]
    distances = [
        KDTree(to, 32, compact_nodes=False, balanced_tree=False).query(start, workers=-1)[0]
        for start, to in (surfaces, surfaces[::-1])
    ]
    near = np.concatenate(distances) <= tolerance + 1e-6
    hd95 = max(float(np.percentile(each, 95)) for each in distances)
    return replace(worst, dice=float(dice), hd95=hd95, surface_dice=100 * float(near.mean()))


def _within(line: Array, box: Box) -> Array:
    """The part of an array that broadcasts to the grid, which broadcasts to `box`."""
    return line[tuple(span if length > 1 else slice(None) for span, length in zip(box, line.shape, strict=True))]


def pair_up(predicted: Mask, truth: Mask) -> Pairs:
    """For each true structure that can be scored: its name, and the predicted values that mean it."""
    pairs: Pairs = {}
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


def paired_regions(predicted: Mask, truth: Mask, pairs: Pairs) -> Iterator[tuple[Structure, Box, Array, Array]]:
    """For each pair that is not empty: the box around both, and the predicted and the true region in it."""
    predicted_boxes, true_boxes = predicted.boxes(), truth.boxes()
    for each, (_, values) in pairs.items():
        if box := enclosing([true_boxes.get(each.value), *map(predicted_boxes.get, values)]):
            yield each, box, predicted.region(*values, box=box), truth.region(each.value, box=box)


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
    annotated = recorded_slices(truth)
    if merged:
        # A binary mask stored as 255 has no value to pair by, and means all that was predicted.
        binary = [(each.value, each.has_name, bool(own[1])) for each, own in pairs.items()] == [(255, False, False)]
        found, true = aligned.labels.astype(bool) & binary, np.zeros(truth.labels.shape, bool)
        spoken = ~EVERYWHERE if pairs else EVERYWHERE
        for each, box, own_found, own_true in paired_regions(aligned, truth, pairs):
            found[box] |= own_found & (_within(annotated.get(each.value, EVERYWHERE), box) | own_true)
            true[box] |= own_true
        for each in pairs:
            spoken = spoken | annotated.get(each.value, EVERYWHERE)
        scores = [compare_regions("all", found, true, truth.geometry, tolerance, spoken)]
    else:
        scores = [
            compare_regions(
                pairs[each][0],
                found,
                true,
                truth.geometry,
                tolerance,
                _within(annotated.get(each.value, EVERYWHERE), box),
            )
            for each, box, found, true in paired_regions(aligned, truth, pairs)
        ]
    return [each for each in scores if each]
