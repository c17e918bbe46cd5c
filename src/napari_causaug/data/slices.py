"""Cases cut into slices once, cached on disk, and read back one slice at a time."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from napari_causaug.data.case import Case
from napari_causaug.data.sample import IGNORED, Sample
from napari_causaug.files import atomic
from napari_causaug.hashing import content_key, digest
from napari_causaug.imaging.coverage import EVERYWHERE, coverage
from napari_causaug.imaging.dataset_json import dataset_json_of
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.naming import renumber
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.migrations import FIRST_SLICING_RULES

_VERSION = 1


@dataclass(frozen=True, eq=False)
class Slices:
    """One case's slices. Class i is the i-th structure, and 0 the background."""

    case: Case
    key: str
    """Changes with the content of scan and mask, and with every setting that shaped the slices."""
    content: str
    """Changes with scan, mask and structures alone."""
    file: Path
    shape: tuple[int, ...]
    spacing: Array
    known: Array
    """Slices x structures: whether it was annotated there, or marked absent. If not, it may hide in the background."""
    present: Array
    """Slices x structures: whether it shows there."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_whole(self) -> bool:
        """Whether every structure that shows was drawn on all its slices."""
        return bool(self.known[:, self.present.any(axis=0)].all())

    def read(self, start: int = 0, count: int | None = None) -> Sample:
        """`count` slices from `start`, or all. Not a memory map, whose pages would pile up."""
        size = 2 * self.shape[1] * self.shape[2]
        raw = np.fromfile(self.file, np.uint8, size * (count or len(self) - start), offset=size * start)
        images, classes = raw.reshape(-1, 2, *self.shape[1:]).swapaxes(0, 1)
        return Sample(images, self.spacing, classes=classes, known=self.known[start : start + len(images)])


def content_of(case: Case, structures: Sequence[Structure], ignore: int | None) -> str:
    """A key that changes with scan, mask and structures alone."""
    assert case.mask is not None
    # Style sets store `content`, which has never covered a dataset.json right beside the mask.
    names = [path for path in [dataset_json_of(case.mask)] if path and path.parent != case.mask.absolute().parent]
    files = [content_key(path) for path in (case.scan, case.mask, *names)]
    listed = [(each.value, each.name) for each in structures]
    return digest(files, case.series, listed, ignore, *case.training_key)


def prepare(case: Case, structures: Sequence[Structure], ignore: int | None, slicing: Slicing, cache: Path) -> Slices:
    """The case's slices, cut now unless `cache` has them."""
    content = content_of(case, structures, ignore)
    key = digest(_VERSION, content, case.modality, *slicing_key(slicing))
    return cached(case, key, content, cache, lambda: _cut(case, structures, ignore, slicing))


def slicing_key(slicing: Slicing) -> tuple[object, ...]:
    """For a hash. Checkpoints of version 1 go by one without the rules."""
    return (slicing,) if asdict(slicing.rules) == FIRST_SLICING_RULES else (slicing, slicing.rules)


def present_in(classes: Array, structures: int) -> Array:
    """Slices x structures: whether it shows there."""
    return np.array([np.bincount(each.ravel(), minlength=256)[1 : structures + 1] > 0 for each in classes])


def cached(case: Case, key: str, content: str, cache: Path, make: Callable[[], Sample]) -> Slices:
    """`make` gives a sample with its classes and what is known. It is called only if the cache lacks `key`."""
    pixels, index = cache / f"{key}.slices", cache / f"{key}.npz"
    if not (index.is_file() and pixels.is_file()):
        sample = make()
        images, classes, known, spacing = sample.images, sample.classes, sample.known, sample.spacing
        assert classes is not None
        assert known is not None
        present = present_in(classes, known.shape[1])
        with atomic(pixels) as draft:
            draft.write_bytes(np.stack([images, classes], axis=1).data)
        with atomic(index) as draft:
            np.savez(draft, shape=images.shape, spacing=spacing, known=known, present=present)
    with np.load(index) as stored:
        return Slices(
            case,
            key,
            content,
            pixels,
            tuple(stored["shape"].tolist()),
            stored["spacing"],
            stored["known"],
            stored["present"],
        )


def _cut(case: Case, structures: Sequence[Structure], ignore: int | None, slicing: Slicing) -> Sample:
    scan = case.read()
    drawn = case.read_mask(scan)
    mask = renumber(drawn, structures, ignore)
    values = [each.value for each in structures]
    has_ignored = any(each.value == ignore for each in drawn.structures)
    skipped = coverage(mask, values, by_shape=not has_ignored)
    # A slab would blend a drawn slice with its empty neighbours.
    grid = SliceGrid.of(scan, slicing, slabs=not (skipped or has_ignored))
    sample = Sample.of(scan, grid, mask.labels, values)
    classes = sample.classes
    assert classes is not None
    annotated = mask.annotated_only().structures
    known = np.tile([each in annotated for each in structures], (len(classes), 1))
    ignored = drawn.labels == ignore if has_ignored else None
    across = EVERYWHERE
    for index, slices in enumerate(skipped.annotated if skipped else ()):
        if slices.shape[grid.axes[0]] > 1:
            known[:, index] &= grid.arrange(slices).ravel()
        else:
            across = across & slices
    if across.size > 1:  # Slices that were skipped in another plane are stripes in this one.
        ignored = (mask.labels == 0) & ~across | (False if ignored is None else ignored)
    if ignored is not None:
        classes[grid.classes(ignored, [True]) > 0] = IGNORED
        known[(classes == IGNORED).all(axis=(1, 2))] = False
    return replace(sample, known=known)


def share_within_subjects(cases: Sequence[Slices]) -> list[Slices]:
    """A structure that a 2D image lacks is truly absent if it is drawn on another image of that subject."""
    drawn: dict[str, Array] = {}
    for each in cases:
        if len(each) == 1:
            drawn[each.case.subject] = drawn.get(each.case.subject, False) | each.known & each.present
    return [replace(each, known=each.known | drawn[each.case.subject]) if len(each) == 1 else each for each in cases]
