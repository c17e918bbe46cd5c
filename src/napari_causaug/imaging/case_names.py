"""Naming files by as much of their paths as tells them apart."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from napari_causaug.files import file_name
from napari_causaug.grouping import group_by
from napari_causaug.imaging.io import stem


def folded(name: str) -> str:
    """What two names share if some file system takes them for one."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts case 9 before case 10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.casefold())]


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """A name for each path, safe as a file's name, and distinct ignoring case.

    It is the plain stem unless another path has that too: s1/mri.nii.gz and s2/mri.nii.gz are s1_mri and s2_mri.
    """
    names = [file_name(stem(path)) for path in paths]
    alike = group_by(range(len(names)), lambda index: folded(names[index]))
    taken = Counter(key for key, group in alike.items() if len(group) == 1)
    for group in (group for group in alike.values() if len(group) > 1):
        for index, name in zip(group, _told_apart([paths[index] for index in group]), strict=True):
            names[index] = name
            while taken[folded(names[index])]:
                taken[folded(name)] += 1
                names[index] = f"{name}-{taken[folded(name)]}"
            taken[folded(names[index])] += 1
    return names


def _told_apart(paths: Sequence[Path]) -> list[str]:
    """Paths of one stem: by the folders that they do not all share, and within a folder by their suffixes."""
    folders = [path.absolute().parent.resolve() for path in paths]
    start = 0
    while all(len(each.parts) > start and each.parts[start] == folders[0].parts[start] for each in folders):
        start += 1
    shared = set.intersection(*(set(each.parts[start + 1 :]) for each in folders))
    crowded, names = Counter(folders), []
    for path, folder in zip(paths, folders, strict=True):
        own = [part for at, part in enumerate(folder.parts[start:]) if not at or part not in shared]
        names.append(file_name("_".join([*own, path.name.replace(".", "_") if crowded[folder] > 1 else stem(path)])))
    return names
