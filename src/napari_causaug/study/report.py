"""One self-contained HTML file on a cohort.

A case's name may be a patient's, and so may any part of a path. So cases go by number, unless the user asks for names.
"""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from napari_causaug.data.case import Case
from napari_causaug.evaluation.metrics import Agreement
from napari_causaug.evaluation.score import METRICS
from napari_causaug.grouping import group_by
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.inference.card import Card
from napari_causaug.study import plots
from napari_causaug.study.cohort import REJECTED
from napari_causaug.study.measurements import Measurement
from napari_causaug.study.methods import methods_paragraph
from napari_causaug.study.plots import Plot, Point
from napari_causaug.study.statistics import Mean, limits_of_agreement, outliers

PICTURE_SIDE = 224
_MIN_FOR_AGREEMENT = 3


@dataclass(frozen=True)
class Entry:
    """All that a report holds of one case."""

    number: int
    case: Case
    rows: Sequence[Measurement] = ()
    pictures: Sequence[str] = ()
    """As `data_url` gives them."""
    colors: Mapping[str, str] | None = None
    scores: Sequence[Agreement] = ()
    problem: str = ""
    """Why it is not measured, or not scored."""


def data_url(picture: Array) -> str:
    """An RGB picture, to embed."""
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, "WEBP", quality=80, method=2)
    return f"data:image/webp;base64,{base64.b64encode(stream.getvalue()).decode()}"


def _nameless(entry: Entry) -> str:
    """Its problem without any path or name: the sentence's own words are kept only where it is of a known kind."""
    kinds = (
        "It has no mask",
        REJECTED,
        "is cut short, damaged or not [a-zA-Z -]+",
        "does not exist",
        "permission denied",
        "does not fit in this computer's free memory",
        "was made on another scan",
        "belongs to another patient",
    )
    if found := re.search("|".join(kinds), entry.problem):
        cause = found[0]
        return f"{cause}." if cause[0].isupper() else f"A file {'cannot be read: ' * cause.startswith('perm')}{cause}."
    return "Its scan and its masks cannot be read, or do not fit each other; the command's own output says why."


def _sizes(rows: Sequence[Measurement]) -> list[dict[str, object]]:
    """For each structure and unit, the sizes' summary and their plot."""
    found = []
    for (name, unit), own in group_by(
        (each for each in rows if each.size), lambda each: (each.structure, each.size and each.size[1])
    ).items():
        sizes = [each.size[0] for each in own if each.size]
        points = [
            Point(each.number, size, each.number, bool(far), bool(each.cut_off))
            for each, size, far in zip(own, sizes, outliers(sizes), strict=True)
        ]
        quartiles = np.percentile(sizes, (25, 50, 75)).tolist()
        plot = Plot.of(name, "Case", str(unit), points, {"median": quartiles[1]})
        found.append({"name": name, "unit": unit, "sizes": sizes, "quartiles": quartiles, "plot": plot})
    return found


def _agreement(entries: Sequence[Entry]) -> list[dict[str, object]]:
    """For each structure and unit, the scores' means and the Bland-Altman plot of its sizes."""
    found = []
    pairs = [(entry, each) for entry in entries for each in entry.scores]
    for (name, unit, size_unit), own in group_by(pairs, lambda p: (p[1].structure, p[1].unit, p[1].size_unit)).items():
        subjects = [entry.case.subject for entry, _ in own]
        differences, plot = [each.size - each.true_size for _, each in own], None
        if len(own) >= _MIN_FOR_AGREEMENT:
            low, bias, high = limits_of_agreement(differences)
            points = [
                Point((each.size + each.true_size) / 2, change, entry.number, not low <= change <= high)
                for (entry, each), change in zip(own, differences, strict=True)
            ]
            lines = {"upper limit": high, "bias": bias, "lower limit": low}
            plot = Plot.of(name, f"Mean of both, {size_unit}", f"Mask less reference, {size_unit}", points, lines)
        found.append(
            {
                "name": name,
                "unit": unit,
                "count": len(own),
                "faults": [each.fault for _, each in own],
                "means": [Mean.of([getattr(each, key) for _, each in own], subjects) for key in METRICS],
                "plot": plot,
            }
        )
    return found


def _figure(value: float) -> str:
    """Three digits, and never an exponent."""
    return np.format_float_positional(value, max(3, len(f"{abs(value):.0f}")), fractional=False, trim="-")


def report_html(entries: Sequence[Entry], cards: Mapping[str, Card], *, names: bool) -> str:
    """The whole page."""
    rows = [row for entry in entries for row in entry.rows]
    sizes, agreement = _sizes(rows), _agreement(entries)
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["figure"] = _figure
    plotted = [(each["name"], plot) for each in sizes if isinstance(plot := each["plot"], Plot)]
    return pages.get_template("report.html").render(
        entries=entries,
        names=names,
        problems=[(each, each.problem if names else _nameless(each)) for each in entries if each.problem],
        sizes=sizes,
        outliers={(point.number, name) for name, plot in plotted for point in plot.points if point.is_outlier},
        agreement=agreement,
        methods=methods_paragraph(rows, cards, scored=bool(agreement)),
        low_quality=LOW_QUALITY,
        page=plots,
    )
