"""NRRD and MetaImage, through SimpleITK."""

import errno
import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from napari_causaug.imaging.formats import own_header, slicer
from napari_causaug.imaging.formats.listing import Listing, joined
from napari_causaug.imaging.formats.stored import (
    DEFLATE_MAX_RATIO,
    Choice,
    Stored,
    check_size,
    pick_frame,
)
from napari_causaug.imaging.geometry import Geometry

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
    segmented = slicer.has_segments(header)
    frame = 0 if segmented else pick_frame(path, choice, frames)
    image = reader.Execute()
    shape = (*size[:3], 1)[:3][::-1]
    voxels = sitk.GetArrayFromImage(image)
    voxels = voxels.reshape(*shape, frames) if dimension <= 3 else np.moveaxis(voxels.reshape(-1, *shape), 0, -1)

    axes = min(dimension, 3)
    affine = np.eye(4)
    steps = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    affine[:axes, :axes] = steps[:axes, :axes]
    affine[:axes, 3] = image.GetOrigin()[:axes]
    geometry = Geometry(shape, affine[:, [2, 1, 0, 3]], has_sides=dimension > 2)
    if segmented:
        return slicer.read_segments(path, header, voxels, geometry)
    return Stored(np.ascontiguousarray(voxels[..., frame]), geometry).listed_as(_listing(header))


def _listing(header: dict[str, str]) -> Listing:
    if slicer.has_segments(header):
        return joined(list(slicer.segments(header)))
    return own_header.decode(header.get(own_header.KEY))


def read_listing(path: Path) -> Listing:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_image_io(path))
    reader.ReadImageInformation()
    return _listing({key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()})


def write(path: Path, stored: Stored) -> None:
    geometry = stored.geometry
    for_slicer = path.name.lower().endswith(".seg.nrrd")
    layered = for_slicer and bool(stored.layers)
    image = sitk.GetImageFromArray(np.stack(stored.layers, axis=3) if layered else stored.voxels, isVector=layered)
    image.SetSpacing(geometry.spacing[::-1].tolist())
    image.SetDirection((geometry.affine[:3, :3] / geometry.spacing)[:, ::-1].ravel().tolist())
    image.SetOrigin(geometry.affine[:3, 3].tolist())
    if for_slicer:
        for key, text in slicer.segment_fields(stored).items():
            image.SetMetaData(key, text)
    elif own := own_header.encode(stored.listing):
        image.SetMetaData(own_header.KEY, own)
    # ITK picks a writer's behaviour by the lower-case suffix, and reports every failure alike.
    lower = path.with_suffix(path.suffix.lower())
    try:
        sitk.WriteImage(image, str(lower), useCompression=True, compressionLevel=1, imageIO=_image_io(path))
    except RuntimeError as error:
        lower.unlink(missing_ok=True)
        raise OSError(errno.EIO, "the disk is full or the folder is read-only") from error
    lower.replace(path)
    if layered:  # ITK has no way to ask for the kind that Slicer expects.
        path.write_bytes(path.read_bytes().replace(b"\nkinds: vector", b"\nkinds: list", 1))
