"""What kind of thing each structure is, judged by the training masks and never by its name."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from napari_causaug.data.fingerprint import Fingerprint, Shape
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.naming import counterpart

Shapes = Sequence[dict[Structure, Shape]]
"""For each mask, those of the structures that it shows."""

_MIN_CASES = 3
_LESION_SPREAD = 0.24
"""Of the logarithm of the diameter. Organs, a beating heart included, stay under 0.2."""
_LESION_SPREAD_IN_2D = 0.45
"""A picture's scale is unknown, and a slice may cut an organ anywhere."""
_LESION_WANDERING = 0.16
"""The deviation of the centre, as a share of the slice's sides."""
_SEVERAL_SHARE = 0.3
_MAX_VARYING_PIECES = 2.5
_MIN_ROW = 3
_ROW_SIZE_RATIO = 1.4
"""Of neighbours' diameters."""
_ROW_STEP_RATIO = 1.8
_ROW_COSINE = 0.6
_ROW_AGREEMENT = 0.8


def shapes_of(fingerprints: Sequence[Fingerprint], structures: Sequence[Structure]) -> Shapes:
    """Under the dataset's own `structures`, whatever each mask calls them."""
    return [
        {
            own: shape
            for each, shape in zip(mask.structures, mask.shapes, strict=True)
            if (own := counterpart(each, structures, alone=len(mask.structures) == 1))
        }
        for mask in fingerprints
    ]


def find_lesions(shapes: Shapes, subjects: Sequence[str]) -> set[Structure]:
    """Those that vary between subjects in size, in place or in number, more than any organ does."""
    largest: dict[Structure, dict[str, Shape]] = defaultdict(dict)
    for subject, mask in zip(subjects, shapes, strict=True):
        # Of a subject's slices, the tips would make any organ seem to vary.
        for structure, shape in mask.items():
            largest[structure][subject] = max(shape, largest[structure].get(subject, shape), key=lambda s: s.diameter)

    def is_lesion(seen: Sequence[Shape]) -> bool:
        whole = [each for each in seen if not each.cut]
        pieces = np.array([each.pieces for each in whole])
        # The lower bound of the deviation, since a few cases can differ by chance.
        doubt = 1 - 1 / np.sqrt(2 * max(len(whole) - 1, 1))
        return len(whole) >= _MIN_CASES and bool(
            doubt * np.log([each.diameter for each in whole]).std(ddof=1)
            > (_LESION_SPREAD_IN_2D if whole[0].is_flat else _LESION_SPREAD)
            or doubt * np.std([each.place for each in whole], axis=0, ddof=1).max() > _LESION_WANDERING
            or (np.mean(pieces > 1) > _SEVERAL_SHARE and pieces.max() > _MAX_VARYING_PIECES * pieces.min())
        )

    return {structure for structure, seen in largest.items() if is_lesion(list(seen.values()))}


def find_rows(shapes: Shapes, structures: Sequence[Structure]) -> list[list[Structure]]:
    """Runs of structures that are alike in size and follow each other at even steps, as vertebrae do."""

    def in_line(three: Sequence[Structure]) -> bool:
        verdicts = []
        for own in ([mask[each] for each in three] for mask in shapes if all(each in mask for each in three)):
            steps = np.diff([each.centre for each in own], axis=0)
            lengths, sizes = np.linalg.norm(steps, axis=1), [each.diameter for each in own if not each.cut]
            verdicts.append(
                all(max(pair) < _ROW_SIZE_RATIO * min(pair) for pair in pairwise(sizes))
                and lengths.max() < _ROW_STEP_RATIO * lengths.min()
                and steps[0] @ steps[1] > _ROW_COSINE * lengths.prod()
                and lengths.max() < 2 * max(each.diameter for each in own)
            )
        return bool(verdicts) and bool(np.mean(verdicts) >= _ROW_AGREEMENT)

    rows: list[list[Structure]] = []
    for start in range(len(structures) - _MIN_ROW + 1):
        three = list(structures[start : start + _MIN_ROW])
        if not in_line(three):
            continue
        if rows and rows[-1][-2:] == three[:2]:
            rows[-1].append(three[2])
        elif not (rows and rows[-1][-1] == three[0]):
            rows.append(three)
    return rows


def flattest_axis(shapes: Shapes, rows: Sequence[Sequence[Structure]]) -> int:
    """The upright axis along which the rows' members lie least apart: a slice across it shows them all."""
    spreads = [
        np.ptp(centres, axis=0)
        for mask in shapes
        for row in rows
        if len(centres := [mask[each].centre for each in row if each in mask]) > 1
    ]
    return int(np.mean(spreads, axis=0).argmin())
