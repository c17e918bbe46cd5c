"""The one pipeline from slices to probabilities. It does what a plan lists, for a trained or a training network."""

from collections.abc import Sequence
from dataclasses import replace

from napari_causaug.data.sample import Sample
from napari_causaug.errors import Progress, silent
from napari_causaug.imaging.mask import Structure
from napari_causaug.inference.brightness import weight_by_brightness
from napari_causaug.inference.components import filter_components
from napari_causaug.inference.probabilities import Logits, network_probabilities
from napari_causaug.plan.plan import Plan


def infer(
    sample: Sample, plan: Plan, structures: Sequence[Structure], logits: Logits, progress: Progress = silent
) -> Sample:
    """`sample` with its final probabilities."""
    sample = replace(sample, probabilities=network_probabilities(sample, plan, logits, progress))
    if plan.refinement:
        weight_by_brightness(sample, plan.refinement)
    progress(1, "Post-processing")
    if plan.postprocessing:
        filter_components(sample, plan.postprocessing, {each.name: plan.prior(each.name) for each in structures})
    return sample
