"""The one pipeline from slices to probabilities. It does what a plan lists, for a trained or a training network."""

from collections.abc import Sequence
from dataclasses import replace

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


def infer(
    sample: Sample, plan: Plan, structures: Sequence[Structure], logits: Logits, progress: Progress = silent
) -> Sample:
    """`sample` with the network's answer to each view, and its final probabilities."""
    views = all_views(sample, plan, logits, progress)
    sample = replace(sample, views=views, probabilities=Probabilities.mean(views))
    progress(1, "Post-processing")
    names = [each.name for each in structures]
    for row in (row for row in plan.rows if row.step_pixels):
        sample = replace(sample, probabilities=number_row(sample, row, [names.index(name) + 1 for name in row.names]))
    if plan.refinement:
        sample = replace(sample, probabilities=weight_by_brightness(sample, plan.refinement))
    if plan.postprocessing:
        priors = {each.name: plan.prior(each.name) for each in structures}
        sample = replace(sample, probabilities=filter_components(sample, plan.postprocessing, priors))
    return sample
