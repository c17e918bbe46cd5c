"""Finding the case that a dropped mask belongs to. Where the evidence is unclear, no case is guessed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from operator import eq
from pathlib import Path

from napari_causaug.data.pairing import Words, is_mask_folder, without_modality, words
from napari_causaug.errors import CausaugError
from napari_causaug.imaging.case_names import folded
from napari_causaug.imaging.finding import scan_unless_mask
from napari_causaug.imaging.identity import OtherPatient, Provenance
from napari_causaug.imaging.io import image_files, stem
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.records import CaseRecord
from napari_causaug.project.storing import folder_key

_NO_STRUCTURE = re.compile(
    r"(v|ver|version|rev|reader|rater|copy|)\d*|final|new|old|fixed|corrected|edited|manual|truth|roi|pred(iction)?s?|."
)


def _keys(name: str) -> set[Words]:
    """The ways in which a mask's name may give that of this scan."""
    return {words(name), without_modality(words(name))} - {()}


def _parts(own: Words) -> Iterator[tuple[Words, Words]]:
    """Each way to read a mask's name as (case, the rest), the longest case first."""
    for length in range(len(own), 0, -1):
        if not (length < len(own) and own[length].isdigit()):  # c1_2 is not c1.
            yield own[:length], own[length:]
        if length < len(own) and not any(character.isdigit() for word in own[:-length] for character in word):
            yield own[-length:], own[:-length]


def structure_named_by(path: Path, case: ProjectCase) -> str:
    """What is left of a mask's file name without that of its case: `spleen` of `c1_spleen_mask.nii.gz`."""
    own = _keys(case.name) | _keys(CaseRecord.load(case.record).stem)
    whole = words(stem(path))
    rest = next((rest for key, rest in _parts(whole) if key in own), whole)
    if all(map(_NO_STRUCTURE.fullmatch, without_modality(rest))):
        return ""
    return " ".join(word for word in re.findall(r"[^\W_]+", stem(path)) if folded(word) in rest)


@dataclass(frozen=True)
class _Known:
    case: ProjectCase
    record: CaseRecord
    dropped: Path | None
    """Its scan's path, if that came with the same drop."""


class Matcher:
    """A project's cases, by all that a mask can show of its own: its header, its name and its place."""

    def __init__(self, cases: Iterable[ProjectCase], dropped: dict[str, Path]) -> None:
        """`dropped` gives, by case id, the scans that came with the masks."""
        self._all = [_Known(case, CaseRecord.load(case.record), dropped.get(case.id)) for case in cases]
        self._by: dict[object, list[_Known]] = defaultdict(list)
        for each in self._all:
            dicom, name = each.record.dicom, stem(each.dropped) if each.dropped else each.record.stem
            folder = folder_key(each.dropped) if each.dropped else each.record.folder
            keys = [("scan", each.record.scan), ("folder", folder), ("file", (folder, name))]
            keys += [("series", dicom.series), ("frame", dicom.frame)] if dicom else []
            keys += [("name", key) for key in _keys(each.case.name) | _keys(name)]
            for key in keys:
                self._by[key] += [each] if key[1] else []
        self._patterns = {
            _pattern(key) for each in self._all for key in _keys(each.case.name) | _keys(each.record.stem)
        }
        self._files_in = cache(_files_by_name)
        self._scan_id = cache(_scan_id)

    def case_of(self, path: Path, made: Provenance, shown: ProjectCase | None) -> ProjectCase:
        """The case of the mask at `path`. `shown` takes a mask of which nothing says that it is another's."""
        dicom = made.dicom
        named = self._named(path)
        for proof in (("scan", made.scan), ("series", dicom and dicom.series), ("frame", dicom and dicom.frame)):
            if found := self._by.get(proof):
                on_screen = [each for each in found if shown and each.case.id == shown.id]
                return _only(path, [each for each in named if each in found] or on_screen or found)
        if scan := self._own_scan(path):
            return _only(
                path, self._cases_of(scan, named) or _refuse(f"{path} belongs to {scan}, which is not in this project")
            )
        if named:
            return _only(path, named)
        own: Words = words(stem(path))
        ends = (end for length in range(1, len(own) + 1) for end in (own[:length], own[-length:]))
        if any(_pattern(end) in self._patterns and _pattern(end) != end for end in ends):
            _refuse(f"{path} is named after a case that is not in this project")
        for folder in (path, path.absolute().parent):
            if len(near := self._by.get(("folder", folder_key(folder)), [])) == 1 and (
                near[0].dropped or not shown or self._holds_only(folder, near[0], path)
            ):
                return near[0].case
        if shown is None:
            raise CausaugError(f"{path} is a mask, but no case has its name; open its scan, and drop it alone.")
        record = CaseRecord.load(shown.record)
        for folder in _neighbourhood(path):
            for twin in self._files_in(folder).get((folded(record.stem),), ()):
                if folder_key(twin) != record.folder and self._scan_id(twin) not in ("", record.scan):
                    _refuse(f"{path} lies with {twin}, which is not the scan of {shown.name}")
        return shown

    def _holds_only(self, beside: Path, known: _Known, mask: Path) -> bool:
        """Whether the folder of `beside` is one subject's, and not a place for downloads."""
        files = image_files(beside.absolute().parent)
        return all(
            stem(file) == known.record.stem or file == mask.absolute() or not self._scan_id(file) for file in files
        )

    def _named(self, path: Path) -> list[_Known]:
        keys = [*(key for key, _ in _parts(words(stem(path)))), words(path.absolute().parent.name)]
        return next((found for key in keys if (found := self._by.get(("name", key)))), [])

    def _own_scan(self, path: Path) -> Path | None:
        """The scan beside the mask, or in an images folder beside its own, after which it is named."""
        for key, _ in _parts(words(stem(path))):
            for folder in _neighbourhood(path):
                for file in self._files_in(folder).get(key, ()):
                    known = self._by.get(("file", (folder_key(file), stem(file))), ())
                    if file != path.absolute() and (any(each.dropped for each in known) or self._scan_id(file)):
                        return file
            if self._by.get(("name", key)):
                break
        return None

    def _cases_of(self, scan: Path, named: Sequence[_Known]) -> list[_Known]:
        if dropped := [each for each in self._by.get(("file", (folder_key(scan), stem(scan))), ()) if each.dropped]:
            return dropped
        scan_id = self._scan_id(scan)
        same = self._by.get(("scan", scan_id)) or [
            each for each in named if not each.record.scan and each.case.read().id == scan_id
        ]
        return [each for each in same if each in named] or same


def _refuse(cause: str) -> list[_Known]:
    raise OtherPatient(cause)


def _only(path: Path, found: Sequence[_Known]) -> ProjectCase:
    """Of several, the one that was dropped from nearest to the mask."""
    if len(found) > 1:
        nearness = [_nearness(path, each.dropped) for each in found]
        found = [each for each, near in zip(found, nearness, strict=True) if near == max(nearness)]
    if len(found) > 1:
        _refuse(f"{path} may belong to {found[0].case.name} or to {found[1].case.name}")
    return found[0].case


def _nearness(mask: Path, scan: Path | None) -> int:
    if scan is None:
        return 0
    folders = [path.absolute().parent.parts for path in (mask, scan)]
    return sum(takewhile(bool, map(eq, *folders))) + len({*folders[0]} & {*folders[1]})


def _pattern(own: Words) -> Words:
    return tuple(re.sub(r"\d+", "#", word) for word in own)


def _neighbourhood(mask: Path) -> list[Path]:
    folder = mask.absolute().parent
    if not is_mask_folder(folder.name):
        return [folder]
    return [folder, folder.parent, *(folder.parent / name for name in ("images", "imagesTr", "imagesTs", "scans"))]


def _files_by_name(folder: Path) -> dict[Words, list[Path]]:
    found = defaultdict(list)
    with suppress(OSError):
        for file in image_files(folder):
            for key in _keys(stem(file)) | {(folded(stem(file)),)}:
                found[key].append(file)
    return found


def _scan_id(path: Path) -> str:
    """Empty for a mask, and for what cannot be read."""
    with suppress(CausaugError):
        scan = scan_unless_mask(path)
        return scan.id if scan else ""
    return ""
