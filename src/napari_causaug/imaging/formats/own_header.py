"""What the product adds to a mask file's own header: names, colours, ids and provenance, as one line of ASCII."""

import json
import re
from dataclasses import asdict, replace

from napari_causaug.imaging.formats.listing import MaskHeader, named_apart
from napari_causaug.imaging.identity import Authorship, DicomIdentity, Provenance
from napari_causaug.imaging.mask import Structure

KEY = "causaug_structures"
_VERSION = 2


def encode(listing: MaskHeader) -> str:
    """Empty if there is nothing to say, as of a scan."""
    if listing == MaskHeader():
        return ""
    fields = {
        "version": _VERSION,
        "structures": [[each.value, each.name, each.color] for each in listing.structures],
        "ids": {each.value: each.id for each in listing.structures if each.id},
    }
    provenance = asdict(replace(listing.provenance, authors=dict(listing.provenance.authors)))
    # NRRD headers give backslashes a meaning of their own.
    return json.dumps(fields | provenance).replace("%", r"\u0025").replace("\\", "%")


def encode_part(listing: MaskHeader, structure: Structure) -> str:
    """For formats that describe each structure apart, so that it holds when another program reorders them."""
    return encode(listing.part(structure.value, structure))


def decode(text: str | None) -> MaskHeader:
    """Version 1 has names and colours only."""
    if not text:
        return MaskHeader()
    fields = json.loads(text.replace("%", "\\"))
    if not all(re.fullmatch("#[0-9a-fA-F]{6}", color) for _, _, color in fields["structures"]):
        raise ValueError("a colour is not #rrggbb")
    structures = named_apart(
        Structure(int(value), str(name), color, fields.get("ids", {}).get(str(value), ""))
        for value, name, color in fields["structures"]
    )
    authors = {
        int(value): Authorship(**author | {"slices": tuple(author["slices"])})
        for value, author in fields.get("authors", {}).items()
    }
    dicom = DicomIdentity(**fields["dicom"]) if fields.get("dicom") else None
    return MaskHeader(structures, Provenance(authors, fields.get("scan", ""), dicom))
