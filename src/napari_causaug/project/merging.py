"""A case's next mask, from the one that it has and a new mask or an edit. Both are in the project's values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask, Structure, label_type
from napari_causaug.imaging.terms import Plane


def _rebuilt(old: Mask, labels: Array, new: Sequence[Structure], authors: Mapping[int, Authorship]) -> Mask:
    structures = {each.value: each for each in (*old.structures, *new) if each.value in authors}
    return replace(
        old,
        labels=labels,
        structures=tuple(structures[value] for value in sorted(structures)),
        provenance=replace(old.provenance, authors=dict(authors)),
    )


def joined(old: Mask, new: Mask) -> tuple[Mask, list[str]]:
    """The structures that `new` covers take the place of those in `old`, and the others stay. Also what to say of it.

    A prediction never takes the place of a person's work, unless a person has approved it, and never takes
    voxels from another structure that a person stands behind. Else the smaller of two keeps what they share.
    """
    was, sizes = old.provenance.authors, dict(zip(old.structures, old.counts().values(), strict=True))
    filled = {each.value for each, size in sizes.items() if size}
    coming, notes = dict(new.provenance.authors), []
    for each in (each for each in new.structures if each.value in was):
        author, before = coming[each.value], was[each.value]
        is_work = each.value in filled or (before.approved and old.geometry.is_flat)
        if not author.is_ground_truth and ((before.is_ground_truth and is_work) or before.edited > author.edited):
            notes.append(f"The {each.name} that is there stays, since the new one is an unapproved prediction.")
            del coming[each.value]
        elif before.is_ground_truth and is_work and _is_missed(new, each.value):
            notes.append(f"The {each.name} that is there stays, since the model found none.")
            del coming[each.value]
    staying = {each.value: (each, size) for each, size in sizes.items() if each.value not in coming}
    labels = old.labels.astype(label_type((*old.structures, *new.structures)))
    for value in coming.keys() & was.keys():
        labels[labels == value] = 0
    for each in (each for each in new.structures if each.value in coming):
        region = new.labels == each.value
        under = labels[region]
        for value in set(np.unique(under[under != 0]).tolist()):
            other, size = staying[value]
            by_rank = _rank(was[value]) - _rank(coming[each.value])
            keeps = by_rank > 0 or (by_rank == 0 and size <= len(under))
            notes.append(f"{each.name} and {other.name} overlap; {(other if keeps else each).name} keeps those voxels.")
            if keeps:
                region &= labels != value
        labels[region] = each.value
    return _rebuilt(old, labels, new.structures, {value: was[value] for value in staying} | coming), notes


def _is_missed(mask: Mask, value: int) -> bool:
    author = mask.provenance.authors[value]
    return author.made_by == "predicted" and not author.edited and not (mask.labels == value).any()


def _rank(author: Authorship) -> int:
    return author.is_ground_truth + (author.made_by != "predicted")


def edited(old: Mask, where: Array, values: Array, painted: Sequence[Structure], plane: Plane | None) -> Mask:
    """`old` with `values` at the voxels `where`, as painted in `plane` with the structures `painted`."""
    labels = old.labels.astype(label_type((*old.structures, *painted)))
    touched = set(np.unique([labels[where], values]).tolist()) - {0}
    labels[where] = values
    authors = dict(old.provenance.authors)
    for value in touched:
        author = authors.get(value) or (Authorship("imported") if (old.labels == value).any() else None)
        # A structure that is listed but empty is drawn from nothing too, unless it is a model's verdict.
        if author is None or (author.made_by == "imported" and not (old.labels == value).any()):
            author = Authorship("drawn", plane=None if old.geometry.is_flat else plane)
        if author.plane:
            across = tuple({0, 1, 2} - {PLANE_AXES[author.plane][0]})
            slices = np.flatnonzero(old.geometry.upright(labels == value).any(axis=across))
            author = replace(author, slices=tuple(slices.tolist()))
        authors[value] = replace(author, edited=author.made_by != "drawn")
    return _rebuilt(old, labels, painted, authors)
