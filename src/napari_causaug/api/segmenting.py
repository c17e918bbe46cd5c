"""Segmenting one scan. It must start quickly, so what only some inputs need is imported late."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_causaug.data.pairing import is_mask_folder, words
from napari_causaug.errors import CausaugError, Progress, part_of, silent
from napari_causaug.gate import Gate
from napari_causaug.imaging.io import STL, format_of, read_scan, stem
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Modality
from napari_causaug.imaging.writing import mask_files, writable_format, write_mask_through
from napari_causaug.inference.choice import Models
from napari_causaug.inference.model import Model


def _segment_file(path: str | Path, models: Models, progress: Progress, **reading: Any) -> Mask:
    """`reading` is passed to `read_scan`."""
    scan = read_scan(path, progress=part_of(progress, 0, 0.4), **reading)
    return models.predict(scan, part_of(progress, 0.4, 1)).mask


def segment(
    scan: Scan | str | Path,
    model: Model | str | Path | None = None,
    *,
    structures: Sequence[str] = (),
    progress: Progress = silent,
) -> Mask:
    """Segment a scan, and return the mask on the scan's own grid.

    Args:
        scan: A scan, or the path of one.
        model: A ready model's name, a `.causaug` file, or a loaded model. Without one, the scan gets
            the ready model that fits it, which the mask's `model` names.
        structures: The names of those that the mask should hold, if not all of the model's.
        progress: Called as the work goes on.

    Raises:
        NoModelFits: No model was named, and no ready one fits.
    """
    models = Models(model, [structures] if isinstance(structures, str) else structures)
    if not isinstance(scan, Scan):
        return _segment_file(scan, models, progress)
    return models.predict(scan, progress).mask


def segment_to_file(
    scans: Sequence[Path],
    output: Path,
    model: str | None,
    progress: Progress,
    *,
    overwrite: bool,
    structures: Sequence[str] = (),
    **reading: Any,
) -> tuple[Mask, list[Path]]:
    """Segment the one scan that `scans` hold. Returns its mask, and the files that were written.

    `reading` is passed to `read_scan`.
    """
    models = Models(model or None, structures)
    path, modality, notes = _only_scan(scans, output)
    gate = _gate_for_one(path, output, models, overwrite=overwrite)
    mask = _segment_file(path, models, progress, **reading | {"modality": reading.get("modality") or modality})
    return replace(mask, notes=(*notes, *mask.notes)), write_mask_through(gate, mask, output, path.resolve())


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


def _gate_for_one(scan: Path, output: Path, models: Models, *, overwrite: bool) -> Gate:
    """The user named this very file, so it may replace the prediction for another scan."""
    places = [output]
    if is_mask_folder(output.absolute().parent.name):
        from napari_causaug.data.layouts import true_masks_in

        places += true_masks_in(output.parent).get(words(stem(output)), ())
    if writable_format(output) is STL:
        places += [path for each in models.candidates for path in mask_files(output, each.card.structures)]
    gate = Gate("prediction", [scan, models.named.path if models.named else None], overwrite=overwrite)
    gate.check(*dict.fromkeys(places))
    return gate
