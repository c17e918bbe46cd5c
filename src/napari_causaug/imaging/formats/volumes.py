"""A mask's sizes as a CSV table."""

from pathlib import Path

from napari_causaug.files import write_csv
from napari_causaug.imaging.formats.stored import StoredImage


def write(path: Path, stored: StoredImage) -> None:
    """One row for each structure, with its size and the unit."""
    sizes, unit = stored.mask.sizes()
    write_csv(path, [("structure", "size", "unit"), *((name, round(size, 2), unit) for name, size in sizes.items())])
