"""What the product adds to a mask file's own header: names, colours, ids and provenance, as one line of ASCII."""

import json
import re
from dataclasses import asdict, replace

from napari_causaug.imaging.formats.stored import Stored
from napari_causaug.imaging.identity import Authorship, DicomIdentity, Provenance
from napari_causaug.imaging.mask import Structure

KEY = "causaug_structures"
_VERSION = 2


def encode(stored: Stored) -> str:
    """Empty if there is nothing to say, as of a scan."""
    if not stored.structures and stored.provenance == Provenance():
        return ""
    fields = {
        "version": _VERSION,
        "structures": [[each.value, each.name, each.color] for each in stored.structures],
        "ids": {each.value: each.id for each in stored.structures if each.id},
    }
    # NRRD headers give backslashes a meaning of their own.
    return json.dumps(fields | asdict(stored.provenance)).replace("%", r"\u0025").replace("\\", "%")


def decode(text: str | None, stored: Stored) -> Stored:
    """`stored` with what `text` says of it. Version 1 has names and colours only."""
    if not text:
        return stored
    fields = json.loads(text.replace("%", "\\"))
    if not all(re.fullmatch("#[0-9a-fA-F]{6}", color) for _, _, color in fields["structures"]):
        raise ValueError("a colour is not #rrggbb")
    structures = tuple(
        Structure(int(value), str(name), color, fields.get("ids", {}).get(str(value), ""))
        for value, name, color in fields["structures"]
    )
    authors = {
        int(value): Authorship(**author | {"slices": tuple(author["slices"])})
        for value, author in fields.get("authors", {}).items()
    }
    dicom = DicomIdentity(**fields["dicom"]) if fields.get("dicom") else None
    return replace(stored, structures=structures, provenance=Provenance(authors, fields.get("scan", ""), dicom))
