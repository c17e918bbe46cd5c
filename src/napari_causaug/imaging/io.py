"""Reading scans and masks, whatever their format."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from napari_causaug.errors import CausaugError, Progress, reading, silent
from napari_causaug.files import is_hidden
from napari_causaug.hashing import analyze_pair
from napari_causaug.imaging.align import align
from napari_causaug.imaging.dataset_json import dataset_json_of, read_dataset_json
from napari_causaug.imaging.formats import dicom_files
from napari_causaug.imaging.formats.mask_info import MaskInfo, joined
from napari_causaug.imaging.formats.merging import StructureMerger
from napari_causaug.imaging.formats.stored import ReadOptions, StoredImage
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import DicomSource, OtherPatient, Provenance, check_identity
from napari_causaug.imaging.intensity import looks_like_ct, sample
from napari_causaug.imaging.labels import MAX_STRUCTURES, clean_labels, name_values
from napari_causaug.imaging.mask import Mask, Structure, label_type, name_key
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Modality


@dataclass(frozen=True)
class Format:
    """A file format: the `suffixes` that it is read by, and those that it `writes`."""

    name: str
    module: str
    """In `formats`, with `read`, `read_info` and `write`, or some of them. Loaded on first use: its library is slow."""
    suffixes: tuple[str, ...]
    writes: tuple[str, ...] = ()
    masks_only: bool = False

    def load(self) -> ModuleType:
        """The module that reads and writes it."""
        return import_module(f"napari_causaug.imaging.formats.{self.module}")


DICOM = Format("DICOM", "dicom", dicom_files.SUFFIXES)
ANALYZE = Format("Analyze", "nifti", (".hdr", ".img", ".hdr.gz", ".img.gz"))
DICOM_MASKS = Format("DICOM-SEG or RTSTRUCT", "dicom_masks", (), writes=(".dcm",), masks_only=True)
STL = Format("STL", "stl", (), writes=(".stl",), masks_only=True)
FORMATS = (
    Format("NIfTI", "nifti", (".nii.gz", ".nii"), writes=(".nii.gz", ".nii")),
    ANALYZE,
    Format("NRRD", "itk", (".seg.nrrd", ".nrrd", ".nhdr"), writes=(".seg.nrrd", ".nrrd")),
    Format("MetaImage", "itk", (".mha", ".mhd"), writes=(".mha",)),
    Format("PNG", "picture", (".png",), writes=(".png",)),
    Format("JPEG", "picture", (".jpg", ".jpeg")),
    Format("TIFF", "picture", (".tif", ".tiff"), writes=(".tif", ".tiff")),
    Format("zip", "dicom", (".zip",)),
    DICOM,
    DICOM_MASKS,
    STL,
    Format("CSV", "volumes", (), writes=(".csv",), masks_only=True),
)


def format_of(path: Path) -> Format | None:
    """The format that the name promises."""
    known = next((each for each in FORMATS if path.name.lower().endswith(each.suffixes)), None)
    if known is ANALYZE and not analyze_pair(path):
        # Some scanners call their DICOM files .img.
        with suppress(OSError):
            return DICOM if dicom_files.starts_like_dicom(dicom_files.start_of(path)) else known
    return known


def may_be_dicom(path: Path) -> bool:
    """Whether the name promises no other format. DICOM files often have no suffix, or what only looks like one."""
    return format_of(path) in (None, DICOM)


def stem(path: Path) -> str:
    """A file's name without the suffix of its format; a folder's whole name."""
    name = path.absolute().name if path.name not in ("", "..") else path.resolve().name
    known = format_of(path)
    suffix = next((each for each in known.suffixes if name.lower().endswith(each)), "") if known else ""
    return name[: len(name) - len(suffix)]


def image_files(folder: Path) -> list[Path]:
    """The files directly in `folder` that each hold a whole scan or mask. A `.hdr` stands for its `.img` too."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and not (is_hidden(path) or may_be_dicom(path)))
    return [path for path in files if format_of(path) is not ANALYZE or path in (analyze_pair(path) or ())[:1]]


def _reader_of(path: Path, *, as_labels: bool) -> Format:
    file_format = DICOM if path.is_dir() else format_of(path) or DICOM
    return DICOM_MASKS if file_format is DICOM and as_labels else file_format


def _read(path: Path, options: ReadOptions) -> StoredImage:
    file_format = _reader_of(path, as_labels=options.as_labels)
    reader = file_format.load()
    with reading(path, f"a {file_format.name} file"):
        if path.stat().st_size == 0 and path.is_file():
            raise CausaugError(f"{path} is empty; copy or export it again.")
        stored: StoredImage = reader.read(path, options)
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
    """Read a NIfTI, NRRD, MetaImage, TIFF, PNG or JPEG file, a DICOM folder or zip, or one file of a DICOM series.

    Args:
        path: The file or folder.
        modality: Overrides the header. Without either, CT is recognised by its values.
        series: Which of a DICOM folder's several scans, from 1.
        frame: Which volume of a 4D file, from 1.
        progress: Called as the reading goes on.
    """
    path = Path(path)
    stored = _read(path, ReadOptions(series, frame, progress))
    voxels = stored.voxels
    if voxels.dtype.kind == "f":
        voxels = voxels.astype(np.float32, copy=False)
        if not np.isfinite(voxels.sum(dtype=np.float64)):
            finite = np.isfinite(voxels)
            voxels = np.where(finite, voxels, voxels[finite].min() if finite.any() else 0)
    modality = modality or stored.modality or ("CT" if looks_like_ct(sample(voxels, stored.geometry)) else "other")
    return Scan(voxels, stored.geometry, modality, path, stored.notes, series or frame)


def _part_in(file: Path, info: MaskInfo, drawn: Sequence[int], value: int) -> MaskInfo:
    """The one structure that `file` adds to its folder, as `value`."""
    listed = {each.value: each for each in info.structures}
    # A script that splits a mask copies the whole header into each file, and draws each structure as 1.
    alike = [key for key, each in listed.items() if name_key(each.name) == name_key(stem(file))]
    candidates = [*(key for key in drawn if key in listed and key != 1), *alike]
    known = [*listed] or [*info.provenance.authors]
    key = next(iter(known if len(known) == 1 else [*candidates, *drawn]), None)
    own = listed.get(key or 0)
    named = own and own.has_name and own.name != own.color
    return info.part(key, replace(own, value=value) if own and named else Structure.named(value, stem(file)))


def _read_folder(folder: Path, options: ReadOptions) -> Mask:
    """One mask from a file for each structure, on the scan's grid or else the first file's."""
    merger, source = None, options.grid.dicom_source if options.grid else None
    for value, file in enumerate(image_files(folder), 1):
        mask = _read(file, options).mask
        if not options.ignore_identity:
            check_identity(file, mask.provenance.dicom, source)
        if mask.provenance.dicom and not (source and source.identity):
            source = DicomSource(file, identity=mask.provenance.dicom)
        labels, values = clean_labels(file, mask.labels)
        if len(values) > 1:
            raise CausaugError(f"{file} has {len(values)} values, but in a folder of structures each file holds one.")
        merger = merger or StructureMerger(folder, options.grid or mask.geometry)
        mask = align(replace(mask, labels=labels, path=file), merger.geometry) if values else mask
        number = merger.declare(_part_in(file, MaskInfo(mask.structures, mask.provenance), values, value))
        if values:
            merger.draw(number, mask.labels != 0)
    assert merger
    return merger.merged()


def _read_info(path: Path) -> MaskInfo:
    file_format = _reader_of(path, as_labels=True)
    with reading(path, f"a {file_format.name} file"):
        info: MaskInfo = file_format.load().read_info(path)
    return info


def read_provenance(path: str | Path) -> Provenance:
    """The provenance that `read_mask` would give, from the header alone."""
    path = Path(path)
    if not (path.is_dir() and (files := image_files(path))):
        return _read_info(path).provenance
    parts = []
    for value, file in enumerate(files, 1):
        info = _read_info(file)
        # Only the voxels tell which of several is drawn.
        several = info.provenance.authors and (len(info.structures) or len(info.provenance.authors)) > 1
        drawn = clean_labels(file, _read(file, ReadOptions(as_labels=True)).voxels)[1] if several else []
        parts.append(_part_in(file, info, drawn, value))
    return joined(parts).provenance


def read_mask(path: str | Path, scan: Scan | None = None, *, ignore_identity: bool = False) -> Mask:
    """Read a mask file, or a folder with a file for each structure.

    With `scan`, it is put on that scan's grid by position. One that was made for another patient or frame of
    reference is refused; with `ignore_identity`, it counts as this scan's from then on.
    Structures are named by the file's own header, or else by the dataset.json beside its `labels` folder.
    """
    path = Path(path)
    options = ReadOptions(as_labels=True, grid=scan.geometry if scan else None, ignore_identity=ignore_identity)
    mask = _read_folder(path, options) if path.is_dir() and image_files(path) else _read(path, options).mask
    source = (options.grid or mask.geometry).dicom_source
    try:
        check_identity(path, mask.provenance.dicom, source)
    except OtherPatient as error:
        if not ignore_identity:
            raise
        adopted = Provenance(mask.provenance.authors, scan.id if scan else "", source.identity if source else None)
        mask = replace(mask, provenance=adopted, notes=(*mask.notes, f"{error.cause}."))
    labels, structures = _named_labels(path, mask.labels, mask.structures)
    mask = replace(mask, labels=labels, structures=structures, path=path, scan_path=scan.path if scan else None)
    return align(mask, scan.geometry, str(scan.path or "its scan")) if scan else mask


def _named_labels(path: Path, voxels: Array, known: Sequence[Structure]) -> tuple[Array, tuple[Structure, ...]]:
    """Clean labels, and a structure for each value: from the file's `known` ones, or else from dataset.json."""
    labels, values = clean_labels(path, voxels)
    if len(known) > MAX_STRUCTURES:  # The table of a whole atlas.
        known = [each for each in known if each.value in values]
    if all(each.name == each.color for each in known):
        listed = read_dataset_json(dataset_json_of(path)).structures
        if known and listed and not len(listed) == len(known) == 1:
            raise CausaugError(
                f"{path} is in colour, but dataset.json numbers its structures; save the mask with those numbers, or "
                "remove dataset.json."
            )
        known = listed or known
        binary = len(known) == len(values) == 1 and Structure.named(values[0]).is_binary_foreground
        if binary and values != [known[0].value]:
            labels, values = (labels != 0) * np.array(known[0].value, label_type(known)), []
    return labels, name_values(values, known)
