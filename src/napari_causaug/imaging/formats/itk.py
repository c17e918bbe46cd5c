"""NRRD and MetaImage, through SimpleITK."""

import errno
import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats.stored import (
    DEFLATE_MAX_RATIO,
    STRUCTURES_KEY,
    Choice,
    Stored,
    check_size,
    decode_structures,
    encode_structures,
    pick_frame,
)
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.mask import Structure

_DETACHED_HEADERS = (".mhd", ".nhdr")


def _image_io(path: Path) -> str:
    return "MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO"


def read(path: Path, choice: Choice) -> Stored:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_image_io(path))
    reader.ReadImageInformation()
    size, dimension = reader.GetSize(), reader.GetDimension()
    frames = math.prod(size[3:]) * reader.GetNumberOfComponents()
    claimed = 0 if path.suffix.lower() in _DETACHED_HEADERS else math.prod(size[:3]) * frames
    check_size(path, [*size[:3], frames] if frames > 1 else size, claimed, path.stat().st_size * DEFLATE_MAX_RATIO)
    header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    if frames > 1 and "Segment0_ID" in header:
        raise CausaugError(f"{path} has overlapping segments; export it from 3D Slicer as a label map.")
    frame = pick_frame(path, choice, frames)
    image = reader.Execute()
    shape = (*size[:3], 1)[:3][::-1]
    voxels = sitk.GetArrayFromImage(image)
    voxels = voxels.reshape(*shape, frames)[..., frame] if dimension <= 3 else voxels.reshape(-1, *shape)[frame]

    axes = min(dimension, 3)
    affine = np.eye(4)
    steps = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    affine[:axes, :axes] = steps[:axes, :axes]
    affine[:axes, 3] = image.GetOrigin()[:axes]
    geometry = Geometry(shape, affine[:, [2, 1, 0, 3]], has_sides=dimension > 2)
    return Stored(np.ascontiguousarray(voxels), geometry, structures=_structures(header))


def _structures(header: dict[str, str]) -> tuple[Structure, ...]:
    """Our own names, or those that 3D Slicer gives its segments."""
    segments = [key.removesuffix("LabelValue") for key in header if key.endswith("_LabelValue")]
    if not segments and STRUCTURES_KEY in header:
        return decode_structures(header[STRUCTURES_KEY])
    return tuple(
        Structure(
            int(header[f"{segment}LabelValue"]),
            header[f"{segment}Name"],
            "#" + bytes(round(float(part) * 255) for part in header[f"{segment}Color"].split()).hex(),
        )
        for segment in segments
    )


def write(path: Path, stored: Stored) -> None:
    geometry = stored.geometry
    image = sitk.GetImageFromArray(stored.voxels, isVector=False)
    image.SetSpacing(geometry.spacing[::-1].tolist())
    image.SetDirection((geometry.affine[:3, :3] / geometry.spacing)[:, ::-1].ravel().tolist())
    image.SetOrigin(geometry.affine[:3, 3].tolist())
    if stored.structures:
        image.SetMetaData(STRUCTURES_KEY, encode_structures(stored.structures))
    # ITK picks a writer's behaviour by the lower-case suffix, and reports every failure alike.
    lower = path.with_suffix(path.suffix.lower())
    try:
        sitk.WriteImage(image, str(lower), useCompression=True, compressionLevel=1, imageIO=_image_io(path))
    except RuntimeError as error:
        lower.unlink(missing_ok=True)
        raise OSError(errno.EIO, "the disk is full or the folder is read-only") from error
    lower.replace(path)
