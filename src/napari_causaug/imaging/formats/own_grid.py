"""What a header cannot say of a grid, noted beside it, so that the product reads back the very grid that it wrote."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_causaug.imaging.formats.stored import StoredImage, check_size
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.resampling import TIE_VOXELS

KEY = "causaug_grid"
_FLAGS = ("has_size", "has_position", "has_sides")


def encode(true: Geometry, written: Geometry) -> str:
    """For a file whose own header gives the grid `written`."""
    fields = {
        "shape": [int(length) for length in true.shape],
        "affine": true.affine.tolist(),
        "second_affine": None if true.second_affine is None else true.second_affine.tolist(),
        "acquired_planes": true.acquired_planes,
        "tie": TIE_VOXELS,
        "written_shape": [int(length) for length in written.shape],
        "written_affine": written.affine.tolist(),
    }
    return json.dumps(fields | {name: bool(getattr(true, name)) for name in _FLAGS}, separators=(",", ":"))


def restored(text: str | None, stored: StoredImage) -> StoredImage:
    """`stored` on the grid that `text` notes, unless another program has moved the file and kept the note."""
    if not text:
        return stored
    fields = json.loads(text)
    if not stored.geometry.matches(Geometry(tuple(fields["written_shape"]), np.array(fields["written_affine"]))):
        return stored
    true = Geometry(
        tuple(fields["shape"]),
        np.array(fields["affine"], float),
        **{name: fields[name] for name in _FLAGS},
        acquired_planes=tuple(fields["acquired_planes"]),
        second_affine=fields["second_affine"] and np.array(fields["second_affine"], float),
    )
    if true.shape == stored.geometry.shape:
        return replace(stored, geometry=true)
    rows, columns = true.shape[1:]
    places = zip(stored.voxels, _shifts(true, fields.get("tie", 0))[1], strict=True)
    voxels = np.stack([plane[top : top + rows, left : left + columns] for plane, (top, left) in places])
    return replace(stored, voxels=voxels.reshape(true.shape), geometry=true)


def _shifts(geometry: Geometry, tie: float) -> tuple[Array, Array]:
    """The affine of a right-angled grid around `geometry`, and each slice's first row and column on it."""
    affine, in_plane = geometry.affine.copy(), geometry.affine[:3, 1:3]
    slide = np.linalg.solve(in_plane.T @ in_plane, in_plane.T @ affine[:3, 0])
    # Rounded as `resampled` does, which brings back a mask that another program drew on this grid.
    shifts = np.floor(np.outer(np.arange(geometry.shape[0]), slide) + 0.5 + tie).astype(int)
    affine[:3, 0] -= in_plane @ slide
    affine[:3, 3] += in_plane @ shifts.min(axis=0)
    return affine, shifts - shifts.min(axis=0)


def unsheared(stored: StoredImage) -> StoredImage:
    """The slices of a tilted gantry on a right-angled grid. Each moves by whole pixels, so nothing is lost."""
    affine, shifts = _shifts(stored.geometry, TIE_VOXELS)
    rows, columns = stored.geometry.shape[1:]
    shape = (len(shifts), rows + int(shifts[:, 0].max()), columns + int(shifts[:, 1].max()))
    voxels = stored.voxels
    if shifts.any():
        check_size(Path("The tilted scan"), shape)
        voxels = np.full(shape, min(0, voxels.min()), voxels.dtype)
        for plane, own, (top, left) in zip(voxels, stored.voxels, shifts, strict=True):
            plane[top : top + rows, left : left + columns] = own
    return replace(stored, voxels=voxels, geometry=Geometry(shape, affine))
