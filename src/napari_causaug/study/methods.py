"""The paragraph of a paper that says how the masks and figures were made."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from statistics import fmean

from napari_causaug.inference.card import Card
from napari_causaug.study.measurements import Measurement


def _of_model(card: Card) -> str:
    made, slicing = card.training, card.plan.slicing
    styles = made.get("style")
    styled = f" with the style {' and '.join(map(str, styles))}" if isinstance(styles, list) and styles else ""
    source = " (Chen et al., WACV 2025)" * (made.get("method") == "causal")
    pixels = f"at {slicing.pixel_mm:.2g} mm" if slicing.pixel_mm else f"at {slicing.span} pixels across"
    start = f""", starting from the model "{made["parent"]}",""" if "parent" in made else ""
    text = (
        f"It is a 2D U-Net that segments {slicing.plane} slices {pixels}. It was trained{start} for "
        f"{made.get('steps')} steps by the method {made.get('method')}{source}{styled}, on {card.data}."
    )
    scores = [f"{fmean(own.values()):.1f} on {subjects}" for subjects, own in card.scores.items() if own]
    text += f" Its mean Dice score, in percent, was {'; '.join(scores)}." if scores else ""
    return text + (f" Its data are from {card.credit}." if card.credit else "")


def methods_paragraph(rows: Sequence[Measurement], cards: Mapping[str, Card], *, scored: bool) -> str:
    """`cards` are those of the models that could be found, by name."""
    made = [each for each in rows if each.made_by]

    def cases(chosen: Sequence[Measurement]) -> str:
        count = len({each.number for each in chosen})
        return f"{count} scan{'s' * (count != 1)}"

    parts = [f"Structures were measured in {cases(made)} with napari-causaug {version('napari-causaug')}."]
    for name in dict.fromkeys(each.model for each in made if each.made_by == "predicted"):
        own = [each for each in made if each.made_by == "predicted" and each.model == name]
        model = f'the model "{name}"' if name else "a model"
        parts.append(f"Masks of {cases(own)} were predicted by {model}.")
        parts += [_of_model(cards[name])] if name in cards else []
        parts.append(
            f"Its masks were edited in {cases([each for each in own if each.edited])}, and approved by a person in "
            f"{cases([each for each in own if each.approved])}."
        )
    ways = {"drawn": "drawn", "clicked": "made interactively, with the click model", "imported": "imported"}
    for way, words in ways.items():
        if own := [each for each in made if each.made_by == way]:
            parts.append(f"Masks of {cases(own)} were {words}.")
    parts.append(
        "Sizes are voxel counts on each scan's own grid. A size over 1.5 interquartile ranges beyond a quartile was "
        "marked as an outlier."
    )
    if scored:
        parts.append(
            "Masks were compared with reference masks by the Dice score, the 95th percentile Hausdorff distance and "
            "the surface Dice score at 2 mm. A missed or false structure scored 0, with the image's diagonal as its "
            "distance. The 95% confidence intervals are from 2,000 bootstrap samples of subjects, and limits of "
            "agreement are the mean difference plus and minus 1.96 standard deviations."
        )
    return " ".join(parts)
