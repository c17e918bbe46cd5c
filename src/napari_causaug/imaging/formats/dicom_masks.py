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
from napari_causaug.imaging.formats.dicom_identity import of_mask
from napari_causaug.imaging.formats.dicom_reference import on_source
from napari_causaug.imaging.formats.dicom_series import read_header
from napari_causaug.imaging.formats.dicom_source import files_in, listed
from napari_causaug.imaging.formats.listing import MaskHeader, joined
from napari_causaug.imaging.formats.stored import ReadOptions, StoredImage
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import check_identity

_READERS = {"SEG": dicom_seg, "RTSTRUCT": rtstruct}


def _mask_files(path: Path) -> list[tuple[Path, pydicom.Dataset]]:
    headers = [(file, read_header(file)) for file in (files_in(path) if path.is_dir() else [path])]
    return [(file, header) for file, header in headers if header is not None and header.get("Modality") in _READERS]


def holds_mask(path: Path) -> bool:
    return bool(_mask_files(path))


def is_image(path: Path) -> bool:
    with suppress(CausaugError):
        return read_header(path) is not None and not holds_mask(path)
    return False


def read(path: Path, choice: ReadOptions) -> StoredImage:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return _read(path, choice)


def read_listing(path: Path) -> MaskHeader:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        _, header = _only_mask(path)
        listing = joined(_READERS[header.Modality].parts(header))
        return replace(listing, provenance=replace(listing.provenance, dicom=of_mask(header)))


def _only_mask(path: Path) -> tuple[Path, pydicom.Dataset]:
    found = _mask_files(path)
    if len(found) != 1:
        cause = (
            f"holds {len(found)} DICOM masks; choose one of the files"
            if found
            else "is not a mask: use DICOM-SEG, RTSTRUCT, NIfTI, NRRD, MetaImage, TIFF or PNG"
        )
        raise CausaugError(f"{path} {cause}.")
    return found[0]


def _grid_beside(file: Path, header: pydicom.Dataset) -> Geometry:
    """That of the series which the outlines refer to, or else of the only one in their folder."""
    with suppress(CausaugError), listed(file.parent, ReadOptions()) as (candidates, _):
        own = [number for number, each in enumerate(candidates, 1) if each.identity.series == of_mask(header).series]
        if len(candidates) == 1 or len(own) == 1:
            number = own[0] if len(candidates) > 1 else None
            return place_series(file.parent, candidates[(number or 1) - 1], ReadOptions(number))[0]
    raise CausaugError(f"{file} holds outlines only, and its scan is not alone beside it; give the scan too (--scan).")


def _read(path: Path, choice: ReadOptions) -> StoredImage:
    file, header = _only_mask(path)
    grid = choice.grid or (_grid_beside(file, header) if header.Modality == "RTSTRUCT" else None)
    # The tags count, and not what the product noted: an anonymiser changes them in the series and the mask alike.
    identity = of_mask(header)
    if grid and not choice.ignore_identity:
        check_identity(file, identity, grid.dicom_source)
    stored: StoredImage = _READERS[header.Modality].read(file, header, grid)
    return replace(stored, provenance=replace(stored.provenance, dicom=identity))


def write(path: Path, stored: StoredImage) -> None:
    kind = rtstruct if path.name.lower().endswith(rtstruct.SUFFIXES) else dicom_seg
    with on_source(stored) as (series, mask):
        dataset = kind.build(series, mask)
        dicom_own.note_slices(dataset, series)
        content = io.BytesIO()
        dataset.save_as(content, enforce_file_format=True)
    path.write_bytes(content.getbuffer())  # pydicom would hide the cause of a failed write.
