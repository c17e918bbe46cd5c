"""Any scan or mask into any other format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.finding import is_mask
from napari_causaug.imaging.intensity import brightness_curve
from napari_causaug.imaging.io import read_mask, read_scan
from napari_causaug.imaging.writing import writable_format, write_mask, write_scan


def convert(
    source: Path, target: Path, *, scan: Path | None = None, series: int | None = None, frame: int | None = None
) -> tuple[list[Path], tuple[str, ...]]:
    """The files that were written, and what to tell the user. With `scan`, `source` is a mask, and goes on its grid."""
    written = writable_format(target)
    if scan or written.masks_only or target.name.lower().endswith(".seg.nrrd") or is_mask(source):
        grid = read_scan(scan, series=series, frame=frame) if scan else None
        mask = read_mask(source, grid)
        return write_mask(mask, target), (grid.notes if grid else ()) + mask.notes
    image = read_scan(source, series=series, frame=frame)
    voxels = image.voxels
    if written.module == "picture" and (voxels.dtype.kind == "f" or voxels.min() < 0):
        if not image.geometry.is_flat:
            raise CausaugError(f"{source} is a volume, which a picture cannot hold; save it as .nii.gz.")
        image = replace(
            image,
            voxels=brightness_curve(image).to_bytes(voxels.astype(np.float32)),
            notes=(*image.notes, "The values were scaled to 0 to 255."),
        )
    write_scan(image, target)
    return [target], image.notes
