"""volumes.csv: the sizes in every mask that batches have put into a folder, as those masks now are."""

import csv
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from napari_causaug.data.layouts import provenance_of
from napari_causaug.errors import CausaugError
from napari_causaug.files import is_hidden, state_folder, write_csv, write_text
from napari_causaug.gate import Gate
from napari_causaug.hashing import content_key, digest
from napari_causaug.imaging.case_names import natural_order
from napari_causaug.imaging.io import format_of, read_mask, stem
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.summary import Summary

VOLUMES = "volumes.csv"
_COLUMNS = ("case", "structure", "size", "unit", "remark", "model", "quality", "cut_off")
_WRITING_SHARE, _UNFELT_SECONDS = 0.02, 0.02
_MEASURED_AGAIN = "Measured from the mask as it is now, which is not as a batch left it."


@dataclass(frozen=True)
class CaseResult(Summary):
    """What became of one scan."""

    case: str
    notes: Sequence[str] = ()
    error: str = ""
    mask: str = ""
    """The file's name. Empty after an error, and if the scan turned out to be a mask."""
    values: Sequence[int] = ()
    """Of the structures in `sizes`."""
    inputs: str = ""
    """A hash of all that decided the mask."""
    content: str = ""
    stamp: str = ""
    """While a file keeps its size and times, it is not hashed again."""


def _stamp(path: Path) -> str:
    found = path.stat()
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


class VolumeTable:
    """The table of one folder. Any number of processes can add to it.

    What its rows were made from is kept in the user's state folder. Without that, they are measured from the masks.
    """

    def __init__(self, folder: Path, gate: Gate) -> None:
        self.folder, self.path, self.gate = folder, folder / VOLUMES, gate
        self._records = state_folder("volumes") / f"{digest(os.path.normcase(folder.resolve()))}.json"
        self._waiting, self._due = list[CaseResult](), 0.0

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock  # Slow to import.

        with FileLock(self._records.with_suffix(".lock")):
            yield

    def check(self) -> None:
        """Refuse unless the table may be written."""
        with self._locked():
            self.gate.check(self.path)

    def _load(self) -> dict[str, CaseResult]:
        """By the mask's name; a failure by its case, behind a slash."""
        with suppress(OSError, ValueError, TypeError):
            return {key: CaseResult(**each) for key, each in json.loads(self._records.read_bytes()).items()}
        return {}

    @cached_property
    def _earlier(self) -> dict[str, CaseResult]:
        return self._load()

    def reusable(self, mask: Path, inputs: str) -> CaseResult | None:
        """The earlier result, if it came of the same `inputs` and its mask is still there unchanged."""
        known = self._earlier.get(mask.name)
        same = known and known.inputs == inputs and mask.is_file() and content_key(mask) == known.content
        return known if same else None

    def add(self, result: CaseResult) -> None:
        """Write it soon. Writing takes longer as the table grows, and is kept to a small share of the time."""
        self._waiting.append(result)
        if (began := time.monotonic()) >= self._due:
            # A table that is open in a spreadsheet is no reason to stop.
            with suppress(CausaugError):
                self.flush()
            took = time.monotonic() - began
            self._due = began + took / _WRITING_SHARE * (took > _UNFELT_SECONDS)

    def flush(self, *, always: bool = False) -> None:
        """Write the table afresh, if any result is waiting."""
        if not (self._waiting or always):
            return
        with self._locked():
            # Failures go with the table, if the user has deleted it.
            known = {key: each for key, each in self._load().items() if each.mask or self.path.exists()}
            for result in self._waiting:
                known.pop(f"/{result.case}", None)
                if result.mask or result.error:
                    known[result.mask or f"/{result.case}"] = result
            now = {key: each for key, each in known.items() if not each.mask}
            listed = set() if self._records.exists() else self._listed()
            for path in self.folder.iterdir() if self.folder.is_dir() else ():
                if format_of(path) and path.is_file() and not is_hidden(path):
                    with suppress(FileNotFoundError):
                        now[path.name] = _current(path, known.get(path.name), listed=stem(path) in listed)
            rows = [
                row for each in sorted(now.values(), key=lambda each: natural_order(each.case)) for row in _rows(each)
            ]
            if rows or self.path.exists():
                write_text(self._records, json.dumps({key: asdict(each) for key, each in now.items()}))
                with self.gate.writing(self.path) as draft:
                    write_csv(draft, [_COLUMNS, *rows])
        self._waiting.clear()

    def _listed(self) -> set[str]:
        with suppress(OSError, ValueError, csv.Error), self.path.open(newline="", encoding="utf-8-sig") as stream:
            return {row[0] for row in csv.reader(stream) if row}
        return set()


def _current(path: Path, known: CaseResult | None, *, listed: bool) -> CaseResult:
    """What the file holds now. One that is no batch's result has no sizes, and so no rows."""
    stamp = _stamp(path)
    if known and known.stamp == stamp:
        return known
    fresh = CaseResult(known.case if known else stem(path), mask=path.name, stamp=stamp)
    if not (provenance_of(path).model or listed or (known and known.content)):
        return fresh
    try:
        fresh = replace(fresh, content=content_key(path))
        if known and known.content == fresh.content:
            return replace(known, stamp=stamp)
        mask = read_mask(path)
    except CausaugError as error:
        return replace(fresh, error=str(error))
    if known and not any(each.has_name for each in mask.structures):  # Most editors drop the names.
        named = {value: Structure.named(value, name) for value, name in zip(known.values, known.sizes, strict=True)}
        mask = replace(mask, structures=tuple(({each.value: each for each in mask.structures} | named).values()))
    values = [each.value for each in mask.structures]
    return replace(fresh, **vars(Summary.of(mask)), values=values, notes=[_MEASURED_AGAIN])


def _rows(result: CaseResult) -> list[Sequence[object]]:
    remark = " ".join([*result.notes, result.error]).strip()
    if not result.sizes:
        return [(result.case, "", "", "", remark, result.model, "", "")] if remark else []
    quality, cut_off = result.quality, {name: str(is_cut).lower() for name, is_cut in result.cut_off.items()}
    return [
        (result.case, name, round(size, 2), result.unit, remark, result.model, quality.get(name), cut_off.get(name))
        for name, size in result.sizes.items()
    ]
