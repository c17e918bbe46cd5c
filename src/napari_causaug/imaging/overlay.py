"""Pictures of slices with their masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from napari_causaug.files import atomic
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure

_FILL = 0.18


def overlay(image: Array, classes: Array | None, structures: Sequence[Structure], fill: float = _FILL) -> Array:
    """RGB of a uint8 slice, with class i outlined and tinted in the colour of the i-th structure."""
    picture = np.repeat(image[..., None], 3, axis=2)
    if classes is None:
        return picture
    colors = np.array([(0, 0, 0), *(ImageColor.getrgb(each.color) for each in structures)])
    classes = np.where(classes > len(structures), 0, classes)
    around = np.pad(classes, 1, "edge")
    edge = (around[:-2, 1:-1] != classes) | (around[2:, 1:-1] != classes) | (around[1:-1, :-2] != classes) | (around[1:-1, 2:] != classes)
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
