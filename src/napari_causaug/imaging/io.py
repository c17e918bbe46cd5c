"""Reading and writing scans and masks, whatever their format."""

from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from napari_causaug.errors import CausaugError, Progress, reading, silent
from napari_causaug.files import atomic, is_hidden
from napari_causaug.imaging.align import align
from napari_causaug.imaging.dataset_json import read_dataset_json
from napari_causaug.imaging.formats.stored import Choice, Stored
from napari_causaug.imaging.intensity import looks_like_ct, sample
from napari_causaug.imaging.labels import clean_labels, name_values
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Modality


@dataclass(frozen=True)
class Format:
    name: str
    module: str
    """In `formats`, with `read` and perhaps `write`. Loaded on first use: each library is slow to import."""
    suffixes: tuple[str, ...]
    writes: tuple[str, ...] = ()

    def load(self) -> ModuleType:
        return import_module(f"napari_causaug.imaging.formats.{self.module}")


DICOM = Format("DICOM", "dicom", (".dcm", ".dicom", ".ima"))
FORMATS = (
    Format("NIfTI", "nifti", (".nii.gz", ".nii"), writes=(".nii.gz", ".nii")),
    Format("NRRD", "itk", (".seg.nrrd", ".nrrd", ".nhdr"), writes=(".nrrd",)),
    Format("MetaImage", "itk", (".mha", ".mhd"), writes=(".mha",)),
    Format("PNG", "picture", (".png",), writes=(".png",)),
    Format("JPEG", "picture", (".jpg", ".jpeg")),
    DICOM,
)


def format_of(path: Path) -> Format | None:
    """The format that the name promises."""
    return next((each for each in FORMATS if path.name.lower().endswith(each.suffixes)), None)


def stem(path: Path) -> str:
    """A file's name without the suffix of its format; a folder's whole name."""
    name = path.absolute().name if path.name not in ("", "..") else path.resolve().name
    known = format_of(path)
    suffix = next(suffix for suffix in known.suffixes if name.lower().endswith(suffix)) if known else ""
    return name[: len(name) - len(suffix)]


def image_files(folder: Path) -> list[Path]:
    """The files directly in `folder` that each hold a whole scan or mask."""
    return sorted(
        path for path in folder.iterdir() if path.is_file() and not is_hidden(path) and format_of(path) not in (None, DICOM)
    )


def _read(path: Path, choice: Choice) -> Stored:
    # DICOM files often have no suffix, or a name that only looks like one.
    file_format = DICOM if path.is_dir() else format_of(path) or DICOM
    reader = file_format.load()
    with reading(path, f"a {file_format.name} file"):
        if path.stat().st_size == 0 and path.is_file():
            raise CausaugError(f"{path} is empty; copy or export it again.")
        stored: Stored = reader.read(path, choice)
    affine, voxels = stored.geometry.affine, stored.voxels
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise CausaugError(f"{path} has an impossible voxel size or direction in its header; export it again.")
    if voxels.dtype.kind not in "uif" or sorted(voxels.shape)[1] < 2:
        raise CausaugError(f"{path} is not a scan: it holds {voxels.dtype} values in shape {voxels.shape}.")
    return replace(stored, voxels=voxels.astype(voxels.dtype.newbyteorder("="), copy=False))


def read_scan(
    path: str | Path,
    *,
    modality: Modality | None = None,
    series: int | None = None,
    frame: int | None = None,
    progress: Progress = silent,
) -> Scan:
    """Read a NIfTI, NRRD, MetaImage, PNG or JPEG file, a DICOM folder, or one file of a DICOM series.

    Args:
        path: The file or folder.
        modality: Overrides the header. Without either, CT is recognised by its values.
        series: Which of a DICOM folder's several scans, from 1.
        frame: Which volume of a 4D file, from 1.
        progress: Called as the reading goes on.
    """
    path = Path(path)
    stored = _read(path, Choice(series, frame, progress))
    voxels = stored.voxels
    if voxels.dtype.kind == "f":
        voxels = voxels.astype(np.float32, copy=False)
        if not np.isfinite(voxels.sum(dtype=np.float64)):
            finite = np.isfinite(voxels)
            voxels = np.where(finite, voxels, voxels[finite].min() if finite.any() else 0)
    modality = modality or stored.modality or ("CT" if looks_like_ct(sample(voxels, stored.geometry)) else "other")
    return Scan(voxels, stored.geometry, modality, path, stored.notes, series or frame)


def read_mask(path: str | Path, scan: Scan | None = None) -> Mask:
    """Read a label map; with `scan`, put it on that scan's grid by position.

    Structures are named by the file's own header, or else by the dataset.json beside its `labels` folder.
    """
    path = Path(path)
    stored = _read(path, Choice(as_labels=True))
    labels, values = clean_labels(path, stored.voxels)
    known = stored.structures
    folder = path.absolute().parent
    if not known and folder.name.lower().startswith(("label", "mask")):
        known = read_dataset_json(folder.parent).structures
        if len(known) == 1 and values in ([1], [255]) and values != [known[0].value]:
            # Programs disagree on whether "inside" is 1 or 255.
            labels, values = (labels != 0) * np.array(known[0].value, np.min_scalar_type(known[0].value)), []
    mask = Mask(labels, stored.geometry, name_values(values, known), path, stored.notes)
    return align(mask, scan.geometry, str(scan.path or "its scan")) if scan else mask


def writable_format(path: Path) -> Format:
    """The format that `path` would be written in. Call it early, to refuse before the work."""
    known = format_of(path)
    if known is None or not path.name.lower().endswith(known.writes):
        suffixes = ", ".join(suffix for each in FORMATS for suffix in each.writes)
        raise CausaugError(f"{path} cannot be written: end its name with one of {suffixes}.")
    return known


def _write(path: Path, stored: Stored) -> None:
    writer = writable_format(path).load()
    with atomic(path) as draft:
        writer.write(draft, stored)


def write_mask(mask: Mask, path: str | Path) -> None:
    """Write `mask` on its own grid, with its structures' names and colours in the header."""
    _write(Path(path), Stored(mask.labels, mask.geometry, structures=mask.structures))


def write_scan(scan: Scan, path: str | Path) -> None:
    _write(Path(path), Stored(scan.voxels, scan.geometry))


def refuse_overwriting(source: Path | None, target: Path) -> None:
    """Scans are never written to."""
    if source is not None and source.exists() and target.exists() and source.samefile(target):
        raise CausaugError(f"{target} is the input itself; choose another name for the output.")
