"""The masks on one side of a scoring, and which structures they speak of together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.dataset import is_dataset, read_dataset
from napari_causaug.data.layouts import contents, is_labels_folder, is_prediction
from napari_causaug.data.pairing import is_mask_folder, says_mask, without_modality, words
from napari_causaug.errors import CausaugError
from napari_causaug.files import file_name
from napari_causaug.grouping import group_by
from napari_causaug.imaging.case_names import folded, natural_order
from napari_causaug.imaging.dataset_json import dataset_json_of, read_dataset_json
from napari_causaug.imaging.io import format_of, image_files, may_be_dicom, stem
from napari_causaug.imaging.mask import Mask, Structure, free_value, name_key
from napari_causaug.imaging.naming import counterpart
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source, read_mask


@dataclass(frozen=True)
class MaskSet:
    """Masks by case, each read when it is asked for."""

    name: str
    cases: Mapping[str, Callable[[], Mask]]
    dataset: Dataset | None = None
    unscored: set[str] = field(default_factory=set)
    """The cases whose masks are no truth."""

    @classmethod
    def of_dataset(cls, name: str, dataset: Dataset, *, ignore_identity: bool = False) -> "MaskSet":
        """Its true masks, which no prediction is until somebody has approved it."""
        cases = {
            case.name: partial(_true_mask, case, ignore_identity) for case in dataset.cases if case.is_ground_truth
        }
        return cls(
            name, cases, dataset, {case.name for case in dataset.cases if case.mask and not case.is_ground_truth}
        )

    @property
    def notes(self) -> list[str]:
        """On the cases that are left out."""
        names = ", ".join(sorted(self.unscored, key=natural_order))
        return [f"Not scored, as their true masks are predictions that nobody has approved: {names}."] if names else []

    def read(self, case: str) -> Mask:
        """One case's mask."""
        return self.named(self.cases[case]())

    def named(self, mask: Mask) -> Mask:
        """With the dataset's names, wherever in its folder the mask lies."""
        listed = {each.value: each for each in self.dataset.structures} if self.dataset else {}
        own = (each if each.has_name else listed.get(each.value, each) for each in mask.structures)
        # An id would keep a nameless structure from being paired by its value.
        return replace(mask, structures=tuple(each if each.has_name else replace(each, id="") for each in own))

    def ignore(self, mask: Mask) -> int | None:
        """The label of voxels that nobody annotated."""
        return (
            self.dataset.ignore if self.dataset else read_dataset_json(mask.path and dataset_json_of(mask.path)).ignore
        )

    @cached_property
    def _listed(self) -> Sequence[Structure]:
        if self.dataset and self.dataset.structures:
            return self.dataset.structures
        masks = map(self.read, self.cases if len(self.cases) > 1 else ())
        found = {name_key(each.name): each for mask in masks for each in mask.structures}
        return list(found.values())

    def completed(self, mask: Mask, other: Mask) -> Mask:
        """`mask`, listing as absent those structures of `other` that only other cases of this set have.

        Many formats list only what is drawn. A mask that records what it covers is taken at its word, and an empty
        one of a set that lists nothing is healthy throughout.
        """
        if mask.structures and mask.provenance.authors:
            return mask
        if all(counterpart(each, mask.structures) for each in other.structures):
            return mask
        listed = self._listed or (() if mask.structures else other.structures)
        if [(each.value, each.has_name) for each in sorted(listed, key=lambda each: each.value)] == [
            (1, False),
            (255, False),
        ]:
            listed = () if mask.structures else [Structure.named(1)]  # Programs disagree on what "inside" is.
        own = list(mask.structures)
        for each in listed:
            taken = {known.value: known for known in own}.get(each.value)
            if name_key(each.name) in {name_key(known.name) for known in own} or (
                taken and not (taken.has_name and each.has_name)
            ):
                continue
            own.append(replace(each, value=free_value(own, self.ignore(mask))) if taken else each)
        return replace(mask, structures=tuple(own))


def _true_mask(case: Case, ignore_identity: bool) -> Mask:
    assert case.mask
    if case.mask.is_file() and may_be_dicom(case.mask):  # An outline has no grid of its own.
        return read_mask(case.mask, case.read(), ignore_identity=ignore_identity)
    return case.read_mask()


def _mask_in(path: Path) -> Path:
    """A case's folder is its structures, unless it holds them further down, or a single mask."""
    if not path.is_dir():
        return path
    files = image_files(path)
    inner = [each for each in contents(path) if each.is_dir() and is_mask_folder(each.name)]
    inner = inner or [each for each in files if len(files) == 1 and says_mask(stem(each))]
    return inner[0] if len(inner) == 1 else path


def _of_files(name: str, masks: Iterable[tuple[str, Path]], ignore_identity: bool) -> MaskSet:
    cases = {}
    for alike in group_by(masks, lambda each: folded(each[0])).values():
        if len(alike) > 1:
            raise CausaugError(f"{alike[0][1]} and {alike[1][1].name} are the same case; remove or rename one.")
        cases[alike[0][0]] = partial(read_mask, alike[0][1], ignore_identity=ignore_identity)
    return MaskSet(name, cases)


def open_masks(given: Mask | Path, *, several: bool, true: bool, ignore_identity: bool) -> MaskSet:
    """One mask, or with `several` those of a folder, a dataset or a project."""
    if isinstance(given, Mask):
        return MaskSet(str(given.path or "The mask"), {stem(given.path) if given.path else "mask": lambda: given})
    if not several:
        if Project.is_at(given) or is_dataset(given):
            raise CausaugError(f"{given} holds several cases; score a folder of masks against it, or name one mask.")
        return _of_files(str(given), [(stem(given), given)], ignore_identity)
    dataset, own = None, given.resolve()
    if Project.is_at(given) or (own.name == "masks" and Project.is_at(own.parent)):
        dataset = open_source(given if Project.is_at(given) else own.parent)
    elif is_dataset(given):
        dataset = read_dataset(given, unlabelled=True)
    if dataset and true:
        return MaskSet.of_dataset(str(given), dataset, ignore_identity=ignore_identity)
    if dataset:
        masks = [(case.name, case.mask) for case in dataset.cases if case.mask]
        return replace(_of_files(str(given), masks, ignore_identity), dataset=dataset)
    masks = [(stem(path), _mask_in(path)) for path in contents(given) if path.is_dir() or format_of(path)]
    predicted = [name for name, path in masks if is_prediction(path)] if true and is_labels_folder(given) else []
    if len(predicted) == len(masks):  # Then two models are being compared.
        predicted = []
    found = _of_files(str(given), [each for each in masks if each[0] not in predicted], ignore_identity)
    return replace(found, unscored=set(predicted))


def match_cases(predictions: MaskSet, truths: MaskSet, *, all_of_them: bool = True) -> tuple[dict[str, str], list[str]]:
    """For each true case its prediction, by the strictest likeness of names that leaves no doubt; and notes.

    With `all_of_them`, a true case without one is refused.
    """
    if not truths.cases:
        raise CausaugError(f"{truths.name} holds no {'approved ' * bool(truths.unscored)}masks.")
    free, matches = set(predictions.cases), dict[str, str]()
    keys: Sequence[Callable[[str], object]] = (
        lambda name: folded(file_name(name)),
        words,
        lambda name: without_modality(words(name)),
    )
    for key in keys:
        unique = {own: alike[0] for own, alike in group_by(free, key).items() if len(alike) == 1}
        for name, *rivals in group_by({*truths.cases, *truths.unscored} - {*matches}, key).values():
            match = unique.get(key(name))
            # A name may leave its modality out, but a CT is never paired with an MRI.
            if match and not rivals and (key is keys[0] or key(name) in (words(name), words(match))):
                matches[name] = match
                free.remove(match)
    if all_of_them and (lacking := [name for name in truths.cases if name not in matches]):
        raise CausaugError(f"{predictions.name} has no mask for {lacking[0]}; segment that scan too.")
    notes = [f"{name} has no true mask, and is not scored." for name in sorted(free, key=natural_order)]
    return {name: matches[name] for name in sorted(truths.cases, key=natural_order) if name in matches}, notes
