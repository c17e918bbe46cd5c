"""From a scan to its mask."""

from dataclasses import dataclass, field

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.errors import CausaugError, Progress, part_of, silent
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid
from napari_causaug.inference.model import Model
from napari_causaug.inference.pipeline import infer, refine
from napari_causaug.inference.plausibility import check_sizes

MAX_WORKING_BYTES = 4 * 2**30
_WORKING_BYTES_PER_VOXEL = 12


@dataclass(frozen=True, eq=False)
class Prediction:
    """A predicted mask, and how sure the model was of it."""

    mask: Mask
    grid: SliceGrid
    certainty: Array = field(repr=False)
    """uint8 on `grid`: the probability of the likeliest class."""

    def uncertainty(self) -> Array:
        """uint8 on `grid`: 0 where one class is certain, and 255 where two are level."""
        return np.asarray(np.minimum(255 - self.certainty, 127) * 2)


def predict(scan: Scan, model: Model, progress: Progress = silent) -> Prediction:
    """Slice `scan` by the model's plan, run the pipeline, and put the result on the scan's own grid."""
    card = model.card
    grid = SliceGrid.of(scan, card.plan.slicing)
    if np.prod(grid.shape, dtype=float) * _WORKING_BYTES_PER_VOXEL > MAX_WORKING_BYTES:
        extent = " x ".join(f"{length:.0f}" for length in grid.spacing * grid.shape)
        raise CausaugError(
            f"{scan.path or 'The scan'} spans {extent} mm, too much for this model; check its voxel size, or crop it."
        )
    progress(0, "Slicing")
    sample = infer(Sample.of(scan, grid), card.plan, model.logits, part_of(progress, 0.1, 0.8))
    progress(0.8, "Post-processing")
    sample = refine(sample, card.plan, card.structures)
    assert sample.probabilities is not None
    ranking = sample.probabilities.ranking()
    labels = grid.restore_labels(sample.probabilities, ranking, [each.value for each in card.structures])
    notes = scan.notes + check_sizes(sample, card)
    made = scan.provenance({each.value: Authorship("predicted", model.path.stem) for each in card.structures})
    mask = Mask(labels, scan.geometry, card.structures, notes=notes, provenance=made, scan_path=scan.path)
    return Prediction(mask, grid, ranking.best)
