"""What a dropped folder holds: one DICOM scan, or many scans."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from napari_causaug.errors import CausaugError
from napari_causaug.files import is_hidden
from napari_causaug.imaging.formats.stored import DICOM_START_BYTES, starts_like_dicom
from napari_causaug.imaging.io import DICOM, DICOM_MASKS, format_of, image_files, read_mask, read_scan
from napari_causaug.imaging.labels import looks_like_labels
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan


def _dicom_files(folder: Path, pattern: str) -> Iterator[Path]:
    for path in folder.glob(pattern):
        if path.is_file() and not is_hidden(path) and format_of(path) in (None, DICOM):
            with path.open("rb") as stream:
                start = stream.read(DICOM_START_BYTES)
            if starts_like_dicom(start):
                yield path


def is_mask(path: Path) -> bool:
    """Whether a file says that it is a mask, by naming its structures, or a folder holds a file for each."""
    if path.is_dir():
        return (
            not any(_dicom_files(path, "**/*"))
            and bool(files := image_files(path))
            and looks_like_labels(read_scan(files[0]).voxels, most=1)
        )
    if format_of(path) in (None, DICOM):
        return path.is_file() and bool(DICOM_MASKS.load().holds_mask(path))
    try:
        mask = read_mask(path)
        return any(each.has_name for each in mask.structures) and looks_like_labels(mask.labels)
    except CausaugError:
        return False


def scan_unless_mask(path: Path, **options: Any) -> Scan | None:
    """None for a mask. A file that does not say is judged by its values."""
    known = format_of(path)
    # Volumes are too large to be read twice, and a mask among them shows by its values anyway.
    if not (known and known.module in ("nifti", "itk")) and is_mask(path):
        return None
    scan = read_scan(path, **options)
    return None if not scan.geometry.dicom_source and looks_like_labels(scan.voxels) else scan


def read_either(path: Path, under: Scan | None, **options: Any) -> Scan | Mask:
    """A scan, or a mask on the grid of the scan `under` it."""
    return scan_unless_mask(path, **options) or read_mask(path, under)


def scans_in(folder: Path) -> list[Path]:
    """Its image files, and its DICOM: the folder itself if that is one study, and else each subfolder."""
    files = image_files(folder)
    if any(_dicom_files(folder, "*")):
        studies = [folder]
    else:
        inside = sorted(path for path in folder.iterdir() if path.is_dir() and not is_hidden(path))
        firsts = {path: first for path in inside if (first := next(_dicom_files(path, "**/*"), None))}
        several = len(firsts) > 1 and len({DICOM.load().study_of(first) for first in firsts.values()}) > 1
        studies = list(firsts) if several else [folder] if firsts else []
    if studies:
        # A viewer's logo on a CD is no scan.
        files = [path for path in files if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".zip")]
    if not files + studies:
        raise CausaugError(f"{folder} holds no scans: use DICOM, NIfTI, NRRD, MetaImage, TIFF, PNG or JPEG.")
    return files + studies
