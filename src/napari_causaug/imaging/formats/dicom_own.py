"""What the product notes in a SEG or an RTSTRUCT: in private elements, and in the standard's own terms."""

import json
from dataclasses import replace

import numpy as np
import pydicom

from napari_causaug.imaging.formats import mask_info
from napari_causaug.imaging.formats.dicom_series import DicomSeries
from napari_causaug.imaging.formats.mask_info import MaskInfo
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import Authorship, Provenance
from napari_causaug.imaging.mask import Mask, Structure

_GROUP, _CREATOR = 0x0071, "napari-causaug"
_STRUCTURE, _SLICES = 0x01, 0x02
_PREDICTED_BY = "napari-causaug model"


def long_string(text: str) -> str:
    """Text as DICOM's LO can hold it."""
    return " ".join(text.replace("\\", "/").split()).encode()[:64].decode(errors="ignore").strip()


def _note(item: pydicom.Dataset, element: int, text: str) -> None:
    item.private_block(_GROUP, _CREATOR, create=True).add_new(element, "UT", text)


def _noted(item: pydicom.Dataset, element: int) -> str:
    try:
        value = item.get_private_item(_GROUP, element, _CREATOR).value
    except KeyError:
        return ""
    return (value.decode() if isinstance(value, bytes) else value or "").strip(" \0")


def note_structure(item: pydicom.Dataset, mask: Mask, structure: Structure) -> None:
    """Keep the structure's whole name, id and author in its segment's or ROI's `item`."""
    _note(item, _STRUCTURE, mask_info.encode_part(MaskInfo(mask.structures, mask.provenance), structure))


def is_own(item: pydicom.Dataset) -> bool:
    """Whether the product wrote this segment or ROI."""
    return bool(_noted(item, _STRUCTURE))


def noted_structure(item: pydicom.Dataset, structure: Structure) -> MaskInfo:
    """`structure`, which a segment's or an ROI's `item` describes, with its id and author."""
    own = mask_info.decode(_noted(item, _STRUCTURE))
    if own.structures:
        whole = own.structures[0].name
        return own.only_as(replace(structure, name=whole) if long_string(whole) == structure.name else structure)
    # Anonymisers remove private elements, and a prediction must still be known.
    name = str(item.get("SegmentAlgorithmName") or item.get("ROIGenerationDescription") or "")
    if not name.startswith(_PREDICTED_BY):
        return MaskInfo((structure,))
    edited = (item.get("SegmentAlgorithmType") or item.get("ROIGenerationAlgorithm")) != "AUTOMATIC"
    author = Authorship("predicted", name.removeprefix(_PREDICTED_BY).strip(), edited)
    return MaskInfo((structure,), Provenance({structure.value: author}))


def algorithm(author: Authorship | None) -> tuple[str, str]:
    """DICOM's type and name for how a structure was made. Both are empty where that is not known."""
    if author and author.made_by == "predicted":
        return "SEMIAUTOMATIC" if author.edited else "AUTOMATIC", long_string(f"{_PREDICTED_BY} {author.model}")
    if author and author.made_by == "clicked":
        return "SEMIAUTOMATIC", "napari-causaug click model"
    return "MANUAL" if author and author.made_by == "drawn" else "", ""


def note_slices(dataset: pydicom.Dataset, series: DicomSeries) -> None:
    """Neither format tells a slice with nothing on it from one that was never taken."""
    positions = [frame.position.round(4).tolist() for frame in series.frames if frame.position is not None]
    if len(positions) > 1:
        _note(dataset, _SLICES, json.dumps(positions))


def noted_slices(dataset: pydicom.Dataset) -> Array:
    """The position of each slice of the series that was drawn on. Other programs' files give none."""
    return np.array(json.loads(_noted(dataset, _SLICES) or "[]"), float).reshape(-1, 3)
