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
from napari_causaug.plan.plan import Plan, View

_ORDERS = ((0, 1, 2), (1, 0, 2), (2, 0, 1))


def through(
    view: View, sample: Sample, plan: Plan, logits: Logits, chosen: Array | None = None, progress: Progress = silent
) -> Probabilities:
    """The network's answer to one view, back on the sample's grid. `chosen` are the slices to look at, if not all."""
    box = (slice(0, len(sample.images)), *patient_box(sample.images, plan.network_input))
    first, *others = _ORDERS[view.axis]
    order = (first, *(others[::-1] if view.transposed else others))
    flipped = [axis for axis, wanted in ((1, view.upside_down), (2, view.mirrored)) if wanted]
    images, spacing = sample.images[box].transpose(order), sample.spacing[list(order)]
    shape = images.shape
    if view.axis or view.zoom != 1:
        pixel, step = sample.spacing[1] / view.zoom, sample.spacing[1] * plan.slicing.rules.slab_pixels
        extent = spacing * shape
        counts = np.maximum(extent / (step if view.axis else spacing[0], pixel, pixel), 1).round().astype(int)
        images, spacing = (resize(images, counts.tolist()) + 0.5).astype(np.uint8), extent / counts
    if view.inverted:
        images = inverted(images, plan.network_input.air_level)
    found = network_probabilities(
        np.flip(images, flipped),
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


def inverted(images: Array, air_level: int) -> Array:
    """The negative of the tissue. What is as dark as air stays dark, as it does in every modality."""
    levels = np.arange(256)
    return np.asarray(np.interp(levels, (air_level / 2, 2 * air_level, 255), (0, 255, 40)).astype(np.uint8)[images])


def views_for(shape: Sequence[int], spacing: Array, plan: Plan) -> list[View]:
    """The plain view, and as many of the plan's further ones as slices of this shape can afford."""
    if not (step := plan.ensemble):
        return [View()]
    if shape[0] == 1:
        return [View(), *(View(zoom=zoom) for zoom in step.picture_zooms)]
    thin = spacing[0] <= step.max_reslicing_pixels * spacing[1]
    views = [View(), *(each for each in step.views if thin or not each.axis)]
    return views[: max(step.max_pixels // math.prod(shape), step.min_views)]


def all_views(sample: Sample, plan: Plan, logits: Logits, progress: Progress) -> list[Probabilities]:
    """The network's answer to each view."""
    views = views_for(sample.images[:, *patient_box(sample.images, plan.network_input)].shape, sample.spacing, plan)
    return [
        through(view, sample, plan, logits, None, part_of(progress, done / len(views), (done + 1) / len(views)))
        for done, view in enumerate(views)
    ]
