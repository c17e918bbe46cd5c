"""Showing a scan to the network in more than one way: test-time augmentation."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.errors import Progress, part_of, silent
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.probabilities import Probabilities, moved
from napari_causaug.imaging.resize import resize
from napari_causaug.inference.network import Logits, network_probabilities, patient_box
from napari_causaug.plan.plan import Look, Plan, View

_ORDERS = ((0, 1, 2), (1, 0, 2), (2, 0, 1))
_PIXELS_PER_SECOND = 2.5e6


def through(
    view: View,
    look: Look,
    sample: Sample,
    plan: Plan,
    logits: Logits,
    chosen: Array | None = None,
    progress: Progress = silent,
) -> Probabilities:
    """The network's answer to one view, back on the sample's grid. `chosen` are the slices to look at, if not all."""
    box = (slice(0, len(sample.images)), *patient_box(sample.images, plan.network_input))
    first, *others = _ORDERS[view.axis]
    order = (first, *(others[::-1] if view.transposed else others))
    flipped = [axis for axis, wanted in ((1, view.upside_down), (2, view.mirrored)) if wanted]
    images, spacing = sample.images[box].transpose(order), sample.spacing[list(order)]
    if chosen is not None and not plan.network_input.context_mm:
        images, chosen = images[chosen], np.arange(len(chosen))
    if view.axis or view.zoom != 1:
        pixel, step = sample.spacing[1] / view.zoom, sample.spacing[1] * plan.slicing.rules.slab_pixels
        extent = spacing * images.shape
        counts = np.maximum(extent / (step if view.axis else spacing[0], pixel, pixel), 1).round().astype(int)
        images, spacing = (resize(images, counts.tolist()) + 0.5).astype(np.uint8), extent / counts
    if look != Look():
        images = _curve(look, plan.network_input.air_level)[images]
    found = network_probabilities(
        np.flip(images, tuple(flipped)),
        spacing,
        plan.network_input,
        logits,
        smoothing=plan.smoothing if chosen is None else None,
        chosen=chosen,
        progress=progress,
    )
    count = len(sample.images) if chosen is None else len(chosen)
    found = found.arranged(flipped, np.argsort(order).tolist()).resized((count, *sample.images[box].shape[1:]))
    regions = {index: replace(each, box=moved(each.box, box)) for index, each in found.regions.items()}
    return Probabilities((count, *sample.images.shape[1:]), regions)


def _curve(look: Look, air_level: int) -> Array:
    """For each grey level, its new one. What is as dark as air stays dark, as it does in every modality."""
    levels = 255 * (np.arange(256) / 255) ** look.gamma
    return (np.interp(levels, (air_level / 2, 2 * air_level, 255), (0, 255, 40)) if look.inverted else levels).astype(
        np.uint8
    )


def telling_slices(found: Probabilities, count: int) -> Array:
    """At most `count` slices, spread over what the network claims, or else over the scan."""
    claimed = np.full(found.shape[0], 1e-3)
    for region in found.regions.values():
        areas = np.count_nonzero(region.values > 127, axis=(1, 2))
        claimed[region.box[0]] += areas / max(areas.sum(), 1) ** 0.5
    return np.unique(np.searchsorted(np.cumsum(claimed), (np.arange(count) + 0.5) / count * claimed.sum()))


def views_for(shape: Sequence[int], spacing: Array, plan: Plan) -> list[View]:
    """The plain view, and as many of the plan's further ones as slices of this shape can afford."""
    if not (step := plan.ensemble):
        return [View()]
    if shape[0] == 1:
        return [View(), *step.picture_views]
    thin = spacing[0] <= step.max_reslicing_pixels * spacing[1]
    views = [View(), *(each for each in step.views if thin or not each.axis)]
    return views[: max(step.max_pixels // math.prod(shape), step.min_views)]


def seconds_for(shape: Sequence[int], spacing: Array, plan: Plan) -> float:
    """About how long a laptop takes over slices of this shape. For dividing a budget."""
    return math.prod(shape) * len(views_for(shape, spacing, plan)) / _PIXELS_PER_SECOND


def all_views(sample: Sample, plan: Plan, logits: Logits, progress: Progress) -> tuple[list[Probabilities], Look]:
    """The network's answer to each view, and the look of which it is surest."""
    views = views_for(sample.images[:, *patient_box(sample.images, plan.network_input)].shape, sample.spacing, plan)
    shares = [part_of(progress, done / len(views), (done + 1) / len(views)) for done in range(len(views))]
    first, look = through(View(), Look(), sample, plan, logits, None, shares[0]), Look()
    if (step := plan.ensemble) and step.looks and first.sureness() < 1 - step.look_gain:
        chosen = telling_slices(first, step.trial_slices)
        sure = {each: through(View(), each, sample, plan, logits, chosen).sureness() for each in (look, *step.looks)}
        sure[look] += step.look_gain
        if (look := max(sure, key=sure.__getitem__)) != Look():
            first = through(View(), look, sample, plan, logits, None, shares[0])
    others = zip(views[1:], shares[1:], strict=True)
    return [first, *(through(view, look, sample, plan, logits, None, share) for view, share in others)], look
