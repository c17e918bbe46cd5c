"""Scoring predicted masks against true ones, case by case."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.dataset_json import dataset_json_of, read_dataset_json
from napari_causaug.imaging.io import read_mask, stem
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.measures import TOLERANCE, Agreement, compare, pair_up
from napari_causaug.project.dataset import by_case, entries, is_dataset, natural_order, read_dataset

MEASURES = ("dice", "hd95", "surface_dice")


@dataclass(frozen=True)
class Scores:
    cases: Mapping[str, Sequence[Agreement]]
    notes: tuple[str, ...] = ()

    @property
    def structures(self) -> dict[str, dict[str, float | None]]:
        """Each structure's mean of every measure, over the cases."""
        rows = [each for case in self.cases.values() for each in case]
        return {
            name: {key: _mean(getattr(each, key) for each in rows if each.structure == name) for key in MEASURES}
            for name in dict.fromkeys(each.structure for each in rows)
        }

    @property
    def mean(self) -> dict[str, float | None]:
        """The mean of `structures`."""
        structures = self.structures.values()
        return {key: _mean(each[key] for each in structures) for key in MEASURES}

    def as_json(self) -> dict[str, object]:
        cases = {
            name: {
                each.structure: {key: value for key, value in asdict(each).items() if key != "structure"}
                for each in case
            }
            for name, case in self.cases.items()
        }
        return {"mean": self.mean, "structures": self.structures, "cases": cases, "notes": self.notes}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _masks_in(folder: Path) -> dict[str, Path]:
    paths = (
        [case.mask for case in read_dataset(folder, unlabelled=True).cases if case.mask]
        if is_dataset(folder)
        else entries(folder)
    )
    return by_case(paths)


def _pairs(predicted: Mask | Path, truth: Mask | Path, notes: list[str]) -> Sequence[tuple[Mask | Path, Mask | Path]]:
    if not (isinstance(predicted, Path) and isinstance(truth, Path) and predicted.is_dir() and truth.is_dir()):
        return [(predicted, truth)]
    claimed, true = _masks_in(predicted), _masks_in(truth)
    if not true:
        raise CausaugError(f"{truth} holds no masks.")
    pairs = []
    for key in sorted(true, key=natural_order):
        match = claimed.pop(key, None) or claimed.pop(f"{key}_0000", None)
        if match is None:
            raise CausaugError(f"{predicted} has no mask for {true[key].name}; segment that scan too.")
        pairs.append((match, true[key]))
    notes += [f"{path.name} has no true mask, and is not scored." for path in claimed.values()]
    return pairs


def score(
    predicted: Mask | str | Path, truth: Mask | str | Path, *, tolerance: float = TOLERANCE, merged: bool = False
) -> Scores:
    """Dice, HD95 and surface Dice for each case and structure, matched by name.

    Args:
        predicted: A mask, a mask file, or a folder of them.
        truth: The same, or a dataset.
        tolerance: Of surface Dice, in mm or else pixels.
        merged: Score all structures as one.
    """
    notes: list[str] = []
    cases = {}
    given = [Path(each) if isinstance(each, str) else each for each in (predicted, truth)]
    for pair in _pairs(given[0], given[1], notes):
        claimed, true = (each if isinstance(each, Mask) else read_mask(each) for each in pair)
        ignore = read_dataset_json(true.path and dataset_json_of(true.path)).ignore
        paired = pair_up(claimed, true)
        if true.structures and not paired:
            names = [", ".join(each.name for each in mask.structures) for mask in (claimed, true)]
            raise CausaugError(
                f"{claimed.path or 'The prediction'} ({names[0]}) and {true.path or 'the truth'} ({names[1]}) share "
                "no structure's name."
            )
        notes += [
            f"The prediction does not list {each.name}, so it is not scored."
            for each in true.structures
            if each not in paired and each.value != ignore
        ]
        cases[stem(true.path) if true.path else "mask"] = compare(
            claimed, true, tolerance=tolerance, merged=merged, ignore=ignore
        )
    return Scores(cases, tuple(dict.fromkeys(notes)))
