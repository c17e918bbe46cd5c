"""What a mask's header says without its voxels: the structures, and where they come from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from napari_causaug.imaging.identity import Provenance
from napari_causaug.imaging.mask import Structure, name_key


@dataclass(frozen=True)
class MaskHeader:
    structures: tuple[Structure, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)

    def part(self, value: int | None, structure: Structure) -> "MaskHeader":
        """Just `structure`, with the id and the author that `value` has here."""
        listed = next((each for each in self.structures if each.value == value), structure)
        author = self.provenance.authors.get(value or 0)
        authors = {structure.value: author} if author else {}
        return MaskHeader((replace(structure, id=listed.id),), replace(self.provenance, authors=authors))

    def only_as(self, structure: Structure) -> "MaskHeader":
        """`part` of a listing that holds one structure or none."""
        return self.part(self.structures[0].value if self.structures else None, structure)


def joined(parts: Sequence[MaskHeader]) -> MaskHeader:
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
    return MaskHeader(named_apart(structures), Provenance(authors, scan, dicom))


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
