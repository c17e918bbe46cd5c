"""Scans without masks: reading as many as a budget can use, each of them once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_causaug.data.case import Case
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.scan import Scan

_MAX_NAMED = 10
_SAMPLED = np.s_[::4, ::4]


@dataclass
class LeftOut:
    """The unlabelled scans that a stage does not learn from, each with its cause."""

    causes: list[str] = field(default_factory=list)

    def add(self, case: Case, cause: str) -> None:
        """`cause` ends a sentence about `case`."""
        self.causes.append(f"{case.name} {cause}")

    @property
    def notes(self) -> list[str]:
        """A sentence for each, but for the last of very many."""
        more = len(self.causes) - _MAX_NAMED
        named = [f"Left out: {each.removesuffix('.')}." for each in self.causes[:_MAX_NAMED]]
        return named + ([f"Left out: {more} more scans without masks."] if more > 0 else [])


def slice_key(image: Array) -> bytes:
    """A hash of pixels on a model's grid, which are the same in every copy and format of a scan."""
    return hashlib.sha256(np.ascontiguousarray(image).data).digest()


class KnownSlices:
    """A set of uint8 slices. One grey level is no difference, since a cache may be from another release or computer."""

    def __init__(self, images: Iterable[Array]) -> None:
        alike = defaultdict(list)
        for image in images:
            alike[image.shape].append(image[_SAMPLED].astype(np.int16))
        self._by_shape = {shape: np.stack(own) for shape, own in alike.items()}

    def __contains__(self, image: Array) -> bool:
        known = self._by_shape.get(image.shape)
        return known is not None and bool(np.abs(known - image[_SAMPLED]).max(axis=(1, 2)).min() <= 1)


def distinct_scans(
    cases: Sequence[Case], seed: int, left_out: LeftOut, progress: Progress
) -> Iterator[tuple[Case, Scan]]:
    """Those that can be read, in a random order, so that any first few stand for all."""
    seen: dict[str, str] = {}
    for done, index in enumerate(np.random.default_rng(seed).permutation(len(cases))):
        progress(0, f"Reading scan {done + 1} of {len(cases)} without a mask")
        case = cases[index]
        try:
            scan = case.read()
        except CausaugError as error:
            left_out.causes.append(str(error))
            continue
        if scan.id in seen:
            left_out.add(case, f"is a copy of {seen[scan.id]}")
        else:
            seen[scan.id] = case.name
            yield case, scan
