"""Removing from a prediction the connected components that the training masks show to be impossible."""

from collections.abc import Mapping
from dataclasses import dataclass

import cc3d
import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.probabilities import Probabilities, Region
from napari_causaug.imaging.resize import Box, bounding_box
from napari_causaug.plan.plan import ComponentFilter, ShapePrior


@dataclass(frozen=True)
class _Component:
    number: int
    voxels: int
    confidence: float
    rank: float
    span: slice
    """Its slices."""
    ends: set[int]
    """Those of the scan's first and last slice that it touches."""


@dataclass(frozen=True)
class _Components:
    """One structure's, the likeliest first, and their numbers within `box` of its region."""

    box: Box
    numbers: Array
    ranked: list[_Component]


def _label(region: Region, inside: Array, slices: int, step: ComponentFilter) -> _Components | None:
    used = bounding_box(inside)
    if used is None:
        return None
    inside, first = inside[used], region.box[0].start + used[0].start
    numbers = cc3d.connected_components(np.ascontiguousarray(inside), connectivity=6)
    voxels = np.bincount(numbers[inside])
    confidence = np.bincount(numbers[inside], region.values[used][inside]) / np.maximum(voxels, 1) / 255
    boxes, found = cc3d.statistics(numbers)["bounding_boxes"], []
    for number in range(1, len(voxels)):
        count, mean = int(voxels[number]), float(confidence[number])
        span = slice(first + boxes[number][0].start, first + boxes[number][0].stop)
        ends = {span.start, span.stop - 1} & {0, slices - 1}
        found.append(_Component(number, count, mean, count * mean**step.confidence_power, span, ends))
    return _Components(used, numbers, sorted(found, key=lambda each: -each.rank))


def filter_components(sample: Sample, step: ComponentFilter, priors: Mapping[str, ShapePrior]) -> Probabilities:
    """The sample's probabilities without the components that `priors` rule out.

    `priors` has one for each structure, in their order.
    """
    probabilities, is_flat = sample.probabilities, len(sample.images) == 1
    assert probabilities is not None
    classes, found, regions = probabilities.ranking().classes, {}, dict(probabilities.regions)
    for index, (name, prior) in enumerate(priors.items(), 1):
        single = prior.one_piece_in_2d if is_flat else prior.one_piece
        region = regions.get(index) if single or prior.lesion else None
        if region and (components := _label(region, classes[region.box] == index, len(classes), step)):
            found[index, name] = components
    if found and step.confidence_slack is not None:
        usual = float(np.median([own.ranked[0].confidence for own in found.values()]))
        step = step.model_copy(update={"min_confidence": min(step.min_confidence, usual - step.confidence_slack)})
    placed: dict[str, _Component] = {}
    # The clearest structure goes first, and the others must lie near it.
    for (index, name), own in sorted(found.items(), key=lambda item: -item[1].ranked[0].rank):
        kept = own.ranked[:1]
        if priors[name].lesion:
            least = own.ranked[0].confidence - step.lesion_confidence_slack
            kept += [each for each in own.ranked[1:] if each.confidence >= least]
        elif not is_flat:
            kept = [each for each in own.ranked if _is_plausible(each, priors[name], placed, sample, step)]
            # Two components that the same end of the scan cuts can be one organ.
            kept[1:] = [
                each
                for each in kept[1:]
                if each.ends & kept[0].ends and each.rank > step.min_joined_share * kept[0].rank
            ]
        kept += [each for each in own.ranked if each.confidence > step.sure_confidence and each not in kept]
        if kept:
            placed[name] = kept[0]
        values = regions[index].values.copy()
        values[own.box][(own.numbers > 0) & ~np.isin(own.numbers, [each.number for each in kept])] = 0
        regions[index] = Region(regions[index].box, values)
    return Probabilities(probabilities.shape, regions)


def _is_plausible(
    own: _Component, prior: ShapePrior, placed: Mapping[str, _Component], sample: Sample, step: ComponentFilter
) -> bool:
    if own.confidence < step.min_confidence:
        return False
    if not sample.has_size:
        return True
    if not own.ends and own.voxels * sample.spacing.prod() / 1000 < step.min_volume_share * (prior.smallest_ml or 0):
        return False
    return all(
        max(own.span.start - other.span.stop, other.span.start - own.span.stop) * sample.spacing[0]
        <= prior.neighbour_mm[name] + step.gap_slack_mm
        for name, other in placed.items()
        if name in prior.neighbour_mm
    )
