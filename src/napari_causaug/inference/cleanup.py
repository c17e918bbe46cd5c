"""Removing from a prediction what the training masks show to be impossible."""

from dataclasses import dataclass

import cc3d
import numpy as np

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.resize import Box, bounding_box
from napari_causaug.inference.card import Card
from napari_causaug.inference.predict import likeliest
from napari_causaug.plan.plan import ShapePrior

_SPECK_OF_SMALLEST = 0.15
"""Inside a scan, a piece this much smaller than the smallest in training is not the organ."""
_MIN_CERTAINTY = 0.7
_GAP_SLACK_MM = 40.0
_JOINED_BEYOND_SHARE = 0.03


@dataclass(frozen=True)
class _Piece:
    number: int
    voxels: int
    certainty: float
    span: slice
    """Its slices."""

    @property
    def evidence(self) -> float:
        return self.voxels * self.certainty**6


@dataclass(frozen=True)
class _Found:
    """One structure's pieces, likeliest first."""

    box: Box
    numbers: Array
    pieces: list[_Piece]


def _find(region: Array, odds: Array) -> _Found | None:
    box = bounding_box(region)
    if box is None:
        return None
    inside = region[box]
    numbers = cc3d.connected_components(np.ascontiguousarray(inside), connectivity=6)
    voxels = np.bincount(numbers[inside])
    certainty = np.bincount(numbers[inside], odds[box][inside]) / np.maximum(voxels, 1) / 255
    spans, first = cc3d.statistics(numbers)["bounding_boxes"], box[0].start
    pieces = [
        _Piece(
            number,
            int(voxels[number]),
            float(certainty[number]),
            slice(first + spans[number][0].start, first + spans[number][0].stop),
        )
        for number in range(1, len(voxels))
    ]
    return _Found(box, numbers, sorted(pieces, key=lambda piece: -piece.evidence))


def clean(odds: Array, card: Card, spacing: Array, *, has_size: bool = True) -> None:
    """Give to the background, in place, every piece of a one-piece structure but its likeliest."""
    classes, count = likeliest(odds), odds.shape[1]
    found: dict[int, _Found] = {}
    for index, structure in enumerate(card.structures, 1):
        prior = card.habits.get(structure.name, ShapePrior())
        if (prior.one_piece_in_2d if count == 1 else prior.one_piece) and (
            pieces := _find(classes == index, odds[index])
        ):
            found[index] = pieces
    placed: dict[str, _Piece] = {}
    # The clearest structure goes first, and the others must lie near it.
    for index in sorted(found, key=lambda index: -found[index].pieces[0].evidence):
        name, each = card.structures[index - 1].name, found[index]
        kept = each.pieces[:1]
        if count > 1:
            possible = [
                piece
                for piece in each.pieces
                if _is_possible(piece, card.habits[name], placed, count, spacing, has_size)
            ]
            kept = possible[:1] + [piece for piece in possible[1:] if _may_join(piece, possible[0], count)]
        if kept:
            placed[name] = kept[0]
        dropped = (each.numbers > 0) & ~np.isin(each.numbers, [piece.number for piece in kept])
        local = odds[:, *each.box]
        local[0][dropped] = np.minimum(local[0][dropped].astype(np.uint16) + local[index][dropped], 255)
        local[index][dropped] = 0


def _ends(piece: _Piece, count: int) -> set[str]:
    return {end for end, touches in (("first", piece.span.start == 0), ("last", piece.span.stop == count)) if touches}


def _is_possible(
    piece: _Piece, prior: ShapePrior, placed: dict[str, _Piece], count: int, spacing: Array, has_size: bool
) -> bool:
    if piece.certainty < _MIN_CERTAINTY:
        return False
    if not has_size:
        return True
    if not _ends(piece, count) and piece.voxels * spacing.prod() / 1000 < _SPECK_OF_SMALLEST * (prior.smallest_ml or 0):
        return False
    return all(
        max(piece.span.start - other.span.stop, other.span.start - piece.span.stop) * spacing[0]
        <= prior.neighbour_mm[name] + _GAP_SLACK_MM
        for name, other in placed.items()
        if name in prior.neighbour_mm
    )


def _may_join(piece: _Piece, main: _Piece, count: int) -> bool:
    """Two pieces that the same end of the scan cuts can be one organ."""
    return bool(_ends(piece, count) & _ends(main, count)) and piece.evidence > _JOINED_BEYOND_SHARE * main.evidence
