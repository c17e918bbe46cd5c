"""A mask's sizes as a CSV table."""

from pathlib import Path

from napari_causaug.files import write_csv
from napari_causaug.imaging.formats.stored import Stored
from napari_causaug.imaging.mask import Mask


def write(path: Path, stored: Stored) -> None:
    sizes, unit = Mask(stored.voxels, stored.geometry, stored.structures).sizes()
    write_csv(
        path, [("structure", "size", "unit"), *((name, round(size, 2), unit) for name, size in sizes.items())]
    )
