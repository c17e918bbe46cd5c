"""What dropped files and folders hold: scans and masks, each with a name of its own."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.files import is_hidden
from napari_causaug.gate import PROJECT_FILE, project_around
from napari_causaug.imaging.case_names import distinct_names, natural_order
from napari_causaug.imaging.formats.stored import DICOM_START_BYTES, starts_like_dicom
from napari_causaug.imaging.io import DICOM, DICOM_MASKS, format_of, image_files, read_mask, read_scan, stem
from napari_causaug.imaging.labels import looks_like_labels
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.studies import DicomFile, describe, grouped, loose_scans, scans_under
from napari_causaug.imaging.terms import Modality

READABLE = "DICOM, NIfTI, NRRD, MetaImage, TIFF, PNG or JPEG"
_NEVER_SCANS = re.compile(
    r"(readme|licen[cs]e|version|lockfile|dicomdir|changes)[^.]*|.*\.(json|jsonl|txt|md|csv|tsv|xlsx?|pdf|docx?|xml|"
    r"html?|css|js|toml|ya?ml|ini|inf|log|py|sh|bat|exe|dll|ico|bval|bvec|stl|causaug)",
    re.IGNORECASE,
)
_DETACHED_VOXELS = re.compile(r"(.*)\.(img|z?raw)(\.gz)?", re.IGNORECASE)
_HEADERS = (".hdr", ".hdr.gz", ".mhd", ".nhdr")
_DECORATION = re.compile(r"(?<![a-z])(logo|icon|thumb|thumbnail|banner|splash)s?(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class FoundImage:
    """A scan or a mask: a file, or a DICOM folder."""

    path: Path
    name: str
    is_mask: bool = False
    """True for DICOM-SEG and RTSTRUCT. An image file shows what it is only when it is read."""
    series: int | None = None
    """Which of the scans at `path`, where that has been picked."""
    modality: Modality | None = None
    """What a project says that the scan is."""
    named_after: Path | None = field(default=None, compare=False, repr=False)
    """The path that `name` comes from: for loose slices, their folder."""


@dataclass(frozen=True)
class FolderContents:
    """What `find` lists, and sentences on what it passed over."""

    items: list[FoundImage]
    notes: list[str]


def find(
    paths: Iterable[Path], *, exclude: Iterable[Path] = (), whole_studies: bool = False, progress: Progress = silent
) -> FolderContents:
    """Everything readable in files and folders, at any depth, without reading voxels.

    Args:
        paths: Files and folders.
        exclude: Folders that are not searched, unless they are among `paths`.
        whole_studies: Keep each DICOM study one item, even if several are found and its volumes lie apart.
        progress: Called as the search goes on.
    """
    search, loose = _Search(exclude, progress), list[DicomFile]()
    for path in dict.fromkeys(paths):
        if not path.exists():
            raise CausaugError(f"{path} does not exist.")
        if path.is_dir() or path.name.upper() == "DICOMDIR":
            search.add_folder(path if path.is_dir() else path.parent, whole_studies)
        else:
            loose += search.add_file(path)
    for scan in loose_scans(loose, search.notes):
        search.named_after[scan[0].path] = scan[0].path.absolute().parent if len(scan) > 1 else scan[0].path
    own = [same[0] for same in grouped(search.named_after, lambda path: (path.parent.resolve(), path.name))]
    names = distinct_names([search.named_after[path] for path in own])
    items = [
        FoundImage(path, name, path in search.masks, named_after=search.named_after[path])
        for path, name in zip(own, names, strict=True)
    ]
    return FolderContents(items, search.notes)


class _Search:
    def __init__(self, exclude: Iterable[Path], progress: Progress) -> None:
        self.named_after: dict[Path, Path] = {}
        self.masks: set[Path] = set()
        self.notes: list[str] = []
        self._excluded, self._progress = {path.resolve() for path in exclude}, progress

    def add_file(self, path: Path) -> list[DicomFile]:
        """A DICOM image is returned instead, since others may belong to it."""
        if format_of(path) not in (None, DICOM) or _header_of(path):
            path = _header_of(path) or path
            self.named_after[path] = path
            return []
        known = len(self.notes)
        found = self._dicom(path)
        if len(self.notes) == known and (found is None or found.kind == "other"):
            self.notes.append(
                f"{path} is not a scan: {'it is DICOM without an image' if found else f'use {READABLE}'}."
            )
        if found and found.kind == "mask":
            self.named_after[path] = path
        return [found] if found else []

    def add_folder(self, root: Path, whole_studies: bool) -> None:
        images, dicom, unknown = list[Path](), list[DicomFile](), list[Path]()
        discs = set()
        for path in self._walk(root):
            self._progress(0, "Looking for scans")
            known, notes = format_of(path), len(self.notes)
            if path.name.upper() in ("DICOMDIR", "AUTORUN.INF"):
                discs.add(path.parent)
            elif is_companion(path):
                continue
            elif known not in (None, DICOM):
                (unknown if path.suffix.lower() == ".zip" and _lacks_dicom(path) else images).append(path)
            elif found := self._dicom(path):
                dicom.append(found)
            elif len(self.notes) == notes:
                unknown.append(path)
        if dicom:
            decoration = {path for path in images if _decorates(path, discs)}
            self._pass_over(sorted(decoration), "taken for a DICOM viewer's own picture")
            images = [path for path in images if path not in decoration]
        self._pass_over([path for path in unknown if discs.isdisjoint(path.parents)], f"not {READABLE}")
        scans = scans_under(root, dicom, self.notes, alone=not images, whole_studies=whole_studies)
        masks = [each.path for each in dicom if each.kind == "mask"]
        for path in sorted([*images, *scans, *masks], key=lambda path: list(map(natural_order, path.parts))):
            self.named_after[path] = path

    def _walk(self, root: Path) -> Iterator[Path]:
        """Links are followed, since datasets are often put together with them, but no folder is entered twice."""
        waiting, seen = [root], self._excluded | {root.resolve()}
        while waiting:
            folder = waiting.pop()
            try:
                inside = sorted(path for path in folder.iterdir() if not is_hidden(path))
            except OSError as error:
                self.notes.append(f"{folder} cannot be read: {(error.strerror or str(error)).lower()}.")
                continue
            if folder / PROJECT_FILE in inside and project_around(folder.resolve()) == folder.resolve():
                inside = [path for path in inside if path.name in ("scans", "masks")]
            for path in inside:
                if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises where the folder may not be entered.
                    yield path
                elif not os.path.isdir(path):  # noqa: PTH112
                    self.notes.append(f"{path} is neither a file nor a folder that can be opened, and is left out.")
                elif (real := path.resolve()) not in seen and not (
                    path.suffix == ".job" and any(path.glob("job.json"))
                ):
                    seen.add(real)
                    waiting.append(path)

    def _dicom(self, path: Path) -> DicomFile | None:
        try:
            found = describe(path)
        except CausaugError as error:
            self.notes.append(str(error))
            return None
        if found and found.kind == "mask":
            self.masks.add(path)
        return found

    def _pass_over(self, paths: Sequence[Path], cause: str) -> None:
        for alike in grouped(paths, lambda path: path.suffix.lower() if path.suffix[1:2].isalpha() else ""):
            more = f" (and {len(alike) - 1} more like it)" if len(alike) > 1 else ""
            self.notes.append(f"{alike[0]}{more} is {cause}, and is left out.")


def is_companion(path: Path) -> bool:
    """Whether a file only comes with scans: a text, a table, a program, or the voxels of a header beside it."""
    return bool(_header_of(path) or (not format_of(path) and _NEVER_SCANS.fullmatch(path.name)))


def holds_dicom(folder: Path) -> bool:
    """Whether DICOM files lie directly in it."""
    return any(_dicom_files(folder, "*"))


def _header_of(path: Path) -> Path | None:
    """The file that is opened in place of these detached voxels."""
    match = _DETACHED_VOXELS.fullmatch(path.name)
    headers = (path.with_name(match[1] + suffix) for own in _HEADERS for suffix in (own, own.upper()) if match)
    return next(filter(Path.is_file, headers), None)


def _decorates(path: Path, discs: set[Path]) -> bool:
    is_picture = path.suffix.lower() in (".png", ".jpg", ".jpeg")
    return is_picture and bool(_DECORATION.search(stem(path)) or not discs.isdisjoint(path.parents))


def _lacks_dicom(path: Path) -> bool:
    """False for a zip that cannot be looked into: reading it will say why."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                if member.filename.lower().endswith(DICOM.suffixes) or starts_like_dicom(
                    stream.read(DICOM_START_BYTES)
                ):
                    return False
        return True
    return False


def _dicom_files(folder: Path, pattern: str) -> Iterator[Path]:
    for path in folder.glob(pattern):
        if path.is_file() and not is_hidden(path) and format_of(path) in (None, DICOM):
            with path.open("rb") as stream:
                start = stream.read(DICOM_START_BYTES)
            if starts_like_dicom(start):
                yield path


def is_mask(path: Path) -> bool:
    """Whether a file says that it is a mask, by naming its structures, or a folder holds a file for each."""
    if path.is_dir():
        return (
            not any(_dicom_files(path, "**/*"))
            and bool(files := image_files(path))
            and looks_like_labels(read_scan(files[0]).voxels, most=1)
        )
    if format_of(path) in (None, DICOM):
        return path.is_file() and bool(DICOM_MASKS.load().holds_mask(path))
    try:
        mask = read_mask(path)
        return any(each.has_name for each in mask.structures) and looks_like_labels(mask.labels)
    except CausaugError:
        return False


def scan_unless_mask(path: Path, **options: Any) -> Scan | None:
    """None for a mask. A file that does not say is judged by its values."""
    known = format_of(path)
    # Volumes are too large to be read twice, and a mask among them shows by its values anyway.
    if not (known and known.module in ("nifti", "itk")) and is_mask(path):
        return None
    scan = read_scan(path, **options)
    return None if not scan.geometry.dicom_source and looks_like_labels(scan.voxels) else scan
