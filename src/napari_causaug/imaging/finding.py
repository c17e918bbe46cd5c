"""What a dropped folder holds: one DICOM scan, or many scans."""

from collections.abc import Iterator
from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.files import is_hidden
from napari_causaug.imaging.formats.stored import DICOM_START_BYTES, starts_like_dicom
from napari_causaug.imaging.io import DICOM, DICOM_MASKS, format_of, image_files, read_mask, read_scan
from napari_causaug.imaging.labels import looks_like_labels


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
        return not any(_dicom_files(path, "**/*")) and bool(files := image_files(path)) and looks_like_labels(read_scan(files[0]).voxels, most=1)
    if format_of(path) in (None, DICOM):
        return path.is_file() and bool(DICOM_MASKS.load().holds_mask(path))
    try:
        return any(each.has_name for each in read_mask(path).structures)
    except CausaugError:
        return False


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
