"""`measure`, `report` and `export`."""

from pathlib import Path

from napari_causaug.api import exporting, studies
from napari_causaug.cli.console import progress_bar
from napari_causaug.cli.options import Output, Overwrite


def measure(source: Path, /, *, output: Output, masks: Path | None = None, overwrite: Overwrite = False) -> None:
    """Write a table with a row for each case and structure: volume, intensities, diameter, and who made the mask.

    Args:
        source: A dataset or a project; with --masks, any folder of scans.
        output: A .csv or .xlsx file.
        masks: The folder into which `causaug segment` wrote the masks of these scans.
    """
    with progress_bar() as progress:
        studies.measure(source, output, masks=masks, overwrite=overwrite, progress=progress)
    print(output)


def report(
    source: Path,
    /,
    *,
    output: Output,
    masks: Path | None = None,
    truth: Path | None = None,
    model: Path | None = None,
    names: bool = False,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML file on a cohort: sizes with outliers, overlays, a methods paragraph, and any scores.

    Args:
        source: A dataset or a project; with --masks, any folder of scans.
        output: The .html file.
        masks: The folder into which `causaug segment` wrote the masks of these scans.
        truth: True masks to score against: a folder, a dataset or a project. With --masks, those of the source.
        model: The file of the model that made the masks, unless it is a ready one or the project's own.
        names: Show the cases' names, which may be patients'. Without this they go by number.
    """
    with progress_bar() as progress:
        studies.report(
            source, output, masks=masks, truth=truth, model=model, names=names, overwrite=overwrite, progress=progress
        )
    print(output)


def export(project: Path, /, *, output: Output, format: str = "nii.gz", overwrite: Overwrite = False) -> None:
    """Write every mask of a project that a person has drawn or approved.

    Args:
        project: The project.
        output: A folder.
        format: nii.gz, seg.nrrd, dcm, rtstruct.dcm, stl or another mask's suffix; or nnunet, for a dataset.
    """
    with progress_bar() as progress:
        files = exporting.export(project, output, format=format, overwrite=overwrite, progress=progress)
    print(f"Wrote {len(files)} files in {output}")
