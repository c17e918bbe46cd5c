"""Numbering a row of like things, such as vertebrae.

The network finds such things far better than it counts them. So they are taken as one kind, parted at their centres,
and numbered in order. The network's own numbers only vote on where the count starts.
"""

from collections.abc import Sequence

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.probabilities import Probabilities, Region
from napari_causaug.imaging.regions import enclosing
from napari_causaug.plan.plan import Row


def _peaks(merged: Array, spacing: Array, row: Row) -> tuple[Array, Array]:
    """The places of the blurred row's peaks, the highest first, and their heights. Lengths are in steps of the row."""
    from scipy import ndimage  # Slow to import.

    blurred = ndimage.gaussian_filter(merged, row.blur_steps / spacing * (np.array(merged.shape) > 1), mode="constant")
    peaks = np.argwhere((blurred == ndimage.maximum_filter(blurred, 3)) & (blurred > row.min_peak * blurred.max()))
    kept: list[Array] = []
    for peak in sorted(peaks, key=lambda each: -blurred[*each]):
        if all(np.linalg.norm((peak - other) * spacing) > row.min_gap_steps for other in kept):
            kept.append(peak)
    return np.array(kept) * spacing, blurred[*np.transpose(kept)]


def _chain(places: Array, heights: Array, direction: Array, row: Row) -> Array:
    """The indices of the peaks that best line up along `direction`, in order. Others lie beside the row."""
    order = np.argsort(places @ direction)
    best: list[tuple[float, list[int]]] = []
    for own in order:
        options = [(0.0, list[int]())]
        for gain, chain in best:
            step = places[own] - places[chain[-1]]
            length = np.linalg.norm(step)
            if step @ direction > row.min_cosine * length and length < row.max_gap_steps:
                options.append((gain, chain))
        gain, chain = max(options)
        best.append((gain + float(heights[own]) ** 2, [*chain, int(own)]))
    return np.array(max(best)[1])


def _first_number(votes: Array, counted: Array, row: Row) -> int:
    """That of the first centre, from each one's (centre, number) `votes` and its count from the first."""
    numbers = np.arange(votes.shape[1])
    support = votes @ np.exp(-0.5 * ((numbers[:, None] - numbers) / row.vote_sigma) ** 2)
    return max(
        range(-counted[-1], len(numbers)),
        key=lambda first: float(support[first + counted[:, None] == numbers].sum()),
    )


def number_row(sample: Sample, row: Row, classes: Sequence[int]) -> Probabilities:
    """The sample's probabilities, with the `classes` of one row renumbered."""
    found = sample.probabilities
    assert found is not None
    assert row.step_pixels
    own = {number: found.regions[index] for number, index in enumerate(classes) if index in found.regions}
    if len(own) < 2 or not (box := enclosing(each.box for each in own.values())):
        return found
    merged = np.sum([each.within(box) for each in own.values()], axis=0, dtype=np.float32).clip(max=255)
    voxels, spacing = np.nonzero(merged), sample.spacing / sample.spacing[1] / row.step_pixels
    votes, places = np.zeros((len(classes), len(voxels[0])), np.float32), np.transpose(voxels) * spacing
    for number, region in own.items():
        votes[number] = region.within(box)[voxels]
    guessed = np.arange(len(classes)) @ votes / votes.sum(axis=0)
    direction = np.cov(places.T, guessed, aweights=merged[voxels])[:3, 3]
    direction /= np.linalg.norm(direction) or 1
    peaks, heights = _peaks(merged, spacing, row)
    centres = peaks[_chain(peaks, heights, direction, row)]
    if len(centres) < 2:
        return found
    gaps = np.linalg.norm(np.diff(centres, axis=0), axis=1)
    step = np.median([*gaps, 1])
    counted = np.cumsum([0, *np.maximum(np.round(gaps / step), 1)]).astype(int)
    distances = np.stack([np.linalg.norm(places - centre, axis=1) for centre in centres]) / step
    nearest, core = distances.argmin(axis=0), distances.min(axis=0) < row.core_steps
    tally = np.stack([votes[:, core & (nearest == each)].sum(axis=1) for each in range(len(centres))])
    usual = tally @ np.arange(len(classes)) / tally.sum(axis=1).clip(min=1)
    # Away from the centres, as on a spinous process, the network's own numbers tell which neighbour a voxel is of.
    offsets = np.where(core, 0, np.round(guessed - usual[nearest]).clip(-1, 1))
    along = (places - centres[nearest]) @ direction / step
    beyond = ~core & (np.abs(along) > row.end_slope * distances.min(axis=0))
    numbers = _first_number(tally, counted, row) + counted[nearest] + np.where(beyond, np.round(along), offsets)
    # One that the network doubts, between others of which it is sure, is there all the same.
    highest = np.array([merged[voxels][core & (nearest == each)].max(initial=1) for each in range(len(centres))])
    values = (merged[voxels] * row.gain * (255 / highest)[nearest]).clip(max=255)
    regions = {index: each for index, each in found.regions.items() if index not in classes}
    for number, index in enumerate(classes):
        regions[index] = Region(box, np.zeros(merged.shape, np.uint8))
        regions[index].values[voxels] = values * (numbers == number)
    return Probabilities.of(found.shape, regions.items())
