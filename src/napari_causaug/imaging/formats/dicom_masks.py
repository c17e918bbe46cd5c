"""What DICOM-SEG and RTSTRUCT share: both are drawn on, and refer to, the slices of a series."""

import io
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pydicom

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats import dicom_own, dicom_seg, rtstruct
from napari_causaug.imaging.formats.dicom import place_series
from napari_causaug.imaging.formats.dicom_files import holds_mask, read_header
from napari_causaug.imaging.formats.dicom_identity import of_mask
from napari_causaug.imaging.formats.dicom_reference import on_source
from napari_causaug.imaging.formats.dicom_source import files_in, series_at
from napari_causaug.imaging.formats.mask_info import MaskInfo, joined
from napari_causaug.imaging.formats.stored import ReadOptions, StoredImage
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import check_identity

_READERS = {"SEG": dicom_seg, "RTSTRUCT": rtstruct}


def _only_mask(path: Path) -> tuple[Path, pydicom.Dataset]:
    headers = ((file, read_header(file)) for file in (files_in(path) if path.is_dir() else [path]))
    found = [(file, header) for file, header in headers if header and holds_mask(header)]
    if len(found) > 1:
        raise CausaugError(f"{path} holds {len(found)} DICOM masks; choose one of the files.")
    if not found:
        raise CausaugError(f"{path} is not a mask: use DICOM-SEG, RTSTRUCT, NIfTI, NRRD, MetaImage, TIFF or PNG.")
    return found[0]


def _grid_beside(file: Path, header: pydicom.Dataset) -> Geometry:
    """That of the series which the outlines refer to, or else of the only one in their folder."""
    with suppress(CausaugError), series_at(file.parent) as (candidates, _):
        if len(candidates) == 1:
            return place_series(file.parent, candidates[0])[0]
        own = [at for at, each in enumerate(candidates) if each.identity.series == of_mask(header).series]
        if len(own) == 1:
            return place_series(file.parent, candidates[own[0]], own[0] + 1)[0]
    raise CausaugError(f"{file} holds outlines only, and its scan is not alone beside it; give the scan too (--scan).")


def read(path: Path, options: ReadOptions) -> StoredImage:
    """A SEG on a grid of its own, or an RTSTRUCT on its scan's. `path` may be a folder that holds just one."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        file, header = _only_mask(path)
        grid = options.grid or (_grid_beside(file, header) if header.Modality == "RTSTRUCT" else None)
        # The tags count, and not what the product noted: an anonymiser changes them in the series and the mask alike.
        identity = of_mask(header)
        if grid and not options.ignore_identity:
            check_identity(file, identity, grid.dicom_source)
        mask = _READERS[header.Modality].read(file, header, grid)
    return StoredImage.of(replace(mask, provenance=replace(mask.provenance, dicom=identity)))


def read_info(path: Path) -> MaskInfo:
    """The segments or ROIs, and the identity of the series that they were drawn on."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        _, header = _only_mask(path)
        info = joined(_READERS[header.Modality].parts(header))
        return replace(info, provenance=replace(info.provenance, dicom=of_mask(header)))


def write(path: Path, stored: StoredImage) -> None:
    """An RTSTRUCT if the name asks for one, or else a SEG. The mask's series must still be where it was read."""
    kind = rtstruct if path.name.lower().endswith(rtstruct.SUFFIXES) else dicom_seg
    with on_source(stored.mask) as (series, mask):
        dataset = kind.build(series, mask)
        dicom_own.note_slices(dataset, series)
        content = io.BytesIO()
        dataset.save_as(content, enforce_file_format=True)
    path.write_bytes(content.getbuffer())  # pydicom would hide the cause of a failed write.
