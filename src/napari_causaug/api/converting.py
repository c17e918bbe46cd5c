"""Any scan or mask into any other format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.gate import Gate, project_around
from napari_causaug.imaging.finding import is_mask
from napari_causaug.imaging.intensity import brightness_curve
from napari_causaug.imaging.io import read_scan
from napari_causaug.imaging.labels import looks_like_labels
from napari_causaug.imaging.writing import mask_gate, writable_format, write_mask_through, write_scan
from napari_causaug.project.sources import read_mask


def convert(
    source: Path,
    target: Path,
    *,
    scan: Path | None = None,
    series: int | None = None,
    frame: int | None = None,
    ignore_identity: bool = False,
    overwrite: bool = False,
) -> tuple[list[Path], tuple[str, ...]]:
    """The files that were written, and what to tell the user. With `scan`, `source` is a mask, and goes on its grid."""
    written, gate = writable_format(target), Gate("scan", [source, scan], overwrite=overwrite)
    gate.check_place(target)
    in_project = source.absolute().parent.name == "masks" and project_around(source.absolute())
    if scan or written.masks_only or target.name.lower().endswith(".seg.nrrd") or in_project or is_mask(source):
        grid = read_scan(scan, series=series, frame=frame) if scan else None
        mask = read_mask(source, grid, ignore_identity=ignore_identity)
        files = write_mask_through(mask_gate(mask, [source, scan], overwrite=overwrite), mask, target, source.resolve())
        return files, (grid.notes if grid else ()) + mask.notes
    image = read_scan(source, series=series, frame=frame)
    voxels = image.voxels
    # A mask that names nothing keeps its values as a scan would, but must not take a scan's place.
    gate.kind = "mask" if looks_like_labels(voxels) else "scan"
    if written.module == "picture" and (voxels.dtype.kind == "f" or voxels.min() < 0):
        if not image.geometry.is_flat:
            raise CausaugError(f"{source} is a volume, which a picture cannot hold; save it as .nii.gz.")
        image = replace(
            image,
            voxels=brightness_curve(image).to_bytes(voxels.astype(np.float32)),
            notes=(*image.notes, "The values were scaled to 0 to 255."),
        )
    write_scan(image, target, gate)
    return [target], image.notes
