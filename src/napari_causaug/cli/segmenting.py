"""`segment`, `score` and `convert`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from napari_causaug.cli.console import note, print_table, progress_bar
from napari_causaug.cli.options import Output
from napari_causaug.errors import CausaugError, part_of
from napari_causaug.imaging.io import FORMATS
from napari_causaug.imaging.measures import TOLERANCE
from napari_causaug.imaging.terms import Modality
from napari_causaug.imaging.writing import writable_format, write_mask
from napari_causaug.inference.batch import VOLUMES, Outcome, check_folder, expand, segment_into, write_volumes
from napari_causaug.inference.model import Models, find_model
from napari_causaug.inference.segment import segment_file


def print_sizes(outcome: Outcome) -> None:
    for text in (*outcome.notes, *filter(None, [outcome.error])):
        note(text)
    print_table((f"  {name}", f"{size:8,.0f} {outcome.unit}") for name, size in outcome.sizes.items())


def segment(
    *scans: Path,
    output: Output,
    model: str | None = None,
    modality: Modality | None = None,
    series: int | None = None,
    frame: int | None = None,
    on: Literal["here", "background"] = "here",
    processes: int = 1,
) -> None:
    """Write a mask for each scan, on the scan's own grid.

    Args:
        scans: Files, DICOM folders or zips, or folders of scans.
        output: A file for one scan, whose suffix picks the format. Else a folder, which also gets volumes.csv.
        model: abdomen, lungs or a .causaug file. Without it, X-rays get lungs and all else abdomen.
        modality: What the scans are, if their headers and values mislead.
        series: Which of a DICOM folder's several scans, from 1.
        frame: Which volume of a 4D file, from 1.
        on: background makes a job of the batch, which outlives the terminal.
        processes: Share a batch among this many processes.
    """
    paths, models = expand(scans), Models(model)
    if not paths:
        raise CausaugError("Name at least one scan to segment.")
    is_file = not output.is_dir() and output.name.lower().endswith(
        tuple(suffix for each in FORMATS for suffix in (*each.suffixes, *each.writes))
    )
    if is_file:
        if len(paths) > 1:
            raise CausaugError(f"{output} is one file, but there are {len(paths)} scans; name a folder.")
        writable_format(output)
        with progress_bar() as progress:
            mask = segment_file(paths[0], models, progress, modality=modality, series=series, frame=frame)
            print(*write_mask(mask, output), sep="\n")
        print_sizes(Outcome("", *mask.sizes(), mask.notes))
        return
    check_folder(paths, output)
    if on != "here" or processes > 1:
        from napari_causaug.cli.running import carry_out
        from napari_causaug.jobs.work import Segment
        from napari_causaug.project.settings import Placement

        work = Segment(
            scans=tuple(paths),
            output=output,
            model=find_model(model) if model else None,
            modality=modality,
            series=series,
            frame=frame,
        )
        carry_out([work], Placement.of(on=on, gpus=processes), None)
        return
    outcomes = []
    with progress_bar() as progress:
        for done, path in enumerate(paths):
            outcome = segment_into(
                output,
                path,
                models,
                part_of(progress, done / len(paths), (done + 1) / len(paths)),
                modality=modality,
                series=series,
                frame=frame,
            )
            if outcome.error and len(paths) == 1:
                raise CausaugError(outcome.error)
            print(outcome.case)
            print_sizes(outcome)
            outcomes.append(outcome)
    write_volumes(output / VOLUMES, outcomes)
    if failed := sum(bool(each.error) for each in outcomes):
        raise CausaugError(f"{failed} of {len(paths)} scans have no mask; {output / VOLUMES} says why.")


def score(
    predicted: Path,
    truth: Path,
    /,
    *,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    tolerance: float = TOLERANCE,
    merged: bool = False,
) -> None:
    """Dice (0 to 100), HD95 and surface Dice for each case and structure, matched by name.

    Args:
        predicted: A mask, or a folder of masks.
        truth: A mask, a folder of masks with the same names, or a dataset.
        as_json: Print JSON, not a table.
        tolerance: Of surface Dice, in mm, or in pixels for pictures.
        merged: Score all structures as one.
    """
    from napari_causaug.inference import score as scoring

    scores = scoring.score(predicted, truth, tolerance=tolerance, merged=merged)
    if as_json:
        print(json.dumps(scores.as_json(), indent=2))
        return
    for text in scores.notes:
        note(text)
    rows = [(case, each.structure, vars(each)) for case, found in scores.cases.items() for each in found]
    rows += [("mean", name, means) for name, means in scores.structures.items() if len(scores.cases) > 1] + [
        ("mean", "all", scores.mean)
    ]
    units = " or ".join(sorted({each.unit for found in scores.cases.values() for each in found}))
    cells = [
        (case, name, *("-" if row[key] is None else f"{row[key]:.1f}" for key in scoring.MEASURES))
        for case, name, row in rows
    ]
    print_table([("case", "structure", "Dice", f"HD95 {units}", "surface Dice"), *cells])


def convert(
    source: Path, target: Path, /, *, scan: Path | None = None, series: int | None = None, frame: int | None = None
) -> None:
    """Write a scan or a mask in another format.

    Args:
        source: A scan or a mask.
        target: Ends in .nii.gz, .nrrd, .mha, .png or .tif; for a mask also .seg.nrrd, .dcm (DICOM-SEG),
            .rtstruct.dcm, .stl or .csv.
        scan: The scan of a mask, whose grid it then takes. DICOM-SEG and RTSTRUCT need the DICOM series here.
        series: Which of a DICOM folder's several scans, from 1.
        frame: Which volume of a 4D file, from 1.
    """
    from napari_causaug.imaging import convert as converting

    written, notes = converting.convert(source, target, scan=scan, series=series, frame=frame)
    for text in notes:
        note(text)
    print(*written, sep="\n")
