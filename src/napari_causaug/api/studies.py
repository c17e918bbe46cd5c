"""Measuring a cohort, and reporting on it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_causaug.api.scoring import check_same_scan
from napari_causaug.data.case import Case
from napari_causaug.data.dataset import is_dataset
from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.evaluation.mask_sets import MaskSet, match_cases, open_masks
from napari_causaug.evaluation.metrics import compare
from napari_causaug.gate import Gate
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.overlay import overview
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.card import Card
from napari_causaug.inference.model import READY_FOLDER, SUFFIX, Model
from napari_causaug.project.project import Project
from napari_causaug.study.cohort import NO_MASK, Cohort
from napari_causaug.study.measurements import Measurement, measure_mask
from napari_causaug.study.table import check_table_name, write_table

_log = logging.getLogger(__name__)


def _open(source: Project | str | Path, masks: str | Path | None) -> Cohort:
    return Cohort.open(source.folder if isinstance(source, Project) else Path(source), Path(masks) if masks else None)


def _tell(problems: Sequence[tuple[Case, str]], cohort: Cohort, *, nothing_worked: bool) -> None:
    if nothing_worked:
        raise CausaugError(next(cause for _, cause in problems if cause != NO_MASK))
    for case, cause in problems:
        if cause != NO_MASK:
            _log.warning(f"Left out {case.name}: {cause}")
    if bare := sum(cause == NO_MASK for _, cause in problems):
        _log.info(f"{bare} of {len(cohort.dataset.cases)} cases have no mask.")


def measure(
    source: Project | str | Path,
    output: str | Path | None = None,
    *,
    masks: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Measurement]:
    """A row for each case and structure. A case that has no mask, or cannot be read, gets one row that says so.

    Args:
        source: A dataset or a project; with `masks`, any folder of scans.
        output: A .csv or .xlsx file to write the rows to.
        masks: The folder into which `segment` wrote the masks of these scans.
        overwrite: Replace an output that is not an unchanged table of this source. Never an input.
        progress: Called as the work goes on.
    """
    cohort = _open(source, masks)
    gate, rows, problems = Gate("table", cohort.inputs, overwrite=overwrite), list[Measurement](), []
    if output:
        check_table_name(Path(output))
        gate.check(Path(output), source=cohort.source)
    for number, case, found in cohort.each(lambda case, *pair: measure_mask(case.name, *pair), progress):
        if isinstance(found, str):
            problems.append((case, found))
        own = [Measurement(case=case.name, remark=found)] if isinstance(found, str) else found
        rows += [replace(row, number=number) for row in own]
    _tell(problems, cohort, nothing_worked=len(problems) == len(cohort.dataset.cases))
    if output:
        with gate.writing(Path(output), cohort.source) as draft:
            write_table(draft, rows)
    return rows


def report(
    source: Project | str | Path,
    output: str | Path,
    *,
    masks: str | Path | None = None,
    truth: str | Path | None = None,
    model: str | Path | None = None,
    names: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> None:
    """Write one self-contained HTML file: sizes, outliers, overlays, a methods paragraph, and any scores.

    Args:
        source: A dataset or a project; with `masks`, any folder of scans.
        output: The .html file.
        masks: The folder into which `segment` wrote the masks of these scans.
        truth: True masks to score against: a folder, a dataset or a project. With `masks`, those of `source`.
        model: The file of the model that made the masks, unless it is a ready one or the project's own.
        names: Show the cases' names, which may be patients'. Without this they go by number.
        overwrite: Replace an output that is not an unchanged report on this source. Never an input.
        progress: Called as the work goes on.
    """
    from napari_causaug.study.report import PICTURE_SIDE, Entry, data_url, report_html  # Slow to import.

    cohort, output, given = _open(source, masks), Path(output), Model.load(model) if model else None
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise CausaugError(f"{output} is no report's name; end it with .html.")
    gate = Gate("report", cohort.inputs, overwrite=overwrite)
    gate.check(output, source=cohort.source)
    truths, true_names = _truths(cohort, Path(truth) if truth else None)

    def entry(case: Case, scan: Scan, mask: Mask) -> partial[Entry]:
        rows, pictures = measure_mask(case.name, scan, mask), list(map(data_url, overview(scan, mask, PICTURE_SIDE)))
        colors = {
            each.name: each.color for each, row in zip(mask.structures, rows, strict=False) if row.mean is not None
        }
        made = partial(Entry, case=case, rows=rows, pictures=pictures, colors=colors)
        if not (truths and case.name in true_names):
            return made
        try:
            check_same_scan(mask, true := truths.read(true_names[case.name]))
            true = truths.completed(true, mask)
            return partial(made, scores=compare(mask, true, ignore=truths.ignore(true)))
        except CausaugError as error:
            return partial(made, problem=str(error))

    entries = []
    for number, case, made in cohort.each(entry, progress):
        own = Entry(number, case, problem=made) if isinstance(made, str) else made(number)
        entries.append(replace(own, rows=[replace(row, number=number) for row in own.rows]))
    problems = [(each.case, each.problem) for each in entries if each.problem]
    _tell(problems, cohort, nothing_worked=not any(each.rows for each in entries))
    if truths and not any(each.scores for each in entries):
        raise CausaugError(f"{truths.name} shares no structure's name with these masks, or cannot be read.")
    cards = _cards([row for each in entries for row in each.rows], cohort.source, given)
    with gate.writing(output, cohort.source) as draft:
        draft.write_text(report_html(entries, cards, names=names), encoding="utf-8")


def _truths(cohort: Cohort, named: Path | None) -> tuple[MaskSet | None, dict[str, str]]:
    """The true masks, and for each case that has one, its name among them."""
    own = cohort.source if cohort.masks and (Project.is_at(cohort.source) or is_dataset(cohort.source)) else None
    if not (folder := named or own):
        return None, {}
    if not folder.exists():
        raise CausaugError(f"{folder} does not exist.")
    truths = open_masks(folder, several=True, true=True, ignore_identity=False)
    if not (named or truths.cases):
        return None, {}
    cases = {case.name: case.whole_mask for case in cohort.dataset.cases if case.mask}
    matches, _ = match_cases(MaskSet(str(cohort.source), cases), truths, all_of_them=False)
    if named and not matches:
        raise CausaugError(f"{folder} has no mask with the name of a case of {cohort.source}.")
    return truths if matches else None, {case: true for true, case in matches.items()}


def _cards(rows: Iterable[Measurement], source: Path, given: Model | None) -> Mapping[str, Card]:
    """By the name that masks give their model. A model of that name with other structures is another one."""
    predicted: dict[str, set[str]] = {}
    for row in (row for row in rows if row.model):
        predicted.setdefault(row.model, set()).add(row.structure)
    if given and given.path.stem not in predicted:
        raise CausaugError(f"No mask here was made by {given.path.stem}.")
    cards, folders = {}, [*([Project(source).models] if Project.is_at(source) else []), READY_FOLDER]
    for name, structures in predicted.items():
        files = [path for folder in folders for path in folder.glob(f"*{SUFFIX}") if path.stem == name]
        with suppress(CausaugError, IndexError):
            card = (given if given and given.path.stem == name else Model.load(files[0])).card
            if structures & {each.name for each in card.structures}:
                cards[name] = card
        if name not in cards:
            _log.info(f"The methods paragraph lacks the training of {name}; name its file with --model.")
    return cards
