"""One report on several models and one test set: a table, every case's scores, and a picture."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from statistics import fmean, pstdev

import numpy as np
from PIL import Image, ImageDraw

from napari_causaug.data.case import Dataset
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.evaluation.mask_sets import MaskSet
from napari_causaug.evaluation.metrics import Agreement, compare
from napari_causaug.evaluation.score import PENALTY
from napari_causaug.evaluation.value_pairs import ValuePairs
from napari_causaug.files import write_csv
from napari_causaug.gate import Gate
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.naming import counterpart
from napari_causaug.imaging.overlay import cut, overlay, write_sheet
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Plane
from napari_causaug.inference.model import Model
from napari_causaug.inference.segment import predict

_PICTURED_CASES = 4
_TILE = 224
_FILES = ("report.md", "cases.csv", "examples.png")

Runs = Sequence[Sequence[Agreement]]
"""All cases' scores, for each seed."""


def check_report(folder: Path, test: Dataset, *, overwrite: bool = False) -> Gate:
    """Refuse, before any training, unless the report may be written; the gate is for `write_report`."""
    gate = Gate("report", [path for case in test.cases for path in (case.scan, case.mask)], overwrite=overwrite)
    gate.check(*(folder / name for name in _FILES))
    if not any(case.is_ground_truth for case in test.cases):
        raise CausaugError("No test case has a drawn or approved mask; test on others.")
    return gate


def write_report(
    folder: Path, files: Mapping[str, Sequence[Path]], test: Dataset, progress: Progress, gate: Gate | None = None
) -> str:
    """Write report.md, cases.csv and examples.png, and return the report."""
    gate = gate or check_report(folder, test)
    models = {label: [Model.load(path) for path in paths] for label, paths in files.items()}
    found: dict[str, list[list[Agreement]]] = {label: [[] for _ in runs] for label, runs in models.items()}
    rows: list[Sequence[object]] = [("method", "seed", "case", *(each.name for each in fields(Agreement)))]
    tiles, cases = list[list[Array]](), [case for case in test.cases if case.is_ground_truth]
    truths, by_value = MaskSet.of_dataset("The test set", test), ValuePairs()
    for done, case in enumerate(cases):
        progress(done / len(cases), f"Scoring scan {done + 1} of {len(cases)}")
        scan = case.read()
        truth, shown = truths.named(case.read_mask(scan)), dict[str, Mask]()
        for label, runs in models.items():
            for model, scores in zip(runs, found[label], strict=True):
                prediction = predict(scan, model)
                shown.setdefault(label, prediction.mask)
                whole = truths.completed(truth, prediction.mask)
                own = compare(prediction.mask, whole, ignore=test.ignore)
                by_value.add(prediction.mask, whole, test.ignore)
                scores += own
                rows += [(label, model.card.training.get("seed"), case.name, *vars(each).values()) for each in own]
        if done % -(-len(cases) // _PICTURED_CASES) == 0:
            tiles.append(_tiles(scan, truth, shown, prediction.grid.plane))
    if len(rows) == 1:
        raise CausaugError("The test masks and the models share no structure's name.")
    notes = "".join(f"\n{_plain(note)}\n" for note in (*truths.notes, *by_value.check(truths.name)))
    text = _markdown(found, models, len(cases)) + notes
    report, table, picture = (folder / name for name in _FILES)
    gate.check(report, table, picture)
    with gate.writing(table) as draft:
        write_csv(draft, rows)
    with gate.writing(picture) as draft:
        write_sheet(draft, tiles)
    with gate.writing(report) as draft:
        draft.write_text(f"{text}\n![Examples, from the first seed]({picture.name})\n", encoding="utf-8")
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


def _values(scores: Sequence[Agreement], metric: str) -> dict[str, list[float]]:
    values = defaultdict(list)
    for each in scores:
        values[each.structure].append(getattr(each, metric))
    return values


def _spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.1f} ± {pstdev(values):.1f}" if values else "-"


def _plain(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*_`!&])", r"\\\1", " ".join(text.split()))


def _table(rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(_plain, row)) for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in (cells[0], ["---"] * len(cells[0]), *cells[1:]))


def _markdown(found: Mapping[str, Runs], models: Mapping[str, Sequence[Model]], cases: int) -> str:
    everything = [each for runs in found.values() for scores in runs for each in scores]
    names = list(dict.fromkeys(each.structure for each in everything))
    text = f"# Comparison on {cases} scans\n\n"
    text += "For a structure, ± is the deviation over cases and seeds; for the mean, over seeds.\n"
    text += f"Missed and false structures are summed over seeds. {PENALTY}\n"
    for metric, title in (("dice", "Dice"), ("hd95", f"HD95 in {everything[0].unit}")):
        rows = [["method", *names, "mean", "missed", "false", "seeds", "steps", "minutes"]]
        for label, runs in found.items():
            pooled = _values([each for scores in runs for each in scores], metric)
            means = [fmean(map(fmean, own.values())) for scores in runs if (own := _values(scores, metric))]
            steps, minutes = (
                fmean(float(str(model.card.training[key])) for model in models[label]) for key in ("steps", "minutes")
            )
            rows.append(
                [
                    label,
                    *(_spread(pooled[name]) for name in names),
                    _spread(means),
                    *(str(sum(each.fault == fault for own in runs for each in own)) for fault in ("missed", "false")),
                    str(len(runs)),
                    f"{steps:.0f}",
                    f"{minutes:.1f}",
                ]
            )
        text += f"\n## {title}\n\n{_table(rows)}"
    return f"{text}\nThe baselines were designed for schedules of hours on a GPU. For research, not for diagnosis.\n"
