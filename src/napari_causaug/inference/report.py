"""One report on several models and one test set: a table, every case's scores, and a picture."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, pstdev

import numpy as np
from PIL import Image, ImageDraw

from napari_causaug.errors import CausaugError, Progress
from napari_causaug.files import write_csv, write_text
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.io import read_mask
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.measures import Agreement, compare
from napari_causaug.imaging.naming import counterpart
from napari_causaug.imaging.overlay import cut, overlay, write_sheet
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Plane
from napari_causaug.inference.model import Model
from napari_causaug.inference.segment import predict
from napari_causaug.project.case import Dataset

_PICTURED_CASES = 4
_TILE = 224

Runs = Sequence[Sequence[Agreement]]
"""All cases' scores, for each seed."""


def write_report(folder: Path, files: Mapping[str, Sequence[Path]], test: Dataset, progress: Progress) -> str:
    """Write report.md, cases.csv and examples.png, and return the report."""
    models = {label: [Model.load(path) for path in paths] for label, paths in files.items()}
    found: dict[str, list[list[Agreement]]] = {label: [[] for _ in runs] for label, runs in models.items()}
    rows: list[Sequence[object]] = [("method", "seed", "case", "structure", "dice", "hd95", "surface_dice", "unit")]
    tiles, cases = list[list[Array]](), [case for case in test.cases if case.mask and case.teaches]
    for done, case in enumerate(cases):
        assert case.mask
        progress(done / len(cases), f"Scoring scan {done + 1} of {len(cases)}")
        scan = case.read()
        truth, shown = read_mask(case.mask, scan), dict[str, Mask]()
        # A project keeps the names of its masks' values.
        truth = replace(
            truth,
            structures=tuple(
                each if each.has_name else counterpart(each, test.structures) or each for each in truth.structures
            ),
        )
        for label, runs in models.items():
            for model, scores in zip(runs, found[label], strict=True):
                prediction = predict(scan, model)
                shown.setdefault(label, prediction.mask)
                own = compare(prediction.mask, truth, ignore=test.ignore)
                scores += own
                rows += [(label, model.card.training.get("seed"), case.name, *vars(each).values()) for each in own]
        if done % -(-len(cases) // _PICTURED_CASES) == 0:
            tiles.append(_tiles(scan, truth, shown, prediction.grid.plane))
    if len(rows) == 1:
        raise CausaugError("The test masks and the models share no structure's name.")
    text = _markdown(found, models, len(cases))
    write_csv(folder / "cases.csv", rows)
    write_sheet(folder / "examples.png", tiles)
    write_text(folder / "report.md", f"{text}\n![Examples, from the first seed](examples.png)\n")
    return text


def _tiles(scan: Scan, truth: Mask, shown: Mapping[str, Mask], plane: Plane) -> list[Array]:
    image, classes = cut(scan, [truth, *shown.values()], plane, _TILE)
    known = next(iter(shown.values())).structures
    colours = [[counterpart(each, known) or each for each in truth.structures], *[known] * len(shown)]
    tiles = []
    for title, labels, structures in zip(["truth", *shown], classes, colours, strict=True):
        picture = Image.fromarray(overlay(image, labels, structures))
        ImageDraw.Draw(picture).text((4, 2), title, "yellow", font_size=13, stroke_width=2, stroke_fill="black")
        tiles.append(np.asarray(picture))
    return tiles


def _values(scores: Sequence[Agreement], measure: str) -> dict[str, list[float]]:
    values = defaultdict(list)
    for each in scores:
        if getattr(each, measure) is not None:
            values[each.structure].append(getattr(each, measure))
    return values


def _spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.1f} ± {pstdev(values):.1f}" if values else "-"


def _table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[re.sub(r"([\\|<>\[\]*_`!&])", r"\\\1", " ".join(cell.split())) for cell in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in (cells[0], ["---"] * len(cells[0]), *cells[1:]))


def _markdown(found: Mapping[str, Runs], models: Mapping[str, Sequence[Model]], cases: int) -> str:
    everything = [each for runs in found.values() for scores in runs for each in scores]
    names = list(dict.fromkeys(each.structure for each in everything))
    text = f"# Comparison on {cases} scans\n\n"
    text += "For a structure, ± is the deviation over cases and seeds; for the mean, over seeds.\n"
    for measure, title in (
        ("dice", "Dice"),
        ("hd95", f"HD95 in {everything[0].unit}, where both masks have the structure"),
    ):
        rows = [["method", *names, "mean", "seeds", "steps", "minutes"]]
        for label, runs in found.items():
            pooled = _values([each for scores in runs for each in scores], measure)
            means = [fmean(map(fmean, own.values())) for scores in runs if (own := _values(scores, measure))]
            steps, minutes = (
                fmean(float(str(model.card.training[key])) for model in models[label]) for key in ("steps", "minutes")
            )
            rows.append(
                [
                    label,
                    *(_spread(pooled[name]) for name in names),
                    _spread(means),
                    str(len(runs)),
                    f"{steps:.0f}",
                    f"{minutes:.1f}",
                ]
            )
        text += f"\n## {title}\n\n{_table(rows)}"
    return f"{text}\nThe baselines were designed for schedules of hours on a GPU. For research, not for diagnosis.\n"
