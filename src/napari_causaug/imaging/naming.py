"""Matching a mask's structures to a list: by name, and by value where there is no name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask, Structure, label_type, name_key


def counterpart(structure: Structure, others: Sequence[Structure], *, alone: bool = False) -> Structure | None:
    """The one of `others` that means `structure`. `alone` says that its mask holds no other."""
    for other in others:
        if name_key(other.name) == name_key(structure.name):
            return other
    for other in others:
        if other.value == structure.value and not (other.has_name and structure.has_name):
            return other
    # Programs disagree on whether "inside" is 1 or 255.
    if (
        alone
        and len(others) == 1
        and any(not each.has_name and each.value in (1, 255) for each in (structure, *others))
    ):
        return others[0]
    return None


def renumber(mask: Mask, structures: Sequence[Structure], ignore: int | None = None) -> Mask:
    """`mask` in the values of `structures`. Other named structures become background; nameless ones are refused."""
    labels = np.zeros(mask.labels.shape, label_type(structures))
    own = [each for each in mask.structures if each.value != ignore]
    for each in own:
        match = counterpart(each, structures, alone=len(own) == 1)
        if match:
            np.copyto(labels, match.value, where=mask.labels == each.value)
        elif not each.has_name:
            listed = ", ".join(f"{known.name} = {known.value}" for known in structures)
            raise CausaugError(
                f"{mask.path or 'The mask'} has the value {each.value}, which is no listed structure ({listed})."
            )
    return replace(mask, labels=labels, structures=tuple(structures), layers=())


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
