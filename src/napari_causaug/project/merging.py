"""A case's next mask, from the one that it has and a new mask or an edit. Both are in the project's values."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask, Structure, label_type
from napari_causaug.imaging.naming import relabel
from napari_causaug.imaging.regions import bounding_boxes, voxel_counts
from napari_causaug.imaging.resize import Box
from napari_causaug.imaging.terms import Plane

ABSENT = Authorship("drawn", approved=True, absent=True)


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
    old_boxes, new_boxes, absent = bounding_boxes(old.labels), bounding_boxes(new.labels), old.absent
    coming, notes = dict(new.provenance.authors), []
    for each in (each for each in new.structures if each.value in was):
        author, before = coming[each.value], was[each.value]
        is_work = each.value in old_boxes or (before.approved and old.geometry.is_flat)
        is_found = each.value in new_boxes
        if any(other.value == each.value for other in absent) and not (is_found and author.is_ground_truth):
            notes += [f"The {each.name} stays absent, since the new one is an unapproved prediction."] * is_found
            del coming[each.value]
        elif not author.is_ground_truth and ((before.is_ground_truth and is_work) or before.edited > author.edited):
            notes.append(f"The {each.name} that is there stays, since the new one is an unapproved prediction.")
            del coming[each.value]
        elif before.is_ground_truth and is_work and author.made_by == "predicted" and not (author.edited or is_found):
            notes.append(f"The {each.name} that is there stays, since the model found none.")
            del coming[each.value]
    staying = {each.value: (each, size) for each, size in sizes.items() if each.value not in coming}
    labels = old.labels.astype(label_type((*old.structures, *new.structures)))
    for value in coming.keys() & was.keys() & old_boxes.keys():
        part = labels[old_boxes[value]]
        part[part == value] = 0
    for each in (each for each in new.structures if each.value in coming and each.value in new_boxes):
        part, region = labels[new_boxes[each.value]], new.labels[new_boxes[each.value]] == each.value
        under = part[region]
        for value in set(np.unique(under[under != 0]).tolist()):
            other, size = staying[value]
            by_rank = _rank(was[value]) - _rank(coming[each.value])
            keeps = by_rank > 0 or (by_rank == 0 and size <= len(under))
            notes.append(f"{each.name} and {other.name} overlap; {(other if keeps else each).name} keeps those voxels.")
            if keeps:
                region &= part != value
        part[region] = each.value
    return _rebuilt(old, labels, new.structures, {value: was[value] for value in staying} | coming), notes


def _rank(author: Authorship) -> int:
    return author.is_ground_truth + (author.made_by != "predicted")


def edited(
    old: Mask, where: Array, values: Array, painted: Sequence[Structure], plane: Plane | None, clicked: Container[int]
) -> Mask:
    """`old` with `values` at the voxels `where`, as painted in `plane` with the structures `painted`.

    The values in `clicked` were changed by prompts instead, which work on all slices at once.
    """
    labels = old.labels.astype(label_type((*old.structures, *painted)))
    touched = {*np.unique(labels[where]).tolist(), *np.unique(values).tolist()} - {0}
    labels[where] = values
    authors = dict(old.provenance.authors)
    upright = old.geometry.upright(labels)
    before, after = (voxel_counts(old.labels), bounding_boxes(upright)) if touched else ({}, {})
    for value in touched:
        author = authors.get(value) or Authorship("imported")
        own_plane = None if old.geometry.is_flat or value in clicked else plane
        way: Literal["clicked", "drawn"] = "clicked" if value in clicked else "drawn"
        if value not in before:
            # It is drawn from nothing, also if it was listed or marked absent. A model's verdict stays one.
            is_verdict = author.made_by == "predicted" and not author.absent
            author = replace(author, plane=own_plane, slices=()) if is_verdict else Authorship(way, plane=own_plane)
        elif (author.made_by, way) == ("drawn", "clicked"):
            author = replace(author, made_by=way, edited=True)
        if author.plane:
            slices = _painted_slices(upright, value, after.get(value), PLANE_AXES[author.plane][0])
            # A stroke in another plane crosses slices, and does not draw them.
            drawn = slices if own_plane in (None, author.plane) else sorted({*slices} & {*author.slices})
            author = replace(author, slices=tuple(drawn))
        authors[value] = replace(
            author, edited=author.made_by != "drawn" and (author.edited or author.made_by != way), absent=False
        )
    return _rebuilt(old, labels, painted, authors)


def _painted_slices(labels: Array, value: int, box: Box | None, axis: int) -> list[int]:
    if box is None:
        return []
    shows = (labels[box] == value).any(axis=tuple({0, 1, 2} - {axis}))
    return [box[axis].start + int(index) for index in np.flatnonzero(shows)]


def with_absent(old: Mask, structures: Sequence[Structure]) -> Mask:
    """`old` with these structures erased, and marked absent."""
    marks = {each.value: ABSENT for each in structures}
    kept = relabel(old, {each.value: each for each in old.structures if each.value not in marks})
    return _rebuilt(old, kept.labels, structures, {**old.provenance.authors, **marks})


def without_absent(old: Mask, structures: Sequence[Structure]) -> Mask:
    """`old`, saying nothing any more of those of `structures` that it marks absent."""
    gone = {each.value for each in old.absent} & {each.value for each in structures}
    return _rebuilt(old, old.labels, (), {key: each for key, each in old.provenance.authors.items() if key not in gone})
