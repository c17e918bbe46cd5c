"""Finding again the series that a DICOM mask is to refer to, and making sure that it is still the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydicom.uid import CTImageStorage, MRImageStorage, generate_uid

from napari_causaug.errors import CausaugError, first_line, silent
from napari_causaug.imaging.formats.dicom import place_series, voxels_of
from napari_causaug.imaging.formats.dicom_identity import PATIENT_AND_STUDY
from napari_causaug.imaging.formats.dicom_series import DicomSeries
from napari_causaug.imaging.formats.dicom_source import series_at
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.identity import DicomSource
from napari_causaug.imaging.io import read_scan
from napari_causaug.imaging.mask import Mask


def _complete(series: DicomSeries) -> None:
    """Fill in, in memory, what anonymisers remove although a reference to the series needs it."""
    first = series.header
    seed = [str(first.get(keyword)) for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")]
    shared = ["StudyInstanceUID", *["FrameOfReferenceUID"] * (series.frames[0].position is not None)]
    made_up = {keyword: generate_uid(entropy_srcs=[keyword, *seed]) for keyword in (*shared, "SeriesInstanceUID")}
    for header in series.headers:
        for keyword in PATIENT_AND_STUDY:
            header.setdefault(keyword, "")
        for keyword, uid in made_up.items():
            setattr(header, keyword, (first if keyword in shared else header).get(keyword) or uid)
        by_modality = MRImageStorage if header.get("Modality") == "MR" else CTImageStorage
        header.SOPClassUID = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or by_modality
        header.SOPInstanceUID = (
            header.get("SOPInstanceUID") or header.file_meta.get("MediaStorageSOPInstanceUID") or generate_uid()
        )


def _is_copy(copy: Path, voxels: Array) -> bool:
    """Whether a project's scan file has these voxels. Their darkest may be padding, which a copy may have kept."""
    theirs = read_scan(copy).voxels
    if theirs.shape != voxels.shape:
        return False
    if voxels.min() == voxels.max():
        return bool(theirs.min() == theirs.max())
    darkest = max(voxels.min(), -1024)
    if copy.suffix.lower() != ".png":
        pairs = zip(voxels, theirs, strict=True)
        return all(np.allclose(own[own > darkest], other[own > darkest], atol=1e-3) for own, other in pairs)
    # A PNG was stretched to 16 bits.
    own, other = voxels[voxels > darkest].astype(float), theirs[voxels > darkest].astype(float)
    return (
        bool(own.size) and np.abs(np.interp(own, (own.min(), own.max()), (other.min(), other.max())) - other).max() < 2
    )


def _same(source: DicomSource, series: DicomSeries, drawn: Geometry) -> tuple[Geometry, Array] | None:
    """The grid and the slices' places, if `series` is the one that the mask on `drawn` was made on."""
    grid, places = place_series(source.path, series)
    if not (grid.matches(drawn) if grid.has_position and drawn.has_position else grid.shape == drawn.shape):
        return None
    if source.identity:
        return (grid, places) if series.identity == source.identity else None
    return (grid, places) if not source.copy or _is_copy(source.copy, voxels_of(series, grid, places, silent)) else None


@contextmanager
def on_source(mask: Mask) -> Iterator[tuple[DicomSeries, Mask]]:
    """The source series, and the mask with one slice for each of its frames."""
    source = mask.geometry.dicom_source
    if source is None:
        raise CausaugError(
            "A DICOM mask refers to its DICOM series; give that series as the scan (--scan), or save as .nii.gz."
        )
    if not source.path.exists():
        raise CausaugError(f"{source.path}, which a DICOM mask refers to, is gone; put it back, or save as .nii.gz.")
    with series_at(source.path) as (candidates, _):
        # Its number shifts when the folder gains a series, but only an identity or a copy can find it again.
        chosen = candidates[(source.series or 1) - 1 :][:1]
        for series in dict.fromkeys(chosen + (candidates if source.identity or source.copy else [])):
            if found := _same(source, series, mask.geometry):
                break
        else:
            raise CausaugError(
                f"{source.path} has changed since the mask was made on it, and may be another patient's; put the "
                "original series back, or save as .nii.gz."
            )
        grid, places = found
        _complete(series)
        try:
            yield series, mask.mapped(lambda labels: labels[places.round().astype(int)], grid)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise CausaugError(
                f"{source.path} lacks what a DICOM mask must refer to ({first_line(error)}); save as .nii.gz."
            ) from error
