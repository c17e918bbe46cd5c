"""Pictures of slices with their masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from napari_causaug.files import atomic
from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.mask import Mask, Structure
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


def cut(scan: Scan, masks: Sequence[Mask], plane: Plane, side: int) -> tuple[Array, list[Array]]:
    """The slice with the most of the first mask's structures, and every mask's classes there, in true aspect."""
    grid = SliceGrid(scan.geometry, Slicing(plane, None, side))
    classes = [grid.classes(mask.labels, [each.value for each in mask.structures]) for mask in masks]
    fullness = sum(
        (np.sqrt((classes[0] == index + 1).sum(axis=(1, 2))) for index in range(len(masks[0].structures))),
        np.zeros(grid.shape[0]),
    )
    at = int(fullness.argmax()) if fullness.any() else grid.shape[0] // 2
    return grid.images(scan)[at], [each[at] for each in classes]


def write_overview(path: Path, scan: Scan, mask: Mask) -> None:
    """An axial, a coronal and a sagittal slice with the mask on it."""
    slices = [cut(scan, [mask], plane, 384) for plane in PLANE_AXES]
    write_sheet(path, [[overlay(image, classes[0], mask.structures) for image, classes in slices]])
