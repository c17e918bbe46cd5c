"""Finding the case that a dropped mask belongs to. Where the evidence is unclear, no case is guessed."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice, takewhile
from operator import eq
from pathlib import Path

from napari_causaug.data.pairing import Words, is_mask_folder, says_mask, without_modality, words
from napari_causaug.errors import CausaugError
from napari_causaug.imaging.case_names import folded
from napari_causaug.imaging.finding import holds_dicom, scan_unless_mask
from napari_causaug.imaging.identity import OtherPatient, Provenance
from napari_causaug.imaging.io import image_files, stem
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.records import CaseRecord
from napari_causaug.project.storing import folder_key

_VERSION_WORD = re.compile(
    r"(v|ver|version|rev|reader|rater|copy)\d*|final|new|old|fixed|corrected|edited|manual|truth|roi|pred(iction)?s?"
)
_COPY_NUMBER = re.compile(r" ?\(\d+\)$|(?<=\d)[_-](mask|seg)\d$")
_BIDS_LABEL = re.compile(r"_label-([^_]+)")
_NUMBERED_STRUCTURE = re.compile(r"[ctls]\d\d?")
_OUTLINES_FOLDER = re.compile(r"rois?|contours?|structures?|rtstructs?")
_MAX_LOOKED_AT = 8
"""Files or folders beside a mask."""


def _keys(name: str) -> set[Words]:
    """The ways in which a mask's name may give that of this scan."""
    return {words(name), without_modality(words(name))} - {()}


def _mask_words(path: Path) -> Words:
    return words(_COPY_NUMBER.sub("", stem(path)))


def _parts(own: Words) -> Iterator[tuple[Words, Words]]:
    """Each way to read a mask's name as (case, the rest), the longest case first."""
    for length in range(len(own), 0, -1):
        if not (length < len(own) and own[length].isdigit()):  # c1_2 is not c1.
            yield own[:length], own[length:]
        if length < len(own) and not any(character.isdigit() for word in own[:-length] for character in word):
            yield own[-length:], own[:-length]


def structure_named_by(path: Path, case: ProjectCase, *, whole: bool = False) -> str:
    """What is left of a mask's file name without that of its case: `spleen` of `c1_spleen_mask_v2.nii.gz`.

    With `whole`, words such as `v2` and `T1` stay, since they may be all that tells two files apart.
    """
    if entity := _BIDS_LABEL.search(stem(path)):
        return entity[1]
    own, name = _keys(case.name) | _keys(CaseRecord.load(case.record).stem), _mask_words(path)
    rest = next((rest for key, rest in _parts(name) if key in own), name)
    if rest == name and rest and re.search(r"\d", rest[0]) and not _NUMBERED_STRUCTURE.fullmatch(rest[0]):
        return ""  # Another case's name, on which the user has insisted.
    if not whole:
        rest = tuple(word for word in without_modality(rest) if not _VERSION_WORD.fullmatch(word))
        rest = () if all(word.isdigit() or (len(word) == 1 and word not in "lr") for word in rest) else rest
    return " ".join(word for word in re.findall(r"[^\W_]+", stem(path)) if folded(word) in rest)


@dataclass(frozen=True)
class _Candidate:
    case: ProjectCase
    record: CaseRecord
    dropped: Path | None
    """Its scan's path, if that came with the same drop."""

    @property
    def folder(self) -> str:
        return folder_key(self.dropped) if self.dropped else self.record.folder


class Matcher:
    """A project's cases, by all that a mask can show of its own: its header, its name and its place."""

    def __init__(self, cases: Iterable[ProjectCase], dropped: dict[str, Path], masks: Sequence[Path]) -> None:
        """`dropped` gives, by case id, the scans that came with the `masks`."""
        self._all = {case.id: _Candidate(case, CaseRecord.load(case.record), dropped.get(case.id)) for case in cases}
        self._by: dict[object, list[_Candidate]] = defaultdict(list)
        self._patterns: set[Words] = set()
        for each in self._all.values():
            dicom, name = each.record.dicom, stem(each.dropped) if each.dropped else each.record.stem
            names = _keys(each.case.name) | _keys(name)
            keys = [("scan", each.record.scan), ("folder", each.folder), ("file", (each.folder, name))]
            keys += [("series", dicom.series), ("frame", dicom.frame)] if dicom else []
            for key in (*keys, *(("name", key) for key in names)):
                self._by[key] += [each] if key[1] else []
            self._patterns |= set(map(_pattern, names))
        self._masks = set(masks)
        # Where one mask is called just like its case, the names of the others are those of cases too.
        self._named_as_cases = any(self._by.get(("name", without_modality(_mask_words(path)))) for path in masks)
        self._files_in, self._scan_id, self._scans_in = cache(_files_by_name), cache(_scan_id), cache(self._scans)

    def case_of(self, path: Path, made: Provenance, shown: ProjectCase | None) -> ProjectCase:
        """The case of the mask at `path`. `shown` takes a mask of which nothing says that it is another's."""
        dicom, named = made.dicom, self._named(path)
        for proof in (("scan", made.scan), ("series", dicom and dicom.series), ("frame", dicom and dicom.frame)):
            if found := self._by.get(proof):
                on_screen = [each for each in found if shown and each.case.id == shown.id]
                return _only(path, [each for each in named if each in found] or on_screen or found)
        if scans := self._scans_of_its_name(path):
            found = [each for scan in scans for each in self._cases_of(scan, named)]
            if not found or (scans[1:] and not any(each.dropped for each in found)):
                raise OtherPatient(f"{path} may belong to {scans[-1]}, and not to a case of this project")
            return _only(path, found)
        if named:
            return _only(path, named)
        if self._names_a_case(path):
            raise OtherPatient(f"{path} is named after a case that is not in this project")
        return self._by_place(path, self._all.get(shown.id) if shown else None)

    def _named(self, path: Path) -> list[_Candidate]:
        """A name such as `t2` is every patient's, and counts only within one drop."""
        for key in (*(key for key, _ in _parts(_mask_words(path))), words(path.absolute().parent.name)):
            if found := [each for each in self._by.get(("name", key), ()) if each.dropped or without_modality(key)]:
                return found
        return []

    def _names_a_case(self, path: Path) -> bool:
        own = without_modality(_mask_words(path))
        ends = (end for length in range(1, len(own) + 1) for end in (own[:length], own[-length:]))
        numbered = (word for word in own if not (_NUMBERED_STRUCTURE.fullmatch(word) or _VERSION_WORD.fullmatch(word)))
        return bool(own) and (
            self._named_as_cases
            or own[0].isdigit()
            or any(re.search(r"\d{3}|\D\d\d", word) for word in numbered)
            or any(_pattern(end) in self._patterns and _pattern(end) != end for end in ends)
        )

    def _by_place(self, path: Path, shown: _Candidate | None) -> ProjectCase:
        """The nearest folder with scans decides: it is one subject's, or holds the scan on screen."""
        for folders in _surroundings(path):
            if not (scans := [scan for folder in folders for scan in self._scans_in(folder)]):
                continue
            found = [each for scan in scans for each in self._cases_of(scan, [shown] if shown else [])]
            if len(scans) == 1 and found:
                return shown.case if shown and shown in found else _only(path, found)
            if shown and (shown in found or shown.folder in (folder_key(folder / "scan") for folder in folders)):
                return shown.case
            raise OtherPatient(f"{path} lies with {scans[0]}, and may belong to that")
        if shown is None:
            raise CausaugError(f"{path} is a mask, but no case has its name; open its scan, and drop it alone.")
        return shown.case

    def _scans(self, folder: Path) -> list[Path]:
        """The first few in a folder, with its DICOM folders."""
        with suppress(OSError):
            files = (file for file in image_files(folder) if file not in self._masks and not says_mask(stem(file)))
            series = (each for each in _subfolders(folder) if holds_dicom(each))
            return [each for each in (*islice(files, _MAX_LOOKED_AT), *series) if self._scan_id(each)]
        return []

    def _scans_of_its_name(self, path: Path) -> list[Path]:
        """Those beside the mask, or else around its folder, after which it is named."""
        for key, _ in _parts(_mask_words(path)):
            for folders in _surroundings(path):
                files = [file for folder in folders for file in self._files_in(folder).get(key, ())]
                if scans := [
                    file for file in files if file != path.absolute() and (self._dropped(file) or self._scan_id(file))
                ]:
                    return scans
            if self._by.get(("name", key)):
                break
        return []

    def _dropped(self, scan: Path) -> list[_Candidate]:
        return [each for each in self._by.get(("file", (folder_key(scan), stem(scan))), ()) if each.dropped]

    def _cases_of(self, scan: Path, likely: Sequence[_Candidate]) -> list[_Candidate]:
        if dropped := self._dropped(scan):
            return dropped
        scan_id = self._scan_id(scan)
        same = self._by.get(("scan", scan_id)) or [
            each for each in likely if not each.record.scan and each.case.read().id == scan_id
        ]
        return [each for each in same if each in likely] or same


def _only(path: Path, found: Sequence[_Candidate]) -> ProjectCase:
    """Of several, the one that was dropped from nearest to the mask."""
    nearness = [_nearness(path, each.dropped) for each in found]
    first, *others = (each for each, near in zip(found, nearness, strict=True) if near == max(nearness))
    if others:
        raise OtherPatient(f"{path} may belong to {first.case.name} or to {others[0].case.name}")
    return first.case


def _nearness(mask: Path, scan: Path | None) -> int:
    if scan is None:
        return 0
    folders = [path.absolute().parent.parts for path in (mask, scan)]
    return sum(takewhile(bool, map(eq, *folders))) + len({*folders[0]} & {*folders[1]})


def _pattern(own: Words) -> Words:
    return tuple(re.sub(r"\d+", "#", word) for word in own)


def _subfolders(folder: Path) -> list[Path]:
    """None of a folder that has many, since that is no one subject's."""
    with suppress(OSError), os.scandir(folder) as entries:
        found = list(islice((Path(each.path) for each in entries if each.is_dir()), _MAX_LOOKED_AT + 1))
        return sorted(found) if len(found) <= _MAX_LOOKED_AT else []
    return []


def _surroundings(mask: Path) -> Iterator[list[Path]]:
    """Where its scan may lie, the nearest first: beside it, and if it is in a folder of masks, around that."""
    folder = mask.absolute().parent
    yield [folder]
    if is_mask_folder(folder.name) or _OUTLINES_FOLDER.fullmatch(folded(folder.name)):
        yield [folder.parent]
        yield [each for each in _subfolders(folder.parent) if each != folder]


def _files_by_name(folder: Path) -> dict[Words, list[Path]]:
    found = defaultdict(list)
    with suppress(OSError):
        for file in image_files(folder):
            for key in _keys(stem(file)):
                found[key].append(file)
    return found


def _scan_id(path: Path) -> str:
    """Empty for a mask, and for what cannot be read."""
    with suppress(CausaugError):
        scan = scan_unless_mask(path)
        return scan.id if scan else ""
    return ""
