"""Every way of showing a scan to the network puts the answer back where it belongs."""

import numpy as np
import pytest
from phantoms import body, dice

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.probabilities import Probabilities
from napari_causaug.imaging.slicing import Slicing
from napari_causaug.inference.pipeline import infer
from napari_causaug.inference.rows import number_row
from napari_causaug.inference.views import through
from napari_causaug.plan.plan import Ensemble, Look, Plan, Row, View

LABELS = body(shape=(40, 70, 90))[1]
LEVELS = np.uint8([40, 140, 240])
PLAN = Plan(slicing=Slicing("axial", 1, 90), smoothing=None)


def by_brightness(slices):
    """A network that knows each class by its level, and is the less sure the further a pixel is from all of them."""
    scores = -np.abs(slices * 255 - LEVELS[:, None, None]).clip(max=60) / 6
    scores[:, 0] = np.maximum(scores[:, 0], -7)
    return scores


def sample_of(images):
    return Sample(np.pad(images, ((0, 0), (3, 20), (30, 7))), np.array([1.5, 1, 1]))


@pytest.mark.parametrize(
    "view",
    [
        View(zoom=0.8),
        View(zoom=1.3, mirrored=True),
        View(upside_down=True, transposed=True),
        View(axis=1, mirrored=True),
        View(axis=2, upside_down=True, transposed=True),
    ],
)
def test_a_view_gives_the_mask_on_the_samples_grid(view):
    found = through(view, Look(), sample_of(LEVELS[LABELS]), PLAN, by_brightness).ranking().classes
    assert dice(found > 0, sample_of(LABELS).images > 0) > 96
    assert dice(found == 2, sample_of(LABELS).images == 2) > 85


def test_another_look_is_taken_only_where_the_scans_own_fails():
    plan = PLAN.model_copy(update={"ensemble": Ensemble(looks=(Look(gamma=0.5),), views=())})
    assert infer(sample_of(LEVELS[LABELS]), plan, by_brightness).look == Look()
    dark = infer(sample_of(np.uint8([14, 96, 192])[LABELS]), plan, by_brightness)
    assert dark.look == Look(gamma=0.5)


def test_a_row_is_numbered_in_order_although_the_network_miscounts():
    truth = np.zeros((1, 130, 40), np.uint8)
    for number in range(5):
        truth[0, 8 + 24 * number : 26 + 24 * number, 8:30] = number + 1
    guessed = truth.copy()
    guessed[truth == 3] = 2
    guessed[0, 80:86][truth[0, 80:86] == 4] = 3
    row = Row(names=tuple(Structure.named(value).name for value in range(1, 6)), step_pixels=24)
    sample = Sample(truth, np.ones(3), probabilities=Probabilities.certain(guessed))
    assert np.array_equal(number_row(sample, row, range(1, 6)).ranking().classes, truth)
