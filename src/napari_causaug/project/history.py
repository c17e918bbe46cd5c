"""A project's `replaced` folder: every mask that another took the place of, whole and with its provenance."""

import re
import shutil
import time
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from napari_causaug.files import atomic
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask, free_value, label_type
from napari_causaug.imaging.writing import write_own
from napari_causaug.project.records import StoredMask

FOLDER = "replaced"
_NAME = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d)(\d\d)(\d\d)(?:-(\d+))? (.*)")


@dataclass(frozen=True)
class EarlierMask:
    """A mask that a case once had."""

    path: Path
    replaced: str
    """When, as YYYY-MM-DD HH:MM:SS."""


def earlier_masks(mask: Path) -> list[EarlierMask]:
    """Those of the case whose mask is the file `mask`, the newest first."""
    names = (_NAME.fullmatch(path.name) for path in (mask.parent.parent / FOLDER).glob("[0-9]*"))
    own = sorted(
        (name for name in names if name and name[6] == mask.name),
        key=lambda name: (*name.group(1, 2, 3, 4), int(name[5] or 1)),
        reverse=True,
    )
    return [EarlierMask(mask.parent.parent / FOLDER / name[0], "{} {}:{}:{}".format(*name.groups())) for name in own]


def keep(mask: Path, stored: StoredMask | None) -> Path:
    """Put the file `mask` aside, under a name of its own. Without `stored`, it is unreadable, and copied as it is."""
    now = time.strftime("%Y-%m-%d %H%M%S")
    names = (f"{now}{f'-{number}' * (number > 1)} {mask.name}" for number in count(1))
    kept = next(path for name in names if not (path := mask.parent.parent / FOLDER / name).exists())
    if stored:
        write_own(kept, _with_removed(stored))
    else:
        with atomic(kept) as draft:
            shutil.copyfile(mask, draft)
    return kept


def _with_removed(stored: StoredMask) -> Mask:
    mask, removed = stored.mask, stored.removed
    for each in removed.structures if removed else ():
        assert removed
        own = replace(
            each, value=free_value(mask.structures), name=each.name if each.has_name else f"value {each.value}"
        )
        labels = mask.labels.astype(label_type((*mask.structures, own)))
        labels[removed.labels == each.value] = own.value
        authors = {
            **mask.provenance.authors,
            own.value: removed.provenance.authors.get(each.value, Authorship("imported")),
        }
        mask = replace(
            mask,
            labels=labels,
            structures=(*mask.structures, own),
            provenance=replace(mask.provenance, authors=authors),
        )
    return mask
