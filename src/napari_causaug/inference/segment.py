"""From a scan to its mask."""

from dataclasses import dataclass, field, replace

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.errors import CausaugError, Progress, part_of, silent
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid
from napari_causaug.inference.model import Model
from napari_causaug.inference.oblique import Turn, best_turn, is_oblique_stack
from napari_causaug.inference.pipeline import infer, refine
from napari_causaug.inference.plausibility import warnings_on
from napari_causaug.inference.quality import estimate_quality
from napari_causaug.plan.plan import Plan

MAX_WORKING_BYTES = 4 * 2**30
_WORKING_BYTES_PER_VOXEL = 12


@dataclass(frozen=True, eq=False)
class Prediction:
    """A predicted mask, and how sure the model was of it."""

    mask: Mask
    grid: SliceGrid
    certainty: Array = field(repr=False)
    """uint8 on `grid`: the probability of the likeliest class."""
    turn: str = ""
    """How the scan seems to be the wrong way round, if it does."""

    def uncertainty(self) -> Array:
        """uint8 on `grid`: 0 where one class is certain, and 255 where two are level."""
        return np.asarray(np.minimum(255 - self.certainty, 127) * 2)


def grid_for(scan: Scan, plan: Plan) -> SliceGrid:
    """That on which a model with this plan segments `scan`."""
    is_oblique = is_oblique_stack(scan.geometry, plan)
    grid = SliceGrid.of(scan, replace(plan.slicing, plane="acquired") if is_oblique else plan.slicing)
    if np.prod(grid.shape, dtype=float) * _WORKING_BYTES_PER_VOXEL > MAX_WORKING_BYTES:
        extent = " x ".join(f"{length:.0f}" for length in grid.spacing * grid.shape)
        raise CausaugError(
            f"{scan.path or 'The scan'} spans {extent} mm, too much for this model; check its voxel size, or crop it."
        )
    return grid


def predict(scan: Scan, model: Model, progress: Progress = silent) -> Prediction:
    """Slice `scan` by the model's plan, run the pipeline, and put the result on the scan's own grid."""
    card = model.card
    grid, is_oblique = grid_for(scan, card.plan), is_oblique_stack(scan.geometry, card.plan)
    progress(0, "Slicing")
    sample = Sample.of(scan, grid)
    turn = best_turn(sample, card.plan, model.logits) if is_oblique else Turn()
    sample = infer(turn.apply(sample), card.plan, model.logits, part_of(progress, 0.1, 0.8))
    progress(0.8, "Post-processing")
    sample = refine(sample, card.plan, card.structures)
    assert sample.probabilities is not None
    ranking = sample.probabilities.ranking()
    estimate = estimate_quality(sample, ranking.classes, card, model.logits, upright=not is_oblique)
    notes = scan.notes + warnings_on(sample, ranking.classes, estimate, card)
    if (found := turn.undo(sample.probabilities)) is not sample.probabilities:
        ranking = found.ranking()
    labels = grid.restore_labels(found, ranking, [each.value for each in card.structures])
    ceilings = card.quality_ceilings.get(scan.id, {})
    quality = {i: min(own, ceilings.get(card.structures[i - 1].name, own)) for i, own in estimate.dice.items()}
    made = scan.provenance(
        {
            each.value: Authorship("predicted", model.path.stem, quality=quality.get(index))
            for index, each in enumerate(card.structures, 1)
        }
    )
    mask = Mask(labels, scan.geometry, card.structures, notes=notes, provenance=made, scan_path=scan.path)
    return Prediction(mask, grid, ranking.best, estimate.turn)
