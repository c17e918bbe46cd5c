"""What dropped files and folders hold: scans and masks, each with a name of its own."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.files import is_hidden
from napari_causaug.gate import PROJECT_FILE, project_around
from napari_causaug.grouping import group_by
from napari_causaug.imaging.case_names import distinct_names, natural_order
from napari_causaug.imaging.formats.archive import lacks_dicom
from napari_causaug.imaging.formats.dicom_files import holds_mask, read_header, start_of, starts_like_dicom
from napari_causaug.imaging.io import format_of, image_files, may_be_dicom, read_mask, read_scan, stem
from napari_causaug.imaging.labels import looks_like_labels
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.studies import DicomFile, describe, loose_scans, scans_under
from napari_causaug.imaging.terms import READABLE, Modality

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
    for first, *others in loose_scans(loose, search.notes):
        search.named_after[first.path] = first.path.absolute().parent if others else first.path
    spellings = group_by(search.named_after, lambda path: (path.parent.resolve(), path.name))
    own = {first: search.named_after[first] for first, *_ in spellings.values()}
    names = zip(own, distinct_names(list(own.values())), strict=True)
    items = [FoundImage(path, name, path in search.masks, named_after=own[path]) for path, name in names]
    return FolderContents(items, search.notes)


class _Search:
    def __init__(self, exclude: Iterable[Path], progress: Progress) -> None:
        self.named_after: dict[Path, Path] = {}
        self.masks: set[Path] = set()
        self.notes: list[str] = []
        self._excluded, self._progress = {path.resolve() for path in exclude}, progress

    def add_file(self, path: Path) -> list[DicomFile]:
        """A DICOM file is returned too, since others may belong to it."""
        if _header_of(path) or not may_be_dicom(path):
            path = _header_of(path) or path
            self.named_after[path] = path
            return []
        dicom = list[DicomFile]()
        if not self._add_dicom(path, dicom):
            self.notes.append(f"{path} is not a scan: use {READABLE}.")
        elif dicom and dicom[0].kind == "other":
            self.notes.append(f"{path} is not a scan: it is DICOM without an image.")
        elif path in self.masks:
            self.named_after[path] = path
        return dicom

    def add_folder(self, root: Path, whole_studies: bool) -> None:
        images, dicom, unknown, discs = list[Path](), list[DicomFile](), list[Path](), set[Path]()
        for path in self._walk(root):
            self._progress(0, "Looking for scans")
            if path.name.upper() in ("DICOMDIR", "AUTORUN.INF"):
                discs.add(path.parent)
            elif is_companion(path):
                continue
            elif not may_be_dicom(path):
                (unknown if path.suffix.lower() == ".zip" and lacks_dicom(path) else images).append(path)
            elif not self._add_dicom(path, dicom):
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

    def _add_dicom(self, path: Path, dicom: list[DicomFile]) -> bool:
        """False if the file is not DICOM. A damaged one gets a note, and no place in `dicom`."""
        try:
            if not (found := describe(path)):
                return False
            dicom.append(found)
            if found.kind == "mask":
                self.masks.add(path)
        except CausaugError as error:
            self.notes.append(str(error))
        return True

    def _pass_over(self, paths: Sequence[Path], cause: str) -> None:
        for alike in group_by(paths, lambda path: path.suffix.lower() if path.suffix[1:2].isalpha() else "").values():
            more = f" (and {len(alike) - 1} more like it)" if len(alike) > 1 else ""
            self.notes.append(f"{alike[0]}{more} is {cause}, and is left out.")


def is_companion(path: Path) -> bool:
    """Whether a file only comes with scans: a text, a table, a program, or the voxels of a header beside it."""
    return bool(_header_of(path) or (not format_of(path) and _NEVER_SCANS.fullmatch(path.name)))


def holds_dicom(folder: Path, *, nested: bool = False) -> bool:
    """Whether DICOM files lie directly in it, or with `nested` at any depth."""
    files = (path for path in folder.glob("**/*" if nested else "*") if path.is_file() and not is_hidden(path))
    return any(may_be_dicom(path) and starts_like_dicom(start_of(path)) for path in files)


def _header_of(path: Path) -> Path | None:
    """The file that is opened in place of these detached voxels."""
    match = _DETACHED_VOXELS.fullmatch(path.name)
    headers = (path.with_name(match[1] + suffix) for own in _HEADERS for suffix in (own, own.upper()) if match)
    return next(filter(Path.is_file, headers), None)


def _decorates(path: Path, discs: set[Path]) -> bool:
    is_picture = path.suffix.lower() in (".png", ".jpg", ".jpeg")
    return is_picture and bool(_DECORATION.search(stem(path)) or not discs.isdisjoint(path.parents))


def is_mask(path: Path) -> bool:
    """Whether a file says that it is a mask, by naming its structures, or a folder holds a file for each."""
    if path.is_dir():
        files = [] if holds_dicom(path, nested=True) else image_files(path)
        return bool(files) and looks_like_labels(read_scan(files[0]).voxels, most=1)
    if may_be_dicom(path):
        return path.is_file() and holds_mask(read_header(path))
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
