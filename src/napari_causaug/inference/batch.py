"""Many scans into a folder of masks, with a table of volumes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_causaug.errors import CausaugError, Progress
from napari_causaug.files import write_csv
from napari_causaug.imaging.finding import is_mask, scans_in
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.terms import Modality
from napari_causaug.imaging.writing import write_mask
from napari_causaug.inference.model import Models
from napari_causaug.inference.segment import segment_file
from napari_causaug.project.dataset import by_case, is_dataset, read_dataset

VOLUMES = "volumes.csv"


@dataclass(frozen=True)
class Outcome:
    case: str
    sizes: dict[str, float] = field(default_factory=dict)
    unit: str = ""
    notes: Sequence[str] = ()
    error: str = ""


def expand(paths: Iterable[Path], *, keep_masks: bool = False) -> list[Path]:
    """The scans that files, folders and datasets hold. With `keep_masks`, a folder that is one mask stays whole."""
    scans: list[Path] = []
    for path in paths:
        if not path.exists():
            raise CausaugError(f"{path} does not exist.")
        if is_dataset(path):
            scans += [case.scan for case in read_dataset(path, unlabelled=True).cases]
        else:
            scans += scans_in(path) if path.is_dir() and not (keep_masks and is_mask(path)) else [path]
    return list(dict.fromkeys(scans))


def check_folder(scans: Sequence[Path], folder: Path) -> None:
    """Refuse, before the work, masks that would replace each other or a scan."""
    if folder.is_file():
        raise CausaugError(f"{folder} is a file; several masks need a folder.")
    by_case(scans)
    for scan in scans:
        if folder.is_dir() and scan.is_file() and folder.samefile(scan.parent):
            raise CausaugError(f"{folder} holds the scans themselves; choose another folder for the masks.")


def segment_into(
    folder: Path,
    path: Path,
    models: Models,
    progress: Progress,
    *,
    modality: Modality | None = None,
    series: int | None = None,
    frame: int | None = None,
) -> Outcome:
    """One scan of a batch. A bad one is reported, and does not stop the others."""
    try:
        mask = segment_file(path, models, progress, modality=modality, series=series, frame=frame)
        target = folder / f"{stem(path)}{'.png' if mask.geometry.is_flat else '.nii.gz'}"
        write_mask(mask, target)
    except CausaugError as error:
        return Outcome(stem(path), error=str(error))
    return Outcome(stem(path), *mask.sizes(), mask.notes)


def write_volumes(path: Path, outcomes: Iterable[Outcome]) -> None:
    rows: list[Sequence[object]] = [("case", "structure", "size", "unit", "remark")]
    for each in outcomes:
        remark = " ".join([*each.notes, each.error]).strip()
        rows += [(each.case, name, round(size, 2), each.unit, remark) for name, size in each.sizes.items()] or [
            (each.case, "", "", "", remark)
        ]
    write_csv(path, rows)
