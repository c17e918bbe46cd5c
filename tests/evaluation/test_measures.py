import warnings

import numpy as np
import pytest
import torch
from phantoms import body

from napari_causaug.evaluation.metrics import compare_regions
from napari_causaug.imaging import editing
from napari_causaug.imaging.geometry import Geometry


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_distances_equal_monais(seed, flat):
    first, second = body(seed)[1][2:] == 1, np.roll(body(seed + 7)[1][2:] > 0, seed, axis=1)
    first, second = (each[4:5] if flat else each for each in (first, second))
    spacing = (3.0, 0.8, 1.3)
    ours = compare_regions("x", first, second, Geometry(first.shape, np.diag([*spacing, 1])))
    pair = [torch.tensor(each.squeeze())[None, None] for each in (first, second)]
    with warnings.catch_warnings(action="ignore"):
        from monai import metrics

        assert ours.hd95 == pytest.approx(
            float(metrics.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing[flat:])), abs=1e-3
        )
        assert ours.surface_dice == pytest.approx(
            100 * float(metrics.compute_surface_dice(*pair, [2.0], True, spacing=spacing[flat:])), abs=1e-3
        )
        assert ours.dice == pytest.approx(100 * float(metrics.compute_dice(*pair)), abs=1e-3)


def edited(labels, tool):
    result = labels.copy()
    editing.changes(labels, 1, np.ones(3), tool).apply(result)
    return result


@pytest.mark.parametrize("axis", range(3))
def test_filling_between_slices_recovers_a_shape_and_spares_its_neighbours(axis):
    whole = body(shape=(40, 48, 56))[1]
    sparse = whole.copy()
    planes = np.moveaxis(sparse, axis, 0)
    planes[(np.arange(len(planes)) % 3 > 0)[:, None, None] & (planes == 1)] = 0
    result = edited(sparse, editing.fill_between)
    assert np.mean(result[whole == 1] == 1) > 0.9
    assert np.array_equal(result == 2, whole == 2)


def test_islands_go_holes_close_and_spikes_are_smoothed():
    whole = body(shape=(40, 48, 56))[1]
    for voxel, value, tool in (
        ((1, 1, 1), 1, editing.remove_islands),
        ((20, 22, 16), 0, editing.fill_holes),
        ((20, 22, 29), 1, editing.smooth),
    ):
        spoiled = whole.copy()
        spoiled[voxel] = value
        result = edited(spoiled, tool)
        assert result[voxel] == whole[voxel] != value
        assert np.mean(result == whole) > 0.99
