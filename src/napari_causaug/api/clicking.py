"""Segmenting one structure by pointing at it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.files import stamp
from napari_causaug.imaging.align import align
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.identity import check_identity
from napari_causaug.imaging.io import read_scan
from napari_causaug.imaging.mask import Mask, Structure, free_value, label_type, name_key
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.click_model import READY_CLICKS, ClickModel
from napari_causaug.inference.clicks import Clicker, Prompt
from napari_causaug.project import merging

Point = Sequence[float]


@lru_cache(maxsize=2)
def _loaded(path: Path, written: object) -> ClickModel:
    return ClickModel.load(path)


def click_model(path: Path = READY_CLICKS) -> ClickModel:
    """Loaded once, unless its file has changed."""
    return _loaded(path, stamp(path))


def _upright(points: Sequence[Point], geometry: Geometry, name: str) -> Array:
    """(point, 3) indices of the upright scan, from those of `scan.voxels`."""
    try:
        indices: Array = np.array(points, float).reshape(len(points), -1 if len(points) else 3)
    except (ValueError, TypeError):
        indices = np.empty(0)
    if geometry.is_flat and indices.shape[1:] == (2,):
        indices = np.insert(indices, geometry.shape.index(1), 0, axis=1)
    if indices.shape[1:] != (3,) or not np.isfinite(indices).all():
        raise CausaugError(f"Give `{name}` as a list of (i, j, k) indices of `scan.voxels`.")
    return geometry.upright_indices(indices.clip(-1e9, 1e9).round().astype(int))


def segment_by_clicks(
    scan: Scan | str | Path,
    inside: Sequence[Point] = (),
    outside: Sequence[Point] = (),
    box: Sequence[Point] | None = None,
    *,
    mask: Mask | None = None,
    structure: str = "structure",
    model: str | Path | None = None,
) -> Mask:
    """Find the structure that is pointed at, and return its mask on the scan's own grid.

    Args:
        scan: A scan, or the path of one.
        inside: Voxels of the structure, as (i, j, k) indices of `scan.voxels`. A 2D image also takes (row, column).
        outside: Voxels that are no part of it.
        box: Two opposite corners of a box around it, which may lie on one slice of any plane.
        mask: A mask to add to or to correct. It changes only near the clicks, and its other structures not at all.
        structure: The structure's name. If `mask` has it, it is that one which is corrected.
        model: A `.clicks` file, if not the ready model.

    Raises:
        CausaugError: A click is outside the scan, or on air.
    """
    scan = scan if isinstance(scan, Scan) else read_scan(scan)
    geometry = scan.geometry
    adding, removing = (
        list(_upright(each, geometry, name)) for each, name in ((inside, "inside"), (outside, "outside"))
    )
    if box is not None and len(corners := _upright(box, geometry, "box")) != 2:
        raise CausaugError("Give `box` as two opposite corners, each (i, j, k).")
    if not adding and box is None and not (mask and removing):
        raise CausaugError("Give at least one click inside the structure, or a box around it.")
    if mask:
        check_identity(mask.path or "This mask", mask.provenance.dicom, geometry.dicom_source)
    old = align(mask, geometry, "the scan") if mask else Mask(np.zeros(geometry.shape, np.uint8), geometry, ())
    known = {name_key(each.name): each for each in old.structures}
    own = known.get(name_key(structure)) or Structure.named(free_value(old.structures), structure)
    labels = old.labels.astype(label_type((*old.structures, own)))
    clicker, upright = Clicker(scan, click_model(Path(model) if model else READY_CLICKS)), geometry.upright(labels)
    if box is not None:
        clicker.answer(upright, own.value, Prompt("box", corners)).apply(upright)
    while adding or removing:
        # The two lists do not say how they interleave. A user's next click is one that the mask so far contradicts.
        is_held = adding and upright[*adding[0].clip(0, np.array(upright.shape) - 1)] == own.value
        is_inside = adding and not (removing and is_held)
        prompt = Prompt("inside", adding.pop(0)[None]) if is_inside else Prompt("outside", removing.pop(0)[None])
        clicker.answer(upright, own.value, prompt).apply(upright)
    where = labels != old.labels
    new = merging.edited(old, where, labels[where], [own], None, {own.value})
    layers = tuple(each * (each != own.value) for each in old.layers)
    if layers:  # A structure lies in one layer only, with what others cover of it.
        layers += (np.where(where, labels == own.value, old.region(own.value)) * labels.dtype.type(own.value),)
    return replace(
        new,
        structures=tuple(dict.fromkeys((*old.structures, own))),
        layers=layers,
        provenance=scan.provenance(new.provenance.authors),
        path=None,
        scan_path=scan.path,
    )
