"""Pictures of slices with their masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from napari_causaug.files import atomic
from napari_causaug.imaging.geometry import PLANE_AXES, Array, Geometry
from napari_causaug.imaging.intensity import IntensityCurve, brightness_curve
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.resize import resize
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.imaging.terms import Plane

_FILL = 0.18


def overlay(image: Array, classes: Array | None, structures: Sequence[Structure], fill: float = _FILL) -> Array:
    """RGB of a uint8 slice, with class i outlined and tinted in the colour of the i-th structure."""
    picture = np.repeat(image[..., None], 3, axis=2)
    if classes is None:
        return picture
    colors = np.array([(0, 0, 0), *(tuple(each.rgb) for each in structures)])
    classes = np.where(classes > len(structures), 0, classes)
    around = np.pad(classes, 1, "edge")
    neighbours = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    edge = np.any([each != classes for each in neighbours], axis=0)
    share = ((classes > 0) * np.where(edge, 1, fill))[..., None]
    return np.asarray(picture * (1 - share) + colors[classes] * share, np.uint8)


def write_sheet(path: Path, rows: Sequence[Sequence[Array]]) -> None:
    """Save rows of RGB tiles as one picture, each tile centred in its cell."""
    height, width = np.max([tile.shape[:2] for row in rows for tile in row], axis=0).tolist()
    sheet = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)))
    for down, row in enumerate(rows):
        for across, tile in enumerate(row):
            corner = (across * width + (width - tile.shape[1]) // 2, down * height + (height - tile.shape[0]) // 2)
            sheet.paste(Image.fromarray(tile), corner)
    with atomic(path) as draft:
        sheet.save(draft, "PNG", compress_level=1)


def _fullest(mask: Mask) -> list[int]:
    """Along each array axis, the index of the slice with the most of the mask; small structures count for more."""
    fullness = [np.zeros(length) for length in mask.geometry.shape]
    for value, box in mask.boxes().items():
        region = mask.region(value, box=box)
        for axis, span in enumerate(box):
            fullness[axis][span] += np.sqrt(np.count_nonzero(region, axis=tuple({0, 1, 2} - {axis})))
    return [int(each.argmax()) if each.any() else len(each) // 2 for each in fullness]


def _slice_at(
    scan: Scan, masks: Sequence[Mask], plane: Plane, side: int, indices: Sequence[int], curve: IntensityCurve
) -> tuple[Array, list[Array]]:
    """Only that slice is resampled."""
    geometry = scan.geometry
    across = geometry.upright_axes[PLANE_AXES[geometry.acquired_plane if geometry.is_flat else plane][0]]
    box = (slice(None),) * across + (slice(indices[across], indices[across] + 1),)
    grid = SliceGrid(Geometry(scan.voxels[box].shape, geometry.affine, has_size=False), Slicing(plane, None, side))
    classes = [grid.classes(mask.labels[box], [each.value for each in mask.structures])[0] for mask in masks]
    return curve.to_bytes(grid.arrange(resize(scan.voxels[box], grid.stored_shape, curve.limits))[0]), classes


def cut(scan: Scan, masks: Sequence[Mask], plane: Plane, side: int) -> tuple[Array, list[Array]]:
    """The slice with the most of the first mask's structures, and every mask's classes there, in true aspect."""
    return _slice_at(scan, masks, plane, side, _fullest(masks[0]), brightness_curve(scan))


def overview(scan: Scan, mask: Mask, side: int) -> list[Array]:
    """RGB of an axial, a coronal and a sagittal slice with the mask on it; of a 2D image, just itself."""
    indices, planes = _fullest(mask), list(PLANE_AXES)[: 1 if scan.geometry.is_flat else 3]
    curve = brightness_curve(scan)
    slices = [_slice_at(scan, [mask], plane, side, indices, curve) for plane in planes]
    return [overlay(image, classes[0], mask.structures) for image, classes in slices]


def write_overview(path: Path, scan: Scan, mask: Mask) -> None:
    """The `overview`, as one picture."""
    write_sheet(path, [overview(scan, mask, 384)])
