"""Probabilities in boxes give what whole arrays would."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.probabilities import Probabilities, Region
from napari_causaug.imaging.resize import resize
from napari_causaug.inference.oblique import Turn

SHAPE = (5, 9, 12)
WHOLE = tuple(slice(0, side) for side in SHAPE)
seeds = st.integers(0, 2**16)


def boxed(seed):
    random, regions = np.random.default_rng(seed), []
    for index, most in enumerate((130, 80, 45), 1):
        box = tuple(slice(*sorted(random.choice(side + 1, 2, replace=False).tolist())) for side in SHAPE)
        regions.append((index, Region(box, random.integers(1, most, np.zeros(SHAPE)[box].shape, np.uint8))))
    return Probabilities.of(SHAPE, regions)


def dense(found):
    whole = tuple(slice(0, side) for side in found.shape)
    empty = Region(whole, np.zeros(found.shape, np.uint8))
    return np.stack([found.regions.get(index, empty).within(whole) for index in (1, 2, 3)]).astype(int)


@given(seeds)
def test_the_ranking_counts_the_background(seed):
    own, ranking = dense(boxed(seed)), boxed(seed).ranking()
    every = np.concatenate([255 - own.sum(axis=0, keepdims=True), own])
    assert np.array_equal(ranking.classes, every.argmax(axis=0))
    assert np.array_equal([ranking.second, ranking.best], np.sort(every, axis=0)[-2:])


@given(seeds, seeds)
def test_the_mean_of_two(first, second):
    mean = dense(Probabilities.mean([boxed(first), boxed(second)]))
    assert np.abs(mean - (dense(boxed(first)) + dense(boxed(second))) / 2).max() <= 0.5


@given(seeds, st.tuples(*[st.integers(2, 20)] * 3))
def test_resizing(seed, shape):
    expected = [resize(each.astype(np.float32), shape) for each in dense(boxed(seed))]
    assert np.abs(dense(boxed(seed).resized(shape)) - expected).max() <= 0.51


@given(seeds, st.sampled_from([(0, 1, 2), (0, 2, 1)]), st.sampled_from([(), (1,), (2,), (1, 2)]))
def test_a_turn_is_undone(seed, order, flipped):
    classes, turn = np.random.default_rng(seed).integers(0, 4, SHAPE, np.uint8), Turn(order, flipped)
    answer = Probabilities.certain(turn.apply(Sample(classes, np.ones(3))).images)
    assert np.array_equal(turn.undo(answer).ranking().classes, classes)
