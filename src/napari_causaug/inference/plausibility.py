"""Saying when a result is unlike the masks that its model learned from."""

from napari_causaug.imaging.geometry import Array
from napari_causaug.inference.card import Card
from napari_causaug.plan.plan import ShapePrior

_TOO_SMALL, _TOO_LARGE = 0.5, 1.8


def doubts(classes: Array, spacing: Array, card: Card, *, has_size: bool) -> tuple[str, ...]:
    """Sentences about a prediction's (slice, row, column) classes. Organs are expected, and lesions are not."""
    names = [each.name for each in card.structures]
    if not classes.any():
        return (f"This scan does not seem to show what the model knows ({', '.join(names)}).",)
    if len(classes) == 1:
        return ()
    missing, odd = [], []
    for index, name in enumerate(names, 1):
        prior, region = card.habits.get(name, ShapePrior()), classes == index
        if not region.any():
            missing += [name] if prior.one_piece else []
        elif has_size and prior.one_piece and prior.smallest_ml and prior.largest_ml:
            ml, whole = region.sum() * spacing.prod() / 1000, not region[[0, -1]].any()
            if ml > _TOO_LARGE * prior.largest_ml or (whole and ml < _TOO_SMALL * prior.smallest_ml):
                odd.append(
                    f"Check the {name}: its size is far from the {prior.smallest_ml:.0f} to {prior.largest_ml:.0f} "
                    "mL of the training masks."
                )
    return (*([f"Not found: {', '.join(missing)}. Check that the scan reaches that far."] if missing else []), *odd)
