"""The text headers of NRRD and MetaImage.

They are written here, since ITK does not notice a full disk at a file's end and cannot spell every path on Windows.
They are read here too, since ITK hides which fields a file lacks.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from isal import isal_zlib

from napari_causaug.imaging.geometry import Array, Geometry

_MAX_HEADER_BYTES = 1 << 24
_METAIMAGE_LINE = 400
"""Older readers of MetaImage fail on a value of 500 characters."""
_METAIMAGE_TYPES = {"1": "CHAR", "2": "SHORT", "4": "INT", "8": "LONG_LONG"}
_GZIP, _ZLIB = 31, 15


def is_metaimage(path: Path) -> bool:
    """Whether the name says MetaImage, and not NRRD."""
    return path.suffix.lower() in (".mha", ".mhd")


def read_fields(path: Path) -> dict[str, str]:
    """The header's fields and keys, as the file spells them."""
    fields, meta = dict[str, str](), is_metaimage(path)
    with path.open("rb") as stream:
        if not meta and not stream.readline(16).startswith(b"NRRD"):
            raise ValueError("not a NRRD file")
        while "ElementDataFile" not in fields and stream.tell() < _MAX_HEADER_BYTES:
            raw = stream.readline(_MAX_HEADER_BYTES)
            line = raw.decode(errors="replace").rstrip("\r\n")
            if not (raw if meta else line):
                break
            key, *rest = re.split("=" if meta else ":=|: ", line, maxsplit=1)
            text = "".join(rest)
            if meta:
                name = re.sub(r"_part\d+$", "", key.strip())
                fields[name] = fields.get(name, "") + text.strip()
            else:
                fields[key] = re.sub(r"\\([\\n])", lambda found: found[1].replace("n", "\n"), text)
    return fields


def _numbers(values: Array, between: str = " ") -> str:
    return between.join(map(repr, values.ravel().tolist()))


def _packed(voxels: Array, container: int) -> list[bytes]:
    packer, dtype = isal_zlib.compressobj(1, wbits=container), voxels.dtype.newbyteorder("<")
    return [*(packer.compress(np.ascontiguousarray(plane, dtype).tobytes()) for plane in voxels), packer.flush()]


def _write(path: Path, lines: Iterable[str], data: Iterable[bytes]) -> None:
    with path.open("wb") as stream:
        stream.write("".join(f"{line}\n" for line in lines).encode())
        stream.writelines(data)


def write_nrrd(path: Path, voxels: Array, geometry: Geometry, keys: Mapping[str, str]) -> None:
    """`voxels` may have layers on a fourth axis."""
    layered, dtype = voxels.ndim == 4, voxels.dtype
    steps = " ".join(f"({_numbers(step, ',')})" for step in geometry.affine[:3, 2::-1].T)
    escaped = {key: text.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", " ") for key, text in keys.items()}
    lines = [
        "NRRD0004",
        f"type: {({'float32': 'float', 'float64': 'double'}).get(dtype.name, dtype.name)}",
        f"dimension: {voxels.ndim}",
        "space: left-posterior-superior",
        f"sizes: {_numbers(np.array(voxels.shape[::-1]))}",
        f"space directions: {'none ' * layered}{steps}",
        f"kinds: {'list ' * layered}domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: ({_numbers(geometry.affine[:3, 3], ',')})",
        *(f"{key}:={text}" for key, text in escaped.items()),
        "",
    ]
    _write(path, lines, _packed(voxels, _GZIP))


def write_metaimage(path: Path, voxels: Array, geometry: Geometry, keys: Mapping[str, str]) -> None:
    """The `keys` are ASCII. Long ones continue as `KEY_part2` and so on."""
    dtype, data = voxels.dtype, _packed(voxels, _ZLIB)
    whole = "U" * (dtype.kind == "u") + _METAIMAGE_TYPES[str(dtype.itemsize)]
    lines = [
        "ObjectType = Image",
        "NDims = 3",
        "BinaryData = True",
        "BinaryDataByteOrderMSB = False",
        "CompressedData = True",
        f"CompressedDataSize = {sum(map(len, data))}",
        f"TransformMatrix = {_numbers((geometry.affine[:3, :3] / geometry.spacing).T[::-1])}",
        f"Offset = {_numbers(geometry.affine[:3, 3])}",
        f"ElementSpacing = {_numbers(geometry.spacing[::-1])}",
        *(
            f"{key}{f'_part{number}' * (number > 1)} = {part}"
            for key, text in keys.items()
            # Readers trim each line, so none ends beside a space.
            for number, part in enumerate(re.findall(rf".{{{_METAIMAGE_LINE},}}?(?<! )(?! )|.+", text), 1)
        ),
        f"DimSize = {_numbers(np.array(voxels.shape[::-1]))}",
        f"ElementType = MET_{({'float32': 'FLOAT', 'float64': 'DOUBLE'}).get(dtype.name, whole)}",
        "ElementDataFile = LOCAL",
    ]
    _write(path, lines, data)
