"""What a mask's header says without its voxels, and the one line of ASCII in which the product's own files say it."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import count

from napari_causaug.imaging.identity import Authorship, DicomIdentity, Provenance
from napari_causaug.imaging.mask import Structure, name_key

KEY = "causaug_structures"
_VERSION = 2


@dataclass(frozen=True)
class MaskInfo:
    """A mask's structures, with their names, colours and ids, and where they come from."""

    structures: tuple[Structure, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)

    def part(self, value: int | None, structure: Structure) -> "MaskInfo":
        """Just `structure`, with the id and the author that `value` has here."""
        listed = next((each for each in self.structures if each.value == value), structure)
        author = self.provenance.authors.get(value or 0)
        authors = {structure.value: author} if author else {}
        return MaskInfo((replace(structure, id=listed.id),), replace(self.provenance, authors=authors))

    def only_as(self, structure: Structure) -> "MaskInfo":
        """`part` of an info that holds one structure or none."""
        return self.part(self.structures[0].value if self.structures else None, structure)


def joined(parts: Sequence[MaskInfo]) -> MaskInfo:
    """Structures that were stored apart, in their order, and each with a value, a name and an id of its own."""
    structures, authors = list[Structure](), {}
    for part in parts:
        (own,) = part.structures
        taken = {0, *(each.value for each in structures)}
        value = max(taken) + 1 if own.value in taken else own.value
        name = own.name if own.has_name else Structure.named(value).name
        structures.append(Structure(value, name, own.color, own.id * all(each.id != own.id for each in structures)))
        if author := part.provenance.authors.get(own.value):
            authors[value] = author
    scan = next((part.provenance.scan for part in parts if part.provenance.scan), "")
    dicom = next((part.provenance.dicom for part in parts if part.provenance.dicom), None)
    return MaskInfo(named_apart(structures), Provenance(authors, scan, dicom))


def named_apart(structures: Iterable[Structure]) -> tuple[Structure, ...]:
    """A second `Lesion` becomes `Lesion (2)`."""
    result, seen = list(structures), set()
    taken = {name_key(each.name) for each in result}
    for index, each in enumerate(result):
        if name_key(each.name) in seen:
            name = next(name for number in count(2) if name_key(name := f"{each.name} ({number})") not in taken)
            result[index] = replace(each, name=name)
            taken.add(name_key(name))
        seen.add(name_key(each.name))
    return tuple(result)


def encode(info: MaskInfo) -> str:
    """One line of ASCII. Empty if there is nothing to say, as of a scan."""
    if info == MaskInfo():
        return ""
    fields = {
        "version": _VERSION,
        "structures": [[each.value, each.name, each.color] for each in info.structures],
        "ids": {each.value: each.id for each in info.structures if each.id},
    }
    provenance = asdict(replace(info.provenance, authors=dict(info.provenance.authors)))
    # NRRD headers give backslashes a meaning of their own.
    return json.dumps(fields | provenance).replace("%", r"\u0025").replace("\\", "%")


def encode_part(info: MaskInfo, structure: Structure) -> str:
    """For formats that describe each structure apart, so that it holds when another program reorders them."""
    return encode(info.part(structure.value, structure))


def decode(text: str | None) -> MaskInfo:
    """The inverse of `encode`. Version 1 has names and colours only."""
    if not text:
        return MaskInfo()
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
    return MaskInfo(structures, Provenance(authors, fields.get("scan", ""), dicom))
