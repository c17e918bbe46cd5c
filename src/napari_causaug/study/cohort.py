"""Going through a cohort's scans with their masks. A case that cannot be read stops no other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.dataset import is_dataset, read_dataset
from napari_causaug.data.layouts import contents
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.evaluation.mask_sets import MaskSet
from napari_causaug.grouping import group_by
from napari_causaug.imaging.case_names import folded, natural_order
from napari_causaug.imaging.dataset_json import dataset_json_in
from napari_causaug.imaging.io import format_of, stem
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.cohort import find_scans
from napari_causaug.project.project import Project
from napari_causaug.project.sources import mask_on
from napari_causaug.threads import overlapped

T = TypeVar("T")

NO_MASK = "It has no mask."
REJECTED = "Its mask is rejected"


@dataclass(frozen=True)
class Cohort:
    """Cases in the order of their names. A case's number is its place here, from 1."""

    source: Path
    dataset: Dataset
    masks: Path | None = None

    @classmethod
    def open(cls, source: Path, masks: Path | None = None) -> "Cohort":
        """A project or a dataset with its own masks; or any scans, with the folder `masks` that `segment` wrote."""
        if masks:
            dataset = _with_masks(source, masks)
        elif Project.is_at(source):
            dataset = Project(source).dataset
        elif source.is_dir() and not is_dataset(source):
            raise CausaugError(f"{source} is no project or dataset; name the folder of its masks with --masks.")
        else:
            dataset = read_dataset(source, unlabelled=True)
        if not any(case.mask for case in dataset.cases):
            raise CausaugError(f"No scan of {source} has a mask{f' of its name in {masks}' if masks else ''}.")
        cases = tuple(sorted(dataset.cases, key=lambda case: natural_order(case.name)))
        return cls(source, replace(dataset, cases=cases), masks)

    @property
    def inputs(self) -> list[Path | None]:
        """What no output may replace."""
        return [dataset_json_in(self.source), *(path for case in self.dataset.cases for path in (case.scan, case.mask))]

    def read(self, case: Case) -> tuple[Scan, Mask]:
        """The mask has its predictions too, and lists each of the cohort's structures."""
        if case.mask is None:
            raise CausaugError(NO_MASK)
        if isinstance(case, ProjectCase) and case.rejected:
            raise CausaugError(f"{REJECTED}: {case.rejected}")
        scan, listed = case.read(), self.dataset.structures
        if isinstance(case, ProjectCase):
            mask = case.stored(scan).listing(listed)
        else:
            mask = MaskSet("", {}, self.dataset).named(mask_on(case.mask, scan, ignore_identity=False))
            taken = {part for each in mask.structures for part in (each.value, each.name)}
            lacking = (each for each in listed if not taken & {each.value, each.name})
            mask = replace(mask, structures=(*mask.structures, *lacking))
        return scan, replace(mask, structures=tuple(e for e in mask.structures if e.value != self.dataset.ignore))

    def each(self, work: Callable[[Case, Scan, Mask], T], progress: Progress) -> Iterator[tuple[int, Case, T | str]]:
        """Each case's number, itself, and what `work` makes of it or else the sentence that says why it cannot."""

        def one(case: Case, _: Progress) -> T | str:
            try:
                return work(case, *self.read(case))
            except CausaugError as error:
                return str(error)

        cases = self.dataset.cases
        for done, (case, result) in enumerate(zip(cases, overlapped(one, cases), strict=True), 1):
            progress(done / len(cases), f"Measuring case {done} of {len(cases)}")
            yield done, case, result.result()


def _with_masks(scans: Path, folder: Path) -> Dataset:
    if not folder.is_dir():
        raise CausaugError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
    found = find_scans([scans], exclude=[folder])
    masks = group_by((path for path in contents(folder) if path.is_dir() or format_of(path)), lambda p: folded(stem(p)))
    cases = []
    for item in found.items:
        first, *more = masks.get(folded(item.name), [None])
        if first and more:
            raise CausaugError(f"{first} and {more[0]} are masks of the same case; remove or rename one.")
        cases.append(Case(item.name, item.path, first, item.name, item.modality, item.series))
    return Dataset(tuple(cases))
