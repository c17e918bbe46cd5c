"""What DICOM-SEG and RTSTRUCT share: both are drawn on, and refer to, the slices of a series."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, MRImageStorage, generate_uid

from napari_causaug.errors import CausaugError, first_line
from napari_causaug.imaging.align import align
from napari_causaug.imaging.formats import dicom_seg, rtstruct
from napari_causaug.imaging.formats.dicom import place_series
from napari_causaug.imaging.formats.dicom_identity import of_mask
from napari_causaug.imaging.formats.dicom_series import Series, read_header
from napari_causaug.imaging.formats.dicom_source import files_in, opened
from napari_causaug.imaging.formats.listing import Listing, joined
from napari_causaug.imaging.formats.stored import Choice, Stored
from napari_causaug.imaging.identity import check_identity
from napari_causaug.imaging.mask import Mask

_READERS = {"SEG": dicom_seg, "RTSTRUCT": rtstruct}
_MAY_BE_EMPTY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID"),
    *("AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator"),
)


def _mask_files(path: Path) -> list[tuple[Path, pydicom.Dataset]]:
    headers = [(file, read_header(file)) for file in (files_in(path) if path.is_dir() else [path])]
    return [(file, header) for file, header in headers if header is not None and header.get("Modality") in _READERS]


def holds_mask(path: Path) -> bool:
    return bool(_mask_files(path))


def is_image(path: Path) -> bool:
    with suppress(CausaugError):
        return read_header(path) is not None and not holds_mask(path)
    return False


def read(path: Path, choice: Choice) -> Stored:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return _read(path, choice)


def read_listing(path: Path) -> Listing:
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


def _read(path: Path, choice: Choice) -> Stored:
    (file, header), grid = _only_mask(path), choice.grid
    if grid is None and header.Modality == "RTSTRUCT":
        try:
            with opened(file.parent, Choice()) as (series, _):
                grid = place_series(file.parent, series, Choice())[0]
        except CausaugError as error:
            raise CausaugError(
                f"{file} holds outlines only, and its scan is not alone beside it; give the scan too (--scan)."
            ) from error
    # The tags count, and not what the product noted: an anonymiser changes them in the series and the mask alike.
    identity = of_mask(header)
    if grid and not choice.ignore_identity:
        check_identity(file, identity, grid.dicom_source)
    stored: Stored = _READERS[header.Modality].read(file, header, grid)
    stored = replace(stored, provenance=replace(stored.provenance, dicom=identity))
    if grid is None or not grid.acquired_planes:
        return stored
    # Planes that were interpolated into an uneven series take the drawing of the nearest real slice.
    real = np.array(grid.acquired_planes)
    nearest = real[np.abs(np.arange(grid.shape[0])[:, None] - real).argmin(axis=1)]
    mask = align(replace(stored.mask, path=file), grid).mapped(lambda labels: labels[nearest], grid)
    return replace(stored, voxels=mask.labels, layers=mask.layers, geometry=grid)


def _complete(series: Series) -> None:
    """Fill in, in memory, what anonymisers remove although a reference to the series needs it."""
    first = series.header
    seed = [str(first.get(keyword)) for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")]
    shared = [
        "StudyInstanceUID",
        "SeriesInstanceUID",
        *["FrameOfReferenceUID"] * (series.frames[0].position is not None),
    ]
    for header in (frame.header for frame in series.frames):
        for keyword in _MAY_BE_EMPTY:
            header.setdefault(keyword, "")
        for keyword in shared:
            setattr(header, keyword, first.get(keyword) or generate_uid(entropy_srcs=[keyword, *seed]))
        by_modality = MRImageStorage if header.get("Modality") == "MR" else CTImageStorage
        header.SOPClassUID = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or by_modality
        header.SOPInstanceUID = (
            header.get("SOPInstanceUID") or header.file_meta.get("MediaStorageSOPInstanceUID") or generate_uid()
        )


@contextmanager
def _on_source(stored: Stored) -> Iterator[tuple[Series, Mask]]:
    """The source series, and the mask with one slice for each of its frames."""
    if stored.geometry.dicom_source is None:
        raise CausaugError(
            "A DICOM mask refers to its DICOM series; give that series as the scan (--scan), or save as .nii.gz."
        )
    path, number = stored.geometry.dicom_source.path, stored.geometry.dicom_source.series
    if not path.exists():
        raise CausaugError(f"{path}, which a DICOM mask refers to, is gone; put it back, or save as .nii.gz.")
    with opened(path, Choice(number)) as (series, _):
        grid, places = place_series(path, series, Choice(number))
        if not grid.matches(stored.geometry):
            raise CausaugError(f"{path} has changed since the mask was made on it; save as .nii.gz.")
        _complete(series)
        try:
            yield series, stored.mask.mapped(lambda labels: labels[places.round().astype(int)], grid)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise CausaugError(
                f"{path} lacks what a DICOM mask must refer to ({first_line(error)}); save as .nii.gz."
            ) from error


def write(path: Path, stored: Stored) -> None:
    kind = rtstruct if path.name.lower().endswith(rtstruct.SUFFIXES) else dicom_seg
    with _on_source(stored) as (series, mask):
        kind.build(series, mask).save_as(path, enforce_file_format=True)
