"""PNG and JPEG. A picture has no pixel size and is taken just as it shows."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats.stored import (
    STRUCTURES_KEY,
    Choice,
    Stored,
    check_size,
    decode_structures,
    encode_structures,
    grey,
)
from napari_causaug.imaging.geometry import Geometry


def read(path: Path, choice: Choice) -> Stored:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), Image.open(path) as file:
        check_size(path, file.size)
        picture = ImageOps.exif_transpose(file)
    if picture.mode == "P" and choice.as_labels:
        pixels = np.asarray(picture)
    elif picture.mode in ("L", "I", "F") or picture.mode.startswith("I;16"):
        pixels = np.asarray(picture)
    else:
        pixels = grey(path, np.asarray(picture.convert("RGBA")))
        if choice.as_labels and pixels.dtype.kind == "f":
            raise CausaugError(f"{path} is in colour, not label numbers; save it as a grey or palette PNG.")
    names = picture.info.get(STRUCTURES_KEY)
    structures = decode_structures(names) if names else ()
    return Stored(np.array(pixels[None]), Geometry.of_picture(*pixels.shape), structures=structures)


def write(path: Path, stored: Stored) -> None:
    shape = stored.geometry.shape
    if 1 not in shape:
        raise CausaugError("A PNG holds one slice only; save this volume as .nii.gz, .nrrd or .mha.")
    pixels = stored.voxels.squeeze(shape.index(1))
    if pixels.dtype.kind not in "ui" or pixels.min() < 0 or pixels.max() > 65535:
        raise CausaugError("A PNG holds whole numbers from 0 to 65,535 only; save this as .nii.gz.")
    text = PngImagePlugin.PngInfo()
    if stored.structures:
        text.add_text(STRUCTURES_KEY, encode_structures(stored.structures))
    depth = np.uint8 if pixels.max() < 256 else np.uint16
    Image.fromarray(pixels.astype(depth)).save(path, "PNG", pnginfo=text)
