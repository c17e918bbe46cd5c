"""The one pipeline from slices to probabilities. It does what a plan lists, for a trained or a training network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.errors import Progress, silent
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.probabilities import Probabilities
from napari_causaug.inference.brightness import weight_by_brightness
from napari_causaug.inference.components import filter_components
from napari_causaug.inference.network import Logits
from napari_causaug.inference.rows import number_row
from napari_causaug.inference.views import all_views
from napari_causaug.plan.plan import Plan


def infer(sample: Sample, plan: Plan, logits: Logits, progress: Progress = silent) -> Sample:
    """`sample` with the network's own answer."""
    views, look = all_views(sample, plan, logits, progress)
    return replace(sample, unrefined=Probabilities.mean(views), look=look)


def refine(sample: Sample, plan: Plan, structures: Sequence[Structure]) -> Sample:
    """What `infer` gave, with its final probabilities."""
    found, names = sample.unrefined, [each.name for each in structures]
    assert found is not None
    if step := plan.correction:
        odds = {i: float(np.interp(each.sureness(), step.surenesses, step.odds)) for i, each in found.regions.items()}
        found = found.with_odds(odds)
    sample = replace(sample, probabilities=found)
    for row in (row for row in plan.rows if row.step_pixels):
        sample = replace(sample, probabilities=number_row(sample, row, [names.index(name) + 1 for name in row.names]))
    if plan.refinement:
        sample = replace(sample, probabilities=weight_by_brightness(sample, plan.refinement))
    if plan.postprocessing:
        priors = {name: plan.prior(name) for name in names}
        sample = replace(sample, probabilities=filter_components(sample, plan.postprocessing, priors))
    return sample
