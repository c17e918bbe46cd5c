"""Laying an oblique stack before a model that learned from upright scans.

A stack that follows the anatomy, as the heart's short axis does, is axial, coronal or sagittal only by chance, and no
side of its slices is up. So it is sliced in its own plane, and turned the way in which the network finds most.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.probabilities import Probabilities
from napari_causaug.inference.network import Logits
from napari_causaug.inference.views import through
from napari_causaug.plan.plan import Look, Plan, View


@dataclass(frozen=True)
class Turn:
    """An `order` of the axes (slice, row, column), and then those that are `flipped`."""

    order: tuple[int, ...] = (0, 1, 2)
    flipped: tuple[int, ...] = ()

    def apply(self, sample: Sample) -> Sample:
        """Of a sample that has only its images."""
        images = np.ascontiguousarray(np.flip(sample.images.transpose(self.order), self.flipped))
        return replace(sample, images=images, spacing=sample.spacing[list(self.order)])

    def undo(self, found: Probabilities) -> Probabilities:
        """The answer to a turned sample, on the grid that it had before."""
        return found if self == Turn() else found.arranged(self.flipped, self.order)


def is_oblique_stack(geometry: Geometry, plan: Plan) -> bool:
    """By the plan's bounds, if it has any."""
    step = plan.oblique_stacks
    return step is not None and geometry.is_stack(step.min_ratio) and geometry.tilt > step.min_degrees


def best_turn(sample: Sample, plan: Plan, logits: Logits) -> Turn:
    """For an oblique stack. Unless another way is clearly better, it stays as its header has it."""
    if (step := plan.oblique_stacks) is None or plan.network_input.any_orientation:
        return Turn()
    chosen = (np.linspace(0.25, 0.75, step.trial_slices) * len(sample.images)).astype(int)
    turns = [Turn(*each) for each in product(((0, 1, 2), (0, 2, 1)), ((), (1,), (2,), (1, 2)))]
    found = {each: through(View(), Look(), each.apply(sample), plan, logits, chosen).findings() for each in turns}
    found[Turn()] *= step.turn_gain
    return max(found, key=found.__getitem__)
