"""From a scan to its mask."""

from dataclasses import dataclass, field

import numpy as np

from napari_causaug.errors import CausaugError, Progress, part_of, silent
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask, label_type
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid
from napari_causaug.inference.cleanup import clean
from napari_causaug.inference.model import Model
from napari_causaug.inference.plausibility import doubts
from napari_causaug.inference.predict import lead, likeliest, probabilities

MAX_WORKING_BYTES = 4 * 2**30


@dataclass(frozen=True, eq=False)
class Prediction:
    mask: Mask
    grid: SliceGrid
    odds: Array = field(repr=False)
    """uint8 (class, slice, row, column) on `grid`."""

    def doubt(self) -> Array:
        """uint8 on `grid`: 0 where one class is certain, and 255 where two are level."""
        return np.asarray(np.minimum(255 - self.odds.max(axis=0), 127) * 2)


def predict(scan: Scan, model: Model, progress: Progress = silent) -> Prediction:
    card = model.card
    grid = SliceGrid.of(scan, card.slicing)
    if np.prod(grid.shape, dtype=float) * (len(card.structures) + 8) > MAX_WORKING_BYTES:
        extent = " x ".join(f"{length:.0f}" for length in grid.spacing * grid.shape)
        raise CausaugError(
            f"{scan.path or 'The scan'} spans {extent} mm, too much for this model; check its voxel size, or crop it."
        )
    progress(0, "Slicing")
    odds = probabilities(
        model.logits, grid.images(scan), grid.spacing, part_of(progress, 0.1, 0.8), at_once=card.whole_scan
    )
    progress(0.8, "Cleaning up")
    clean(odds, card, grid.spacing, has_size=scan.geometry.has_size)
    leads = ((structure.value, lead(odds, index)) for index, structure in enumerate(card.structures, 1))
    labels = grid.restore_labels(leads, label_type(card.structures))
    notes = scan.notes + doubts(likeliest(odds), grid.spacing, card, has_size=scan.geometry.has_size)
    made = scan.provenance({each.value: Authorship("predicted", model.path.stem) for each in card.structures})
    mask = Mask(labels, scan.geometry, card.structures, notes=notes, provenance=made, scan_path=scan.path)
    return Prediction(mask, grid, odds)
