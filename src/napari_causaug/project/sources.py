"""Opening what a user names, whether or not it lies in a project."""

from pathlib import Path

from napari_causaug.imaging import io
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.project.case import Dataset
from napari_causaug.project.dataset import read_dataset
from napari_causaug.project.project import Project


def open_source(path: Path) -> Dataset:
    """The cases of a project or of a dataset folder."""
    return Project(path).dataset if Project.is_at(path) else read_dataset(path)


def read_mask(path: str | Path, scan: Scan | None = None, *, ignore_identity: bool = False) -> Mask:
    """Read a mask file, or a folder with a file for each structure."""
    return io.read_mask(path, scan, ignore_identity=ignore_identity)
