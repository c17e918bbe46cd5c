"""`segment`, `score` and `convert`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from napari_causaug.api.segmenting import segment_to_file
from napari_causaug.cli.console import note, print_table, progress_bar
from napari_causaug.cli.options import MaybeOutput, Overwrite
from napari_causaug.errors import CausaugError
from napari_causaug.evaluation.metrics import TOLERANCE
from napari_causaug.imaging.io import FORMATS
from napari_causaug.imaging.summary import Summary
from napari_causaug.imaging.terms import Modality

_SCANS_PER_TASK, _MAX_TASKS = 100, 64


def print_summary(summary: Summary, notes: Iterable[str]) -> None:
    """One mask's notes, its model, and each structure's size and quality."""
    note(*notes)
    if summary.model:
        print(f"  model: {summary.model}")
    low = summary.low_quality
    print_table(
        (
            f"  {name}",
            f"{size:8,.0f} {summary.unit}",
            f"quality {summary.quality[name]:3}{' LOW' * (name in low)}" if name in summary.quality else "",
            "cut off" if summary.cut_off.get(name) else "",
        )
        for name, size in summary.sizes.items()
    )
    note(summary.quality_warning)


def segment(
    *scans: Path,
    output: MaybeOutput = None,
    model: str | None = None,
    structures: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    modality: Modality | None = None,
    series: int | None = None,
    frame: int | None = None,
    on: Literal["here", "background", "slurm"] = "here",
    processes: int | None = None,
    partition: str = "",
    account: str = "",
    cpus: int | None = None,
    memory: str = "",
    time_limit: int = 240,
    prefix: str = "",
    python: str = "",
    overwrite: Overwrite = False,
) -> None:
    """Write a mask for each scan, on the scan's own grid, and print its model, sizes and quality.

    Args:
        scans: Files, DICOM folders or zips, folders with scans at any depth, or a project.
        output: A file for one scan, whose suffix picks the format. Else a folder, which also gets volumes.csv.
            Without it, the cases of a project that have no mask get one there.
        model: A ready model's name, or a .causaug file. Without it, each scan gets the ready model that fits, if any.
        structures: Write only these. A paired organ without a side means both.
        modality: What the scans are, if their headers and values mislead.
        series: Which of a DICOM folder's several scans, from 1.
        frame: Which volume of a 4D file, from 1.
        on: background and slurm make a job of the batch, which outlives the terminal, and resumes.
        processes: Share a batch among this many. On Slurm they are a job array: one for each 100 scans by default.
        partition: Slurm: the partition.
        account: Slurm: the account to charge.
        cpus: Slurm: cores for each process.
        memory: Slurm: memory for each process, such as 4G.
        time_limit: Slurm: minutes of one allocation. A process that needs more is requeued.
        prefix: Slurm: what goes before its commands, such as: ssh login-node
        python: Slurm: the cluster's Python with napari-causaug, if not this one.
    """
    where = {"on": on, "partition": partition, "account": account, "cpus": cpus, "memory": memory}
    where |= {"time_limit": time_limit, "prefix": prefix, "python": python}
    if output is None:
        from napari_causaug.api.projects import predict_spec
        from napari_causaug.cli.running import run_stages
        from napari_causaug.plan.settings import Placement
        from napari_causaug.project.project import Project

        if len(scans) != 1 or not Project.is_at(scans[0]) or modality or series or frame or (processes or 1) > 1:
            raise CausaugError("Give --output; only a project, as it is and in one process, is segmented in place.")
        project = Project(scans[0])
        run_stages([predict_spec(project, model, structures)], Placement.of(**where), project, overwrite=False)
        return
    is_file = not output.is_dir() and output.name.lower().endswith(
        tuple(suffix for each in FORMATS for suffix in (*each.suffixes, *each.writes))
    )
    reading = {"modality": modality, "series": series, "frame": frame}
    if is_file and on == "slurm":
        raise CausaugError(f"{output} is one file; name a folder for a batch on Slurm.")
    if is_file:
        with progress_bar() as progress:
            mask, written = segment_to_file(
                scans, output, model, progress, overwrite=overwrite, structures=structures, **reading
            )
        print(*written, sep="\n")
        print_summary(Summary.of(mask), mask.notes)
        return
    from napari_causaug.api.batches import find_batch

    batch, notes = find_batch(scans, output, model, structures, **reading)
    gate = batch.gate(overwrite=overwrite)
    note(*notes)
    if on != "here" or (processes or 1) > 1:
        from napari_causaug.cli.running import run_stages
        from napari_causaug.jobs.segmenting import spec_of
        from napari_causaug.plan.settings import Placement

        usual = min(-(-len(batch.scans) // _SCANS_PER_TASK), _MAX_TASKS) if on == "slurm" else 1
        run_stages([spec_of(batch)], Placement.of(**where, gpus=processes or usual), None, overwrite=overwrite)
        return
    with progress_bar() as progress:
        for result in batch.run_all(gate, progress):
            print(result.case)
            print_summary(result, [*result.notes, result.error])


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

    Where a structure has several pieces, or any is missed or false, they are counted too.

    Args:
        predicted: A mask, or a folder of masks.
        truth: A mask, a folder of masks with the same names, a dataset or a project.
        as_json: Print JSON, not a table.
        tolerance: Of surface Dice, in mm, or in pixels for pictures.
        merged: Score all structures as one.
        ignore_identity: Also score masks that say that they are of different scans or patients.
    """
    from napari_causaug.api import scoring
    from napari_causaug.evaluation.score import DETECTION, METRICS, PENALTY

    scores = scoring.score(predicted, truth, tolerance=tolerance, merged=merged, ignore_identity=ignore_identity)
    if as_json:
        print(json.dumps(scores.as_json(), indent=2))
        return
    note(*scores.notes)
    counts = {"missed": scores.count("missed"), "false": scores.count("false")}
    per_scan = scores.detection
    rows = [
        (case, each.structure, vars(each), str(each.fault)) for case, found in scores.cases.items() for each in found
    ]
    rows += [
        (
            "mean",
            name,
            {**means, **per_scan[name]},
            ", ".join(f"{own[name]} {fault}" for fault, own in counts.items() if name in own),
        )
        for name, means in scores.structures.items()
        if len(scores.cases) > 1 and not merged
    ]
    overall = {**scores.mean, **(per_scan.get("all", {}) if merged else {})}
    units = " or ".join(sorted({each.unit for found in scores.cases.values() for each in found}))
    counted = {each.structure for found in scores.cases.values() for each in found if each.has_detection_to_show}
    detection = DETECTION if counted else ()
    cells = [
        (
            case,
            name,
            *("-" if row[key] is None else f"{row[key]:.1f}" for key in METRICS),
            *(f"{round(row[key], 2):g}" if name in counted and key in row else "" for key in detection),
            remark,
        )
        for case, name, row, remark in [*rows, ("mean", "all", overall, "")]
    ]
    print_table([("case", "structure", "Dice", f"HD95 {units}", "surface Dice", *detection, ""), *cells])
    missed, false = (sum(own.values()) for own in counts.values())
    if missed or false:
        scored = sum(map(len, scores.cases.values()))
        print(f"Of {scored} scored structures, {missed} missed and {false} false. {PENALTY}")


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
    from napari_causaug.api import converting

    written, notes = converting.convert(
        source, target, scan=scan, series=series, frame=frame, ignore_identity=ignore_identity, overwrite=overwrite
    )
    note(*notes)
    print(*written, sep="\n")
