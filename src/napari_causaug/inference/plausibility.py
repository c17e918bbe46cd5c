"""Saying when a result is unlike the masks that its model learned from."""

from napari_causaug.data.sample import Sample
from napari_causaug.inference.card import Card


def check_sizes(sample: Sample, card: Card) -> tuple[str, ...]:
    """Sentences about a prediction, if the plan asks for them. Organs are expected, and lesions are not."""
    if (step := card.plan.quality) is None or sample.probabilities is None:
        return ()
    classes = sample.probabilities.ranking().classes
    names = [each.name for each in card.structures]
    if not classes.any():
        return (f"This scan does not seem to show what the model knows ({', '.join(names)}).",)
    if len(classes) == 1:
        return ()
    missing, odd = [], []
    for index, name in enumerate(names, 1):
        prior, region = card.plan.prior(name), classes == index
        if not region.any():
            missing += [name] if prior.one_piece else []
        elif sample.has_size and prior.one_piece and prior.smallest_ml and prior.largest_ml:
            ml, whole = region.sum() * sample.spacing.prod() / 1000, not region[[0, -1]].any()
            if ml > step.max_share * prior.largest_ml or (whole and ml < step.min_share * prior.smallest_ml):
                odd.append(
                    f"Check the {name}: its size is far from the {prior.smallest_ml:.0f} to {prior.largest_ml:.0f} "
                    "mL of the training masks."
                )
    return (*([f"Not found: {', '.join(missing)}. Check that the scan reaches that far."] if missing else []), *odd)
