"""What is measured of each structure. The tests hold it to SimpleITK's label statistics, which copy whole volumes."""

from dataclasses import dataclass, replace

import cc3d
import numpy as np
from scipy.spatial.distance import pdist

from napari_causaug.imaging.coverage import recorded_slices
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.resize import Box
from napari_causaug.imaging.scan import Scan

_PERCENTILES = {"minimum": 0, "p05": 5, "p25": 25, "median": 50, "p75": 75, "p95": 95, "maximum": 100}
_SIZE_COLUMNS = {"mL": "volume_ml", "mm²": "area_mm2"}
_ANGLES = np.arange(16) * np.pi / 16


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One structure of one case: a row of the table. What cannot be known is None, and `remark` says why."""

    case: str
    structure: str = ""
    volume_ml: float | None = None
    mean: float | None = None
    """Like the next eight, in the scan's own units."""
    deviation: float | None = None
    median: float | None = None
    minimum: float | None = None
    p05: float | None = None
    p25: float | None = None
    p75: float | None = None
    p95: float | None = None
    maximum: float | None = None
    intensity_unit: str = ""
    """HU for CT; other scans do not say."""
    diameter: float | None = None
    """The longest of the largest piece within one axial slice, between voxel centres."""
    diameter_unit: str = ""
    area_mm2: float | None = None
    """Of a 2D image."""
    voxels: int | None = None
    pieces: int | None = None
    cut_off: bool | None = None
    """Whether the scan's edge cuts it, so that its size is only that of a part."""
    made_by: str = ""
    model: str = ""
    edited: bool | None = None
    approved: bool | None = None
    quality: int | None = None
    remark: str = ""
    number: int = 0
    """That of the case in a report."""

    @property
    def size(self) -> tuple[float, str] | None:
        """In the best unit that its scan allows."""
        sizes = ((self.volume_ml, "mL"), (self.area_mm2, "mm²"), (self.voxels, "pixels"))
        return next(((size, unit) for size, unit in sizes if size is not None), None)


def longest_diameter(region: Array, geometry: Geometry) -> float:
    """Of any box of the grid, within an axial slice; of a 2D image, within its own plane."""
    across = geometry.shape.index(1) if geometry.is_flat else geometry.upright_axes[0]
    slices = np.moveaxis(region, across, 0)
    # The slice's two axes in a plane of their own, which keeps any shear.
    steps = np.linalg.qr(np.delete(geometry.affine[:3, :3], across, axis=1)).R
    numbers, rows = np.nonzero(slices.any(axis=2))
    lines = slices[numbers, rows]
    ends = np.stack([lines.argmax(axis=1), lines.shape[1] - 1 - lines[:, ::-1].argmax(axis=1)], axis=1)
    points = np.stack([rows.repeat(2), ends.ravel()], axis=1) @ steps.T
    starts = 2 * np.flatnonzero(np.diff(numbers, prepend=-1))
    # Widths in a few directions rule out nearly all slices.
    shadows = points @ np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    widths = (np.maximum.reduceat(shadows, starts) - np.minimum.reduceat(shadows, starts)).max(axis=1)
    possible = widths >= widths.max() * np.cos(_ANGLES[1] / 2)
    return max(float(pdist(own).max()) for own, may in zip(np.split(points, starts[1:]), possible, strict=True) if may)


def _skips_slices(annotated: Array | None, box: Box) -> bool:
    """Whether slices between its first and its last were left undrawn, or it was drawn on just one."""
    if annotated is None or annotated.size == 1:
        return False
    own = annotated.ravel()[box[int(np.argmax(annotated.shape))]]
    return len(own) == 1 or not own.all()


def _intensities(values: Array) -> dict[str, float]:
    found = dict(zip(_PERCENTILES, np.percentile(values, list(_PERCENTILES.values())).tolist(), strict=True))
    deviation = float(values.std(ddof=1, dtype=np.float64)) if values.size > 1 else 0.0
    return found | {"mean": float(values.mean(dtype=np.float64)), "deviation": deviation}


def measure_mask(case: str, scan: Scan, mask: Mask) -> list[Measurement]:
    """A row for each structure of `mask`, which lies on the grid of `scan`."""
    geometry, boxes, cut_off, quality = scan.geometry, mask.boxes(), mask.cut_off, mask.quality
    (each_voxel, unit), annotated, rows = geometry.voxel_size, recorded_slices(mask), []

    def sized(voxels: int) -> dict[str, float]:
        return {"voxels": voxels} | ({_SIZE_COLUMNS[unit]: voxels * each_voxel} if unit in _SIZE_COLUMNS else {})

    for each in mask.structures:
        box, author = boxes.get(each.value), mask.provenance.authors.get(each.value)
        if not (box or (author and (author.absent or author.made_by == "predicted"))):
            rows.append(Measurement(case=case, structure=each.name, remark="Not drawn."))
            continue
        author = author or Authorship("imported", approved=True)
        found: dict[str, object] = {key: getattr(author, key) for key in ("made_by", "model", "edited", "approved")}
        if box is None:
            is_absent = author.absent or author.approved
            found |= {"remark": "Absent.", "pieces": 0, **sized(0)} if is_absent else {"remark": "Not found."}
        else:
            region = mask.region(each.value, box=box)
            values = scan.voxels[box][region]
            found |= _intensities(values) | {"intensity_unit": "HU" * (scan.modality == "CT")}
            found |= {"cut_off": cut_off[each.name], "quality": quality.get(each.name)}
            found["edited"] = author.edited or author.voxels not in (None, values.size)
            if _skips_slices(annotated.get(each.value), box):
                found["remark"] = "Drawn on some slices only, so its size is not known."
            else:
                pieces, count = cc3d.connected_components(np.ascontiguousarray(region), return_N=True)
                largest = region if count == 1 else pieces == np.bincount(pieces[region]).argmax()
                found |= sized(values.size) | {"pieces": int(count), "diameter": longest_diameter(largest, geometry)}
                found["diameter_unit"] = "mm" if geometry.has_size else "pixels"
        rows.append(replace(Measurement(case=case, structure=each.name), **found))  # type: ignore[arg-type]
    return rows or [Measurement(case=case, remark="Its mask is empty.")]
