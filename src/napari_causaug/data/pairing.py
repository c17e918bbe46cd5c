"""Which mask belongs to which scan, by what their paths share. Where that is in doubt, none does."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from napari_causaug.grouping import group_by
from napari_causaug.imaging.case_names import folded
from napari_causaug.imaging.io import format_of, may_be_dicom, stem

_SCAN = r"images?|imaging|imgs?|volumes?|vol|scans?|dicom"
_MASK = r"masks?|msk|segs?|dseg|segmentations?|labels?|labelmap|labeltrainids|gt|annotations?"
_ROLE = re.compile(rf"(?:{_SCAN}|({_MASK}))(\d*)")
_MASK_FOLDER = re.compile(rf"({_MASK}|ground([-_ ]?truth)?)[-_ ]?(tr|ts|va|val)?")
_SCAN_FOLDER = re.compile(rf"({_SCAN}|rawdata)[-_ ]?(tr|ts|va|val)?")
_MODALITY = re.compile(r"ct|cta|mri?|t[12](w|ce?|n|f|gd)?|flair|pet|suv|dwi|adc|us|xray|cxr")
_BIDS_MASK_ENTITY = re.compile(r"(?<=_)(label|seg|desc)-[^_]+(?=_)")
FIRST_CHANNEL = "_0000"
Words = tuple[str, ...]


def words(name: str) -> Words:
    """What tells a name's case: all but the words for scan and mask, so img07 and label07 agree."""
    bare = _BIDS_MASK_ENTITY.sub("", folded(name).removesuffix(FIRST_CHANNEL))
    kept = (role[2] if (role := _ROLE.fullmatch(word)) else word for word in re.findall(r"[^\W_]+", bare))
    return tuple(filter(None, kept))


def without_modality(own: Words) -> Words:
    """What the scans of one visit share."""
    return tuple(word for word in own if not _MODALITY.fullmatch(word))


def says_mask(name: str) -> bool:
    """Whether a file's name has a word such as seg or mask."""
    return any((role := _ROLE.fullmatch(word)) and role[1] for word in re.findall(r"[^\W_]+", folded(name)))


def is_mask_folder(name: str) -> bool:
    """Whether a folder is called labels, segmentations or the like."""
    return bool(_MASK_FOLDER.fullmatch(folded(name)))


def is_picture(path: Path) -> bool:
    """Whether it is a PNG, JPEG or TIFF file."""
    return bool((known := format_of(path)) and known.module == "picture")


@dataclass(frozen=True)
class DatasetEntry:
    """A scan or a mask under `root`."""

    path: Path
    root: Path

    @cached_property
    def parts(self) -> Words:
        """Its folders below the root, and its stem."""
        return (*self.path.relative_to(self.root).parts[:-1], stem(self.path))

    @cached_property
    def folders(self) -> Words:
        """Those that tell its case, and not its role. A DICOM folder is its own last."""
        own = [folded(part) for part in self.parts[: None if self.path.is_dir() else -1]]
        if "derivatives" in own:  # BIDS mirrors the subjects' folders under derivatives/PIPELINE.
            at = own.index("derivatives")
            own[at:] = own[next((n for n in range(at, len(own)) if own[n].startswith("sub-")), at + 1) :]
        return tuple(part for part in own if not (_MASK_FOLDER.fullmatch(part) or _SCAN_FOLDER.fullmatch(part)))

    @cached_property
    def name(self) -> Words:
        """Its path as far as that tells its case, which a mask of the same name shares."""
        return self.folders if self.path.is_dir() else (*self.folders, folded(self.parts[-1]))

    @cached_property
    def words(self) -> Words:
        """Those of `name`, but for the words for scan and mask."""
        return tuple(word for part in self.name for word in words(part))

    @property
    def in_mask_folder(self) -> bool:
        """Whether some folder between it and the root is called labels or the like."""
        return any(map(is_mask_folder, self.parts[:-1]))


_Key = Callable[[DatasetEntry], Hashable]


@dataclass
class Pairing:
    """The masks of each scan. More than one is a doubt that the user has to settle."""

    masks: dict[DatasetEntry, list[DatasetEntry]] = field(default_factory=dict)
    left: list[DatasetEntry] = field(default_factory=list)


def _grid(path: Path) -> Hashable:
    """What NIfTI files on one grid share; for any other file, its path."""
    import nibabel  # Slow to import.

    with suppress(Exception):
        image = nibabel.Nifti1Image.from_filename(path)
        return image.shape, tuple(image.affine.round(2).ravel())
    return path


def _is_of(mask: DatasetEntry, scan: DatasetEntry) -> bool:
    """Whether nothing in their names speaks against it, as of case1 and case2_seg, or smith and jones_seg."""
    telling = {word for word in mask.words if _MODALITY.fullmatch(word) or re.search(r"\d", word)}
    unnamed = mask.path.is_dir() or not without_modality(words(mask.parts[-1]))
    return (
        telling <= {*scan.words}
        and (unnamed or {*without_modality(scan.words)} <= {*mask.words})
        and (not is_picture(mask.path) or is_picture(scan.path) or may_be_dicom(scan.path))
    )


def _are_structures(masks: Sequence[DatasetEntry]) -> bool:
    """Whether the files of one folder are a case's structures, and not the masks of numbered cases or slices."""
    numbered = all(re.search(r"\d\d|^\d|^(case|sub|pat)", " ".join(words(each.parts[-1]))) for each in masks)
    lone = len(masks) == 1 and says_mask(masks[0].parts[-1])
    return masks[0].in_mask_folder and not numbered and not lone and bool(masks[0].folders)


def pair(scans: Sequence[DatasetEntry], masks: Sequence[DatasetEntry]) -> Pairing:
    """Try the same name, then the same but for role and modality, then a folder of structures, then looser ties."""
    found = Pairing(left=list(masks))

    def join(candidates: Sequence[DatasetEntry], key: _Key, *, strict: bool = False) -> set[DatasetEntry]:
        # A scan that has its mask stays a rival, so that its second mask does not go to another.
        index, taken, joined = group_by(scans, key), set(found.masks), set()
        for mask in candidates:
            rivals = [scan for scan in index.get(key(mask), ()) if strict or _is_of(mask, scan)]
            if len(rivals) > 1:
                same_visit = len({without_modality(scan.words) for scan in rivals}) == 1 and not strict
                rivals = [scan for scan in rivals if same_visit and _grid(scan.path) == _grid(mask.path)]
            for scan in (scan for scan in rivals if scan not in taken):
                found.masks.setdefault(scan, []).append(mask)
                joined.add(mask)
        found.left = [mask for mask in found.left if mask not in joined]
        return joined

    def visit(entry: DatasetEntry) -> Words:
        return without_modality(entry.words)

    def number(entry: DatasetEntry) -> Hashable:
        """Up to its last number, after which may come what the mask shows."""
        own = visit(entry)
        return own[: max((at for at, word in enumerate(own, 1) if re.search(r"\d", word)), default=0)] or entry.path

    def place(entry: DatasetEntry) -> Hashable:
        """A subject's folder. The root is one only if it has a single scan."""
        return entry.folders or (len(scans) > 1 and entry.path)

    join(found.left, lambda entry: entry.name, strict=True)
    join(found.left, lambda entry: entry.words, strict=True)
    join(found.left, visit)
    used = {mask.path.parent for own in found.masks.values() for mask in own}
    inside = group_by((mask for mask in found.left if mask.path.parent not in used), lambda mask: mask.path.parent)
    folders = [DatasetEntry(own[0].path.parent, own[0].root) for own in inside.values() if _are_structures(own)]
    whole = {folder.path for key in (visit, place) for folder in join(folders, key)}
    found.left = [mask for mask in found.left if mask.path.parent not in whole]
    for key in (place, number):
        join(found.left, key)
    # These say whose they are, so reading them catches a wrong pair.
    studies = {scan.path: scan for scan in scans if scan not in found.masks}
    for mask in [mask for mask in found.left if mask.path.is_file() and may_be_dicom(mask.path)]:
        if scan := next(filter(None, map(studies.get, mask.path.parents)), None):
            found.masks.setdefault(scan, []).append(mask)
            found.left.remove(mask)
    return found
