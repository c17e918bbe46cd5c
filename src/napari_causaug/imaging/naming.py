"""Matching a mask's structures to a list: by id, by name, and by value where there is no name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask, Structure, label_type, name_key
from napari_causaug.imaging.regions import bounding_boxes


def namesake(structure: Structure, others: Sequence[Structure]) -> Structure | None:
    """The one of `others` with the id of `structure`, or else with its name."""
    key = name_key(structure.name)
    by_id = (other for other in others if structure.id and other.id == structure.id)
    return next(by_id, None) or next((other for other in others if name_key(other.name) == key), None)


def counterpart(structure: Structure, others: Sequence[Structure], *, alone: bool = False) -> Structure | None:
    """The one of `others` that means `structure`. `alone` says that its mask holds no other."""
    if match := namesake(structure, others):
        return match
    for other in others:
        if other.value == structure.value and (other.is_anonymous or structure.is_anonymous):
            return other
    binary = alone and len(others) == 1 and (structure.is_binary_foreground or others[0].is_binary_foreground)
    return others[0] if binary else None


def relabel(mask: Mask, meanings: Mapping[int, Structure]) -> Mask:
    """`mask` with each value turned into the structure that it means. Other values become background."""
    structures = tuple(dict.fromkeys(meanings.values()))
    authors = {meanings[value].value: author for value, author in mask.provenance.authors.items() if value in meanings}
    named = replace(mask, structures=structures, provenance=replace(mask.provenance, authors=authors))
    if all(each.value in meanings and meanings[each.value].value == each.value for each in mask.structures):
        return named

    def change(old: Array) -> Array:
        labels = np.zeros(old.shape, label_type(structures))
        for value, box in bounding_boxes(old).items():
            if value in meanings:
                np.copyto(labels[box], meanings[value].value, where=old[box] == value)
        return labels

    return named.mapped(change, mask.geometry)


def renumber(mask: Mask, structures: Sequence[Structure], ignore: int | None = None) -> Mask:
    """`mask` in the values of `structures`. Other named structures become background; nameless ones are refused."""
    own, meanings = [each for each in mask.structures if each.value != ignore], {}
    for each in own:
        if match := counterpart(each, structures, alone=len(own) == 1):
            meanings[each.value] = match
        elif each.is_anonymous:
            listed = ", ".join(f"{known.name} = {known.value}" for known in structures)
            raise CausaugError(
                f"{mask.path or 'The mask'} has the value {each.value}, which is no listed structure ({listed})."
            )
    return replace(relabel(replace(mask, layers=()), meanings), structures=tuple(structures))


def class_table(structures: Sequence[Structure], known: Sequence[Structure], owner: str) -> Array:
    """For each class of `structures`, background first, the class that means it in `known`."""
    table = [0]
    for each in structures:
        match = counterpart(each, known, alone=len(structures) == 1)
        if match is None:
            raise CausaugError(
                f"{owner} does not know {each.name}; it was trained on {', '.join(other.name for other in known)}."
            )
        table.append(known.index(match) + 1)
    return np.array(table, np.uint8)
