"""One structure's surface as binary STL, in the patient's LPS mm, as 3D Slicer expects it."""

from pathlib import Path

import numpy as np
from skimage.measure import marching_cubes

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats.stored import StoredImage
from napari_causaug.imaging.resize import bounding_box

_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def write(path: Path, stored: StoredImage) -> None:
    """The surface around all voxels that are not 0."""
    box, affine = bounding_box(stored.voxels != 0), stored.geometry.affine
    if box is None or stored.geometry.voxel_ml is None:
        raise CausaugError(
            "A surface needs a drawn structure in a volume with a voxel size; save this mask as PNG or NIfTI."
        )
    points, faces, *_ = marching_cubes(np.pad(stored.voxels[box] != 0, 1), 0.5, method="lorensen")
    corners = ((points + np.array([span.start - 1 for span in box])) @ affine[:3, :3].T + affine[:3, 3])[faces]
    if np.linalg.det(corners - corners[0, 0]).sum() < 0:
        corners = corners[:, ::-1]  # Faces must look outwards.
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    triangles = np.zeros(len(corners), _TRIANGLE)
    triangles["corners"], triangles["normal"] = (corners, normals / np.linalg.norm(normals, axis=1, keepdims=True))
    path.write_bytes(b"napari-causaug SPACE=LPS".ljust(80) + len(triangles).to_bytes(4, "little") + triangles.tobytes())
