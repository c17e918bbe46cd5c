"""Saying when a result is unlike the masks that its model learned from."""

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.regions import bounding_boxes
from napari_causaug.inference.card import Card
from napari_causaug.inference.quality import Estimate

_MAX_NAMED = 8


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def warnings_on(sample: Sample, classes: Array, estimate: Estimate, card: Card) -> tuple[str, ...]:
    """Sentences about a prediction, if the plan asks for them. Organs are expected, and lesions are not."""
    if (step := card.plan.quality) is None:
        return ()
    if estimate.turn:
        return (f"This scan seems to be {estimate.turn}; check its orientation before you trust any side of the mask.",)
    names, boxes = [each.name for each in card.structures], bounding_boxes(classes)
    if not boxes:
        return (f"This scan does not seem to show what the model knows ({_listed(names)}).",)
    if len(classes) == 1:
        return ()
    missing, odd = [], []
    for index, name in enumerate(names, 1):
        prior = card.plan.prior(name)
        if not (box := boxes.get(index)):
            missing += [name] if prior.one_piece else []
        elif sample.has_size and prior.one_piece and prior.smallest_ml and prior.largest_ml:
            ml = np.count_nonzero(classes[box] == index) * sample.spacing.prod() / 1000
            whole = box[0].start > 0 and box[0].stop < len(classes)
            # One volume, or a few that happen to agree, say nothing of how much sizes vary.
            middle = (prior.smallest_ml * prior.largest_ml) ** 0.5
            least, most = (
                min(prior.smallest_ml, middle / step.min_spread),
                max(prior.largest_ml, middle * step.min_spread),
            )
            if ml > step.max_share * most or (whole and ml < step.min_share * least):
                odd.append(name)
    notes = [f"Not found: {_listed(missing)}. Check that the scan reaches that far."] if missing else []
    return (*notes, *([f"Check the {_listed(odd)}: the size is far from those in the training masks."] if odd else []))
