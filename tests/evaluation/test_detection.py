"""Lesions that are found, missed and false."""

import json

import numpy as np
import pytest
from phantoms import body, save_nifti

from napari_causaug import score

LABELS = body()[1]


def lesions(*corners):
    labels = np.zeros_like(LABELS)
    for row, column in corners:
        labels[4:7, row : row + 4, column : column + 4] = 1
    return labels


def folders(root, *cases):
    for number, pair in enumerate(cases):
        for side, labels in zip(("predicted", "true"), pair, strict=True):
            save_nifti(root / side / f"c{number}.nii.gz", labels)
    return root / "predicted", root / "true"


@pytest.mark.parametrize(
    ("predicted", "true", "expected"),
    [
        ([(5, 5), (30, 30), (40, 40)], [(8, 8), (20, 20)], (1, 1, 2)),
        ([(5, 9)], [(5, 5)], (0, 1, 1)),  # Touching is no overlap.
        ([(5, 8)], [(5, 5), (5, 11)], (2, 0, 0)),
        ([(5, 2), (5, 8)], [(5, 5)], (1, 0, 0)),
        ([(5, 5)], [(5, 5), (9, 9)], (1, 0, 0)),  # An edge joins them.
        ([], [(5, 5), (20, 20)], (0, 2, 0)),
    ],
)
def test_a_lesion_is_found_by_any_overlap(tmp_path, predicted, true, expected):
    (each,) = score(*folders(tmp_path, (lesions(*predicted), lesions(*true)))).cases["c0"]
    assert (each.found, each.missed, each.false) == expected


def test_healthy_scans_count_with_their_false_findings(tmp_path, causaug):
    two, one, none = lesions((5, 5), (20, 20)), lesions((5, 5)), lesions()
    both = folders(tmp_path, (one, two), (two, none), (none, none), (one, one))
    found = json.loads(causaug("score", *both, "--json"))
    assert found["detection"] == {"label 1": {"found": 0.5, "missed": 0.25, "false": 0.5}}
    assert found["cases"]["c1"]["label 1"]["false"] == 2
    header, first, *_, mean, _, _ = (line.split() for line in causaug("score", *both).splitlines())
    assert (header[-3:], first[-3:], mean[-5:-2]) == (["found", "missed", "false"], [*"110"], ["0.5", "0.25", "0.5"])


def test_organs_in_one_piece_get_no_such_columns(tmp_path, causaug):
    assert "found" not in causaug("score", *folders(tmp_path, (LABELS, LABELS)))
