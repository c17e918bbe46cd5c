"""The fingerprint of the training masks, and what follows from it: the structures, the plane and the pixel size."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cc3d
import numpy as np
from pydantic import BaseModel

from napari_causaug.data.case import Case
from napari_causaug.errors import CausaugError
from napari_causaug.files import write_text
from napari_causaug.hashing import content_key, digest
from napari_causaug.imaging.coverage import coverage
from napari_causaug.imaging.dataset_json import dataset_json_of
from napari_causaug.imaging.geometry import PLANE_AXES, Array, Geometry
from napari_causaug.imaging.io import DICOM, format_of
from napari_causaug.imaging.labels import MAX_STRUCTURES
from napari_causaug.imaging.mask import Structure, name_key
from napari_causaug.imaging.regions import bounding_boxes
from napari_causaug.imaging.resize import Box
from napari_causaug.imaging.slicing import Slicing
from napari_causaug.imaging.terms import Plane

MANY_STRUCTURES = 16
_VERSION = 3
_FIELD_PER_ANATOMY = 1.3
_PICTURE_PER_ANATOMY = 1.45
_SMALLEST_STRUCTURE_PIXELS = 14
_MAX_FIELDS_ACROSS = 2.5
_FILLED_SHARE = 0.995
_SMALL_QUANTILE = 0.3
_MIN_PIECE_VOXELS = 20


class Shape(BaseModel):
    """One structure of one mask."""

    diameter: float
    """That of a cube of its volume, or of a square of its area."""
    centre: list[float]
    place: list[float]
    """The centre within a slice, as shares of its sides."""
    pieces: int
    cut: bool
    """Whether it reaches the first or the last slice."""
    is_flat: bool


class Fingerprint(BaseModel):
    """One mask in brief. Lengths run (inferior, posterior, left), in mm or else in pixels."""

    structures: tuple[Structure, ...]
    """Those that are drawn."""
    has_size: bool
    is_flat: bool
    plane: Plane
    """The plane that it was drawn in if slices were skipped, or else acquired in."""
    partly_drawn: bool
    is_rectangle: bool
    """Whether all that is drawn is filled boxes, as in a detection label."""
    spacing: list[float]
    extent: list[float]
    anatomy: list[float]
    """The box around all structures."""
    smallest: list[float]
    """The box around the smallest; among many, around a small one."""
    tilt: float
    shapes: list[Shape]
    """For each of `structures`."""

    def as_axial(self) -> "Fingerprint":
        """With its own plane in the place of the axial one."""
        fields = ("spacing", "extent", "anatomy", "smallest")
        turned = {name: np.take(getattr(self, name), PLANE_AXES[self.plane]).tolist() for name in fields}
        return self.model_copy(update=turned | {"plane": "axial"})


def _shape(labels: Array, value: int, box: Box, geometry: Geometry) -> Shape:
    """Of a structure in its `box` of the upright `labels`."""
    region, spacing = np.ascontiguousarray(labels[box] == value), geometry.spacing[geometry.upright_axes]
    profiles = [region.sum(axis=tuple({0, 1, 2} - {axis})) for axis in range(3)]
    centre = np.array([np.average(np.r_[span] + 0.5, weights=own) for span, own in zip(box, profiles, strict=True)])
    across, *within = PLANE_AXES[geometry.acquired_plane]
    pieces, sized = np.bincount(cc3d.connected_components(region)[region]), np.array(labels.shape) > 1
    return Shape(
        diameter=(pieces.sum() * spacing[sized].prod()) ** (1 / sized.sum()),
        centre=(centre * spacing).tolist(),
        place=(centre / labels.shape)[within].tolist(),
        pieces=max(1, int(np.sum(pieces >= _MIN_PIECE_VOXELS))),
        cut=not geometry.is_flat and (box[across].start == 0 or box[across].stop == labels.shape[across]),
        is_flat=geometry.is_flat,
    )


def fingerprint(case: Case, listed: Sequence[Structure], ignore: int | None, cache: Path) -> Fingerprint:
    """Of the case's mask, taken now unless `cache` has it."""
    path = case.mask
    assert path
    files = [content_key(each) for each in filter(None, (path, dataset_json_of(path)))]
    stored = cache / f"{digest(_VERSION, *files, ignore, listed, case.training_key)}.json"
    if stored.is_file():
        return Fingerprint.model_validate_json(stored.read_bytes())
    # An RTSTRUCT has no grid of its own, and other masks are not worth reading the scan for.
    mask = case.read_mask(case.read() if format_of(path) in (None, DICOM) else None)
    geometry = mask.geometry
    labels = geometry.upright(mask.labels)
    spans = bounding_boxes(labels)
    boxes = {each: box for each in mask.structures if each.value != ignore and (box := spans.get(each.value))}
    ends = np.array([[(span.start, span.stop) for span in box] for box in boxes.values()] or [[(0, 0)] * 3])
    ends = ends * geometry.spacing[geometry.upright_axes, None]
    sides = ends[..., 1] - ends[..., 0]
    skipped = coverage(mask, [each.value for each in boxes])
    by_size = sides[np.argsort(sides.prod(axis=1), kind="stable")]
    found = Fingerprint(
        structures=tuple(boxes),
        has_size=geometry.has_size,
        is_flat=geometry.is_flat,
        plane=list(PLANE_AXES)[geometry.upright_axes.index(skipped.axis)] if skipped else geometry.acquired_plane,
        partly_drawn=skipped is not None,
        is_rectangle=bool(boxes)
        and all(np.mean(labels[box] == each.value) > _FILLED_SHARE for each, box in boxes.items()),
        spacing=geometry.spacing[geometry.upright_axes].tolist(),
        extent=(geometry.spacing * geometry.shape)[geometry.upright_axes].tolist(),
        anatomy=(ends[..., 1].max(axis=0) - ends[..., 0].min(axis=0)).tolist(),
        smallest=by_size[int(_SMALL_QUANTILE * len(by_size)) if len(by_size) > MANY_STRUCTURES else 0].tolist(),
        tilt=geometry.tilt,
        shapes=[_shape(labels, each.value, box, geometry) for each, box in boxes.items()],
    )
    write_text(stored, found.model_dump_json())
    return found


def gather_structures(fingerprints: Sequence[Fingerprint]) -> tuple[Structure, ...]:
    """The structures of masks that come without a list: the same name, or else value, is the same one."""
    found: dict[str, Structure] = {}
    drawn = [each for mask in fingerprints for each in mask.structures]
    for each in sorted(drawn, key=lambda each: not each.has_name):
        taken = {structure.value for structure in found.values()}
        if name_key(each.name) not in found and (each.has_name or each.value not in taken):
            value = max(taken) + 1 if each.value in taken else each.value
            found[name_key(each.name)] = Structure(value, each.name, each.color)
    binary = len(found) == 2 and all(each.is_binary_foreground for each in found.values())
    if binary and all(len(mask.structures) < 2 for mask in fingerprints):
        del found["label 255"]
    if len(found) > MAX_STRUCTURES:
        raise CausaugError(f"The masks hold {len(found)} structures; a model takes {MAX_STRUCTURES} at most.")
    return tuple(sorted(found.values(), key=lambda each: each.value))


def choose_slicing(fingerprints: Sequence[Fingerprint], plane: Plane, field: float) -> Slicing:
    """Pixels such that the anatomy with its surroundings spans `field` pixels, and small structures still show."""
    fingerprints = [mask for mask in fingerprints if mask.structures]
    volumes = [mask for mask in fingerprints if not mask.is_flat]
    if plane == "acquired" and volumes:
        voters = [mask for mask in volumes if mask.partly_drawn] or volumes
        plane = Counter(mask.plane for mask in voters).most_common(1)[0][0]

    def pixel_and_span(masks: Sequence[Fingerprint]) -> tuple[float, float]:
        pixels, spans = [], []
        for mask in masks:
            axes = list(PLANE_AXES[mask.plane if mask.is_flat else plane][1:])
            anatomy, extent = np.take(mask.anatomy, axes).max(), np.take(mask.extent, axes)
            wanted = min(
                anatomy * _FIELD_PER_ANATOMY / field, np.take(mask.smallest, axes).max() / _SMALLEST_STRUCTURE_PIXELS
            )
            # Down to half a voxel, since the fast network answers at half its input's resolution.
            finest = max(np.take(mask.spacing, axes).min() / 2, extent.min() / field / _MAX_FIELDS_ACROSS)
            pixels.append(max(wanted, finest))
            picture = (
                extent.max()
                if mask.is_flat
                else np.clip(anatomy * _PICTURE_PER_ANATOMY, 0.6 * extent.min(), extent.max())
            )
            spans.append(picture / pixels[-1])
        return float(np.median(pixels)), float(np.median(spans))

    sized, unsized = ([mask for mask in fingerprints if mask.has_size == wanted] for wanted in (True, False))
    pixel_mm = round(pixel_and_span(sized)[0], 3) if sized else None
    return Slicing(plane, pixel_mm, round(pixel_and_span(sized or unsized)[1]))
