"""PNG, JPEG and TIFF. A picture has no position, and is taken just as it shows."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, PngImagePlugin, TiffImagePlugin

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats import own_header
from napari_causaug.imaging.formats.listing import Listing
from napari_causaug.imaging.formats.stored import (
    Choice,
    Stored,
    check_size,
    grey,
)
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.labels import clean_labels
from napari_causaug.imaging.mask import Structure

_DESCRIPTION_TAG, _COLUMNS_PER_UNIT_TAG, _ROWS_PER_UNIT_TAG = 270, 282, 283
_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "micron": 0.001, "um": 0.001}
_WHITE = 0xFFFFFF


def read(path: Path, choice: Choice) -> Stored:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), _open(path) as file:
        tags = dict(file.tag_v2) if isinstance(file, TiffImagePlugin.TiffImageFile) else {}
        check_size(path, (getattr(file, "n_frames", 1) if tags else 1, *file.size))
        fields, listing = _fields(file), _listing(file)
        if "channels" in fields or "frames" in fields:
            raise CausaugError(f"{path} has several channels or time points; save one of them as a plain stack.")
        pixels = np.stack(
            [
                _pixels(ImageOps.exif_transpose(page), choice)
                for page in (ImageSequence.Iterator(file) if tags else [file])
            ]
        )
    structures: tuple[Structure, ...] = ()
    if pixels.ndim == 4:
        coloured = choice.as_labels and bool(np.diff(pixels).any())
        pixels, structures = _by_colour(path, pixels) if coloured else (grey(path, pixels), structures)
    geometry = replace(Geometry.of_picture(*pixels.shape[1:]), shape=pixels.shape)
    # Only ImageJ's unit is a size in the patient; dots per inch are the printer's.
    if (unit := _MM_PER_UNIT.get(fields.get("unit", ""))) and _COLUMNS_PER_UNIT_TAG in tags:
        spacing = [
            float(fields.get("spacing", 1)),
            *(1 / float(tags[tag]) for tag in (_ROWS_PER_UNIT_TAG, _COLUMNS_PER_UNIT_TAG)),
        ]
        geometry = replace(geometry, affine=geometry.affine * [*np.multiply(spacing, unit), 1], has_size=True)
    unplaced = (
        (f"{path.name} has no orientation, and is taken as axial slices from the head down.",)
        if len(pixels) > 1
        else ()
    )
    stored = Stored(pixels, geometry, structures=structures, notes=unplaced)
    return stored if structures else stored.listed_as(listing)


def _fields(file: Image.Image) -> dict[str, str]:
    """The `key=value` lines of a TIFF's description."""
    description = file.tag_v2.get(_DESCRIPTION_TAG, "") if isinstance(file, TiffImagePlugin.TiffImageFile) else ""
    return dict(re.findall(r"^(\w+)=(.*)$", str(description), re.MULTILINE))


def _listing(file: Image.Image) -> Listing:
    return own_header.decode(file.info.get(own_header.KEY) or _fields(file).get(own_header.KEY))


def read_listing(path: Path) -> Listing:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), _open(path) as file:
        return _listing(file)


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path)
    except Image.DecompressionBombError as error:
        raise CausaugError(
            f"{path} claims over {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels, the limit for a picture; shrink it."
        ) from error


def _pixels(page: Image.Image, choice: Choice) -> Array:
    if page.mode in ("L", "I", "F") or page.mode.startswith("I;16") or (page.mode == "P" and choice.as_labels):
        return np.asarray(page)
    colour = np.asarray(page.convert("RGBA"))
    return colour[..., :3] * (colour[..., 3:] > 0) if choice.as_labels else colour[..., :3]


def _by_colour(path: Path, colour: Array) -> tuple[Array, tuple[Structure, ...]]:
    """Each colour is a structure named after it, to match across cases. Black, or else white, is background."""
    packed = colour.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    if packed.all():
        packed[packed == _WHITE] = 0
    colours = clean_labels(path, packed)[1]
    return np.searchsorted([0, *colours], packed).astype(np.uint8), tuple(
        Structure(value, f"#{each:06x}", f"#{each:06x}") for value, each in enumerate(colours, 1)
    )


def write(path: Path, stored: Stored) -> None:
    shape, as_png = stored.geometry.shape, path.suffix.lower() == ".png"
    if 1 not in shape and (as_png or stored.geometry.has_position):
        raise CausaugError("A picture cannot hold this volume and its position; save it as .nii.gz, .nrrd or .mha.")
    pixels = stored.voxels.squeeze(shape.index(1))[None] if 1 in shape else stored.voxels
    if pixels.dtype.kind not in "ui" or pixels.min() < 0 or pixels.max() > 65535:
        raise CausaugError("A picture holds whole numbers from 0 to 65,535 only; save this as .nii.gz.")
    first, *others = map(Image.fromarray, pixels.astype(np.uint8 if pixels.max() < 256 else np.uint16))
    names = own_header.encode(stored.listing)
    if as_png:
        text = PngImagePlugin.PngInfo()
        if names:
            text.add_text(own_header.KEY, names)
        first.save(path, "PNG", pnginfo=text, compress_level=1)
    else:
        first.save(
            path,
            "TIFF",
            save_all=True,
            append_images=others,
            description=names and f"{own_header.KEY}={names}",
            compression="tiff_adobe_deflate",
        )
