"""`segment`, `score` and `convert`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from napari_causaug.cli.console import note, print_table, progress_bar
from napari_causaug.cli.options import Output, Overwrite
from napari_causaug.data.pairing import is_mask_folder, words
from napari_causaug.errors import CausaugError
from napari_causaug.evaluation.metrics import TOLERANCE
from napari_causaug.gate import Gate
from napari_causaug.imaging.io import FORMATS, STL, format_of, stem
from napari_causaug.imaging.terms import Modality
from napari_causaug.imaging.writing import mask_files, writable_format, write_mask_through
from napari_causaug.inference.model import Model, Models, ready_models
from napari_causaug.inference.segment import segment_file


def print_sizes(sizes: Mapping[str, float], unit: str, notes: Iterable[str]) -> None:
    """One mask's notes, and its structures' sizes."""
    for text in filter(None, notes):
        note(text)
    print_table((f"  {name}", f"{size:8,.0f} {unit}") for name, size in sizes.items())


def segment(
    *scans: Path,
    output: Output,
    model: str | None = None,
    modality: Modality | None = None,
    series: int | None = None,
    frame: int | None = None,
    on: Literal["here", "background"] = "here",
    processes: int = 1,
    overwrite: Overwrite = False,
) -> None:
    """Write a mask for each scan, on the scan's own grid.

    Args:
        scans: Files, DICOM folders or zips, folders with scans at any depth, or a project.
        output: A file for one scan, whose suffix picks the format. Else a folder, which also gets volumes.csv.
        model: abdomen, lungs or a .causaug file. Without it, X-rays get lungs and all else abdomen.
        modality: What the scans are, if their headers and values mislead.
        series: Which of a DICOM folder's several scans, from 1.
        frame: Which volume of a 4D file, from 1.
        on: background makes a job of the batch, which outlives the terminal.
        processes: Share a batch among this many processes.
    """
    is_file = not output.is_dir() and output.name.lower().endswith(
        tuple(suffix for each in FORMATS for suffix in (*each.suffixes, *each.writes))
    )
    named = Model.load(model) if model else None
    if is_file:
        path, own_modality, notes = _only_scan(scans, output)
        gate = _gate_for_one(path, output, named, overwrite=overwrite)
        with progress_bar() as progress:
            mask = segment_file(
                path, Models(named), progress, modality=modality or own_modality, series=series, frame=frame
            )
            print(*write_mask_through(gate, mask, output, path.resolve()), sep="\n")
        print_sizes(*mask.sizes(), [*notes, *mask.notes])
        return
    from napari_causaug.inference.batch import ScanBatch, raise_failures
    from napari_causaug.project.cohort import find_scans

    found = find_scans(scans, exclude=[output], whole_studies=series is not None)
    batch = ScanBatch(found.items, output, named.path if named else None, modality, series, frame)
    gate = batch.gate(overwrite=overwrite)
    for text in found.notes:
        note(text)
    if on != "here" or processes > 1:
        from napari_causaug.cli.running import carry_out
        from napari_causaug.jobs.segmenting import work_of
        from napari_causaug.plan.settings import Placement

        carry_out([work_of(batch)], Placement.of(on=on, gpus=processes), None, overwrite=overwrite)
        return
    outcomes = []
    with progress_bar() as progress:
        for outcome in batch.run(gate, progress):
            print(outcome.case)
            print_sizes(outcome.sizes, outcome.unit, [*outcome.notes, outcome.error])
            outcomes.append(outcome)
    raise_failures(outcomes, output)


def _only_scan(scans: Sequence[Path], output: Path) -> tuple[Path, Modality | None, list[str]]:
    """Its path, its modality if a project says, and notes. The usual cases need no search, which takes time to load."""
    if len(scans) == 1 and scans[0].is_file() and format_of(scans[0]):
        return scans[0], None, []
    from napari_causaug.imaging.finding import holds_dicom

    if len(scans) == 1 and scans[0].is_dir() and holds_dicom(scans[0]):
        return scans[0], None, []
    from napari_causaug.project.cohort import find_scans

    found = find_scans(scans, whole_studies=True)
    if len(found.items) > 1:
        raise CausaugError(f"{output} is one file, but there are {len(found.items)} scans; name a folder.")
    return found.items[0].path, found.items[0].modality, found.notes


def _gate_for_one(scan: Path, output: Path, model: Model | None, *, overwrite: bool) -> Gate:
    """The user named this very file, so it may replace the prediction for another scan."""
    places = [output]
    if is_mask_folder(output.absolute().parent.name):
        from napari_causaug.data.layouts import true_masks_in

        places += true_masks_in(output.parent).get(words(stem(output)), ())
    if writable_format(output) is STL:
        models = [model] if model else map(Model.load, ready_models())
        places += [path for each in models for path in mask_files(output, each.card.structures)]
    gate = Gate("prediction", [scan, model.path if model else None], overwrite=overwrite)
    gate.check(*dict.fromkeys(places))
    return gate


def score(
    predicted: Path,
    truth: Path,
    /,
    *,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    tolerance: float = TOLERANCE,
    merged: bool = False,
    ignore_identity: bool = False,
) -> None:
    """Dice (0 to 100), HD95 and surface Dice for each case and structure, matched by name.

    Args:
        predicted: A mask, or a folder of masks.
        truth: A mask, a folder of masks with the same names, a dataset or a project.
        as_json: Print JSON, not a table.
        tolerance: Of surface Dice, in mm, or in pixels for pictures.
        merged: Score all structures as one.
        ignore_identity: Also score masks that say that they are of different scans or patients.
    """
    from napari_causaug.evaluation import score as scoring

    scores = scoring.score(predicted, truth, tolerance=tolerance, merged=merged, ignore_identity=ignore_identity)
    if as_json:
        print(json.dumps(scores.as_json(), indent=2))
        return
    for text in scores.notes:
        note(text)
    counts = {"missed": scores.count("missed"), "false": scores.count("false")}
    rows = [
        (case, each.structure, vars(each), str(each.fault)) for case, found in scores.cases.items() for each in found
    ]
    rows += [
        ("mean", name, means, ", ".join(f"{own[name]} {fault}" for fault, own in counts.items() if name in own))
        for name, means in scores.structures.items()
        if len(scores.cases) > 1 and not merged
    ]
    units = " or ".join(sorted({each.unit for found in scores.cases.values() for each in found}))
    cells = [
        (case, name, *("-" if row[key] is None else f"{row[key]:.1f}" for key in scoring.MEASURES), remark)
        for case, name, row, remark in [*rows, ("mean", "all", scores.mean, "")]
    ]
    print_table([("case", "structure", "Dice", f"HD95 {units}", "surface Dice", ""), *cells])
    missed, false = (sum(own.values()) for own in counts.values())
    if missed or false:
        scored = sum(map(len, scores.cases.values()))
        print(f"Of {scored} scored structures, {missed} missed and {false} false. {scoring.PENALTY}")


def convert(
    source: Path,
    target: Path,
    /,
    *,
    scan: Path | None = None,
    series: int | None = None,
    frame: int | None = None,
    ignore_identity: bool = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a scan or a mask in another format.

    Args:
        source: A scan or a mask.
        target: Ends in .nii.gz, .nrrd, .mha, .png or .tif; for a mask also .seg.nrrd, .dcm (DICOM-SEG),
            .rtstruct.dcm, .stl or .csv.
        scan: The scan of a mask, whose grid it then takes. DICOM-SEG and RTSTRUCT need the DICOM series here.
        series: Which of a DICOM folder's several scans, from 1.
        frame: Which volume of a 4D file, from 1.
        ignore_identity: Put the mask on --scan even if it says that it is of another patient.
    """
    from napari_causaug.imaging import convert as converting
    from napari_causaug.project.sources import read_mask

    written, notes = converting.convert(
        source,
        target,
        scan=scan,
        series=series,
        frame=frame,
        overwrite=overwrite,
        read_mask=partial(read_mask, ignore_identity=ignore_identity),
    )
    for text in notes:
        note(text)
    print(*written, sep="\n")
