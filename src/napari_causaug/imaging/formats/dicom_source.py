"""Finding the series that a path means: a folder, a zip, a DICOMDIR, or any one of its files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from napari_causaug.errors import CausaugError, Progress, part_of, silent
from napari_causaug.files import is_hidden
from napari_causaug.imaging.formats.archive import unpacked
from napari_causaug.imaging.formats.dicom_files import read_header
from napari_causaug.imaging.formats.dicom_series import DicomSeries, plausible, read_frames, sort_into_series
from napari_causaug.imaging.formats.stored import MAX_FILES
from napari_causaug.imaging.terms import READABLE


def files_in(folder: Path, *, nested: bool = True) -> list[Path]:
    """All but hidden files, sorted. Links to folders are not followed."""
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
def series_at(path: Path, progress: Progress = silent) -> Iterator[tuple[list[DicomSeries], int]]:
    """The series that a user may pick from, and how many there are in all. Their files last as long as the block."""
    packed = path.suffix.lower() == ".zip" and path.is_file()
    # Scanners break the standard's rules on text in ways that do not touch the image.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        unpacked(path, progress) if packed else nullcontext(path) as place,
    ):
        yield _find(place, part_of(progress, 0, 0.5))


def _find(path: Path, progress: Progress) -> tuple[list[DicomSeries], int]:
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        found = sort_into_series(read_frames(files_in(path if path.is_dir() else path.parent), progress))
        if not found:
            raise CausaugError(f"{path} holds no DICOM images.")
        return plausible(found), len(found)
    frames = read_frames([path], progress)
    if not frames:
        header = read_header(path)
        kind = f"it is DICOM of the kind {header.get('Modality')}" if header else f"use {READABLE}"
        raise CausaugError(f"{path} is not a scan: {kind}.")
    if len(frames) == 1 and frames[0].position is not None:
        frames += read_frames([file for file in files_in(path.parent, nested=False) if file != path], progress)
    found = [each for each in sort_into_series(frames) if any(frame.path == path for frame in each.frames)]
    return found, len(found)
