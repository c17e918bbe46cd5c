"""Finding the series that a path means: a folder, a zip, a DICOMDIR, or any one of its files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from napari_causaug.errors import CausaugError, part_of
from napari_causaug.files import is_hidden
from napari_causaug.imaging.formats.archive import unpacked
from napari_causaug.imaging.formats.dicom_series import (
    DicomSeries,
    plausible,
    read_frames,
    read_header,
    sort_into_series,
)
from napari_causaug.imaging.formats.stored import MAX_FILES, ReadOptions, pick


def files_in(folder: Path, *, nested: bool = True) -> list[Path]:
    files, waiting = list[Path](), [folder]
    while waiting:
        for path in waiting.pop().iterdir():
            if is_hidden(path):
                continue
            if path.is_file():
                files.append(path)
            elif nested and path.is_dir() and not path.is_symlink():
                waiting.append(path)
        if len(files) > MAX_FILES:
            raise CausaugError(f"{folder} holds over {MAX_FILES:,} files; choose the folder of one study.")
    return sorted(files, key=str)


@contextmanager
def opened(path: Path, choice: ReadOptions) -> Iterator[tuple[DicomSeries, list[str]]]:
    """The chosen series, whose files can be read inside the block, and what to tell the user."""
    with listed(path, choice) as (candidates, found):
        chosen = candidates[pick(path, "series", choice.series, [each.describe() for each in candidates])]
        took = f"Took {chosen.describe()} from {path.name}, and left {len(found) - 1} other series."
        yield chosen, [took] if len(found) > 1 else []


@contextmanager
def listed(path: Path, choice: ReadOptions) -> Iterator[tuple[list[DicomSeries], list[DicomSeries]]]:
    """The series that a user may pick from, and all that there are."""
    packed = path.suffix.lower() == ".zip" and path.is_file()
    # Scanners break the standard's rules on text in ways that do not touch the image.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        unpacked(path, choice.progress) if packed else nullcontext(path) as place,
    ):
        yield _find(place, choice)


def _find(path: Path, choice: ReadOptions) -> tuple[list[DicomSeries], list[DicomSeries]]:
    listing = part_of(choice.progress, 0, 0.5)
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        found = sort_into_series(read_frames(files_in(path if path.is_dir() else path.parent), listing))
        if not found:
            raise CausaugError(f"{path} holds no DICOM images.")
        candidates = plausible(found)
    else:
        frames = read_frames([path], listing)
        if not frames:
            header = read_header(path)
            kind = (
                f"it is DICOM of the kind {header.get('Modality')}"
                if header
                else "use DICOM, NIfTI, NRRD, MetaImage, TIFF, PNG or JPEG"
            )
            raise CausaugError(f"{path} is not a scan: {kind}.")
        if len(frames) == 1 and frames[0].position is not None:
            frames += read_frames([file for file in files_in(path.parent, nested=False) if file != path], listing)
        candidates = found = [
            each for each in sort_into_series(frames) if any(frame.path == path for frame in each.frames)
        ]
    return candidates, found
