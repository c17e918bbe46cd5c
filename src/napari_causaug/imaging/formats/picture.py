"""PNG, JPEG and TIFF. A picture has no position, and is taken just as it shows."""

import html
import io
import json
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence, PngImagePlugin, TiffImagePlugin

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats import mask_info
from napari_causaug.imaging.formats.mask_info import MaskInfo
from napari_causaug.imaging.formats.stored import ReadOptions, StoredImage, check_size, grey, mm_per
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.labels import clean_labels
from napari_causaug.imaging.mask import Structure

_DESCRIPTION_TAG, _COLUMNS_PER_UNIT_TAG, _ROWS_PER_UNIT_TAG = 270, 282, 283
_WHITE = 0xFFFFFF


def read(path: Path, options: ReadOptions) -> StoredImage:
    """As (pages, rows, columns), in grey. A mask in colour gets a structure for each colour."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), _open(path) as file:
        tags = dict(file.tag_v2) if isinstance(file, TiffImagePlugin.TiffImageFile) else {}
        check_size(path, (getattr(file, "n_frames", 1) if tags else 1, *file.size))
        fields, info = _fields(file), _info(file)
        several = re.search(r'<Pixels [^>]*\bSize[CT]="(?!1")', str(tags.get(_DESCRIPTION_TAG))) and file.mode != "RGB"
        if "channels" in fields or "frames" in fields or several:
            raise CausaugError(f"{path} has several channels or time points; save one of them as a plain stack.")
        pages = ImageSequence.Iterator(file) if tags else [file]
        pixels = np.stack([_pixels(ImageOps.exif_transpose(page), options) for page in pages])
    if pixels.ndim == 4:
        coloured = options.as_labels and bool(np.diff(pixels).any())
        pixels, info = _by_colour(path, pixels) if coloured else (grey(path, pixels), info)
    geometry = replace(Geometry.of_picture(*pixels.shape[1:]), shape=pixels.shape)
    if tags and (spacing := _nnunet_spacing(path) or _imagej_spacing(fields, tags) or _ome_spacing(tags)):
        geometry = replace(geometry, affine=geometry.affine * [*spacing, 1], has_size=True)
    note = f"{path.name} has no orientation, and is taken as axial slices from the head down."
    return StoredImage(pixels, geometry, info, (note,) if len(pixels) > 1 else ())


def _fields(file: Image.Image) -> dict[str, str]:
    """The `key=value` lines of a TIFF's description."""
    description = file.tag_v2.get(_DESCRIPTION_TAG, "") if isinstance(file, TiffImagePlugin.TiffImageFile) else ""
    return dict(re.findall(r"^(\w+)=(.*)$", str(description), re.MULTILINE))


def _nnunet_spacing(path: Path) -> list[float] | None:
    """From `case.json` beside `case.tif` or `case_0000.tif`, slowest axis first."""
    for name in (path.stem, re.sub(r"_\d{4}$", "", path.stem)):
        with suppress(OSError, ValueError, KeyError, TypeError):  # Any other JSON may have that name.
            spacing = [float(step) for step in json.loads(path.with_name(f"{name}.json").read_bytes())["spacing"]]
            if len(spacing) in (2, 3) and min(spacing) > 0:
                return [1.0, *spacing][-3:]
    return None


def _imagej_spacing(fields: dict[str, str], tags: dict[int, Any]) -> list[float] | None:
    """Only with ImageJ's unit is the resolution a size in the patient; dots per inch are the printer's."""
    if not (unit := mm_per(fields.get("unit", ""))) or _COLUMNS_PER_UNIT_TAG not in tags:
        return None
    deep, down = (mm_per(fields.get(key, "")) or unit for key in ("zunit", "yunit"))
    rows, columns = (float(tags[tag]) for tag in (_ROWS_PER_UNIT_TAG, _COLUMNS_PER_UNIT_TAG))
    return [abs(float(fields.get("spacing", 1))) * deep, down / rows, unit / columns]


def _ome_spacing(tags: dict[int, Any]) -> list[float] | None:
    # OME writes UTF-8, which Pillow takes for Latin-1.
    text = html.unescape(str(tags.get(_DESCRIPTION_TAG)).encode("latin-1", "replace").decode(errors="replace"))
    fields = dict(re.findall(r'\bPhysicalSize(\w+)="([^"]*)"', text))
    steps = [float(fields.get(axis, 0)) * (mm_per(fields.get(f"{axis}Unit", "um")) or 0) for axis in "ZYX"]
    return [steps[0] or steps[1], *steps[1:]] if min(steps[1:]) > 0 else None


def _info(file: Image.Image) -> MaskInfo:
    return mask_info.decode(file.info.get(mask_info.KEY) or _fields(file).get(mask_info.KEY))


def read_info(path: Path) -> MaskInfo:
    """What the product noted in a PNG's text or a TIFF's description."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), _open(path) as file:
        return _info(file)


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path)
    except Image.DecompressionBombError as error:
        raise CausaugError(
            f"{path} claims over {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels, the limit for a picture; shrink it."
        ) from error


def _pixels(page: Image.Image, options: ReadOptions) -> Array:
    if page.mode in ("L", "I", "F") or page.mode.startswith("I;16") or (page.mode == "P" and options.as_labels):
        return np.asarray(page)
    colour = np.asarray(page.convert("RGBA"))
    return colour[..., :3] * (colour[..., 3:] > 0) if options.as_labels else colour[..., :3]


def _by_colour(path: Path, colour: Array) -> tuple[Array, MaskInfo]:
    """Each colour is a structure named after it, to match across cases. Black, or else white, is background."""
    packed = colour.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    if packed.all():
        packed[packed == _WHITE] = 0
    colours = clean_labels(path, packed)[1]
    structures = tuple(Structure(value, f"#{each:06x}", f"#{each:06x}") for value, each in enumerate(colours, 1))
    return np.searchsorted([0, *colours], packed).astype(np.uint8), MaskInfo(structures)


def write(path: Path, stored: StoredImage) -> None:
    """In 8 or 16 bits. Only a TIFF holds several slices, and only those without a position."""
    shape, as_png = stored.geometry.shape, path.suffix.lower() == ".png"
    if 1 not in shape and (as_png or stored.geometry.has_position):
        raise CausaugError("A picture cannot hold this volume and its position; save it as .nii.gz, .nrrd or .mha.")
    pixels = stored.voxels.squeeze(shape.index(1))[None] if 1 in shape else stored.voxels
    if pixels.dtype.kind not in "ui" or pixels.min() < 0 or pixels.max() > 65535:
        raise CausaugError("A picture holds whole numbers from 0 to 65,535 only; save this as .nii.gz.")
    first, *others = map(Image.fromarray, pixels.astype(np.uint8 if pixels.max() < 256 else np.uint16))
    names = mask_info.encode(stored.info)
    if as_png:
        text = PngImagePlugin.PngInfo()
        if names:
            text.add_text(mask_info.KEY, names)
        first.save(path, "PNG", pnginfo=text, compress_level=1)
    else:
        # libtiff does not report every failed write.
        first.save(
            content := io.BytesIO(),
            "TIFF",
            save_all=True,
            append_images=others,
            description=names and f"{mask_info.KEY}={names}",
            compression="tiff_adobe_deflate",
        )
        path.write_bytes(content.getbuffer())
