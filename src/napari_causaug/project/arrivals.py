"""Copying scans and masks into a project a few at a time: much of it is waiting for the disk."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

from napari_causaug.data.case import Case, Dataset, Split
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.project.manifest import IGNORE
from napari_causaug.project.storing import IMPORTED, Store

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 4


def at_once(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` for each item, on threads, with the results in order."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(work, items))


@dataclass
class Arrival:
    """A scan that has been read, and the masks for it."""

    name: str
    scan: Scan
    masks: Sequence[Mask] = ()
    case_id: str = ""
    """Empty until it is a case of the project."""
    subject: str = ""
    split: Split = "train"
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_case(cls, dataset: Dataset, case: Case) -> "Arrival":
        """Read a dataset's case."""
        scan, masks = case.read(), []
        if case.mask:
            mask = case.whole_mask(scan)
            named = (replace(each, name=IGNORE) if each.value == dataset.ignore else each for each in mask.structures)
            masks.append(replace(mask, structures=tuple(named)))
        return cls(case.name, scan, masks, subject=case.subject, split=case.split)


def take(store: Store, arrivals: Sequence[Arrival], dataset: Dataset | None = None, *, join: bool = True) -> None:
    """Store them, with the structures that their `dataset` lists. Without `join`, none is added to the project."""
    if dataset:
        store.add_ignore(dataset.ignore)
        store.meanings(dataset.structures if join else ())
    # In their order, so that names and values do not depend on which thread is first.
    new = {}
    for each in arrivals:
        for mask in each.masks:
            store.meanings(mask.structures, join=join)
        if not each.case_id:
            case = store.new_case(each.name, each.scan, each.subject, each.split)
            each.case_id, new[case.id] = case.id, case

    def write(each: Arrival) -> None:
        if each.case_id in new:
            store.put_scan(new[each.case_id], each.scan)
        if each.masks:
            each.notes += store.put_masks(each.case_id, each.scan, each.masks, unknown=IMPORTED, join=join)

    at_once(write, arrivals)
