"""Scoring predicted masks against true ones, case by case."""

from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.evaluation.mask_sets import match_cases, open_masks
from napari_causaug.evaluation.metrics import TOLERANCE, compare, pair_up
from napari_causaug.evaluation.score import Scores
from napari_causaug.evaluation.value_pairs import ValuePairs
from napari_causaug.imaging.coverage import recorded_slices
from napari_causaug.imaging.identity import OtherPatient
from napari_causaug.imaging.mask import Mask


def check_same_scan(prediction: Mask, true: Mask) -> None:
    """Refuse two masks that say that they are of different scans or patients."""
    own, other = prediction.provenance, true.provenance
    names = prediction.path or "The prediction", true.path or "the truth"
    if own.dicom and other.dicom:
        if conflict := own.dicom.conflict(other.dicom):
            raise OtherPatient(f"{names[0]} belongs to {conflict} than {names[1]}")
    elif own.scan and other.scan and own.scan != other.scan:
        raise OtherPatient(f"{names[0]} was made on another scan than {names[1]}")


def score(
    predicted: Mask | str | Path,
    truth: Mask | str | Path,
    *,
    tolerance: float = TOLERANCE,
    merged: bool = False,
    ignore_identity: bool = False,
) -> Scores:
    """Dice, HD95, surface Dice and detection figures for each case and structure, matched by name.

    Args:
        predicted: A mask, a mask file, or a folder of them.
        truth: The same, a dataset or a project.
        tolerance: Of surface Dice, in mm or else pixels.
        merged: Score all structures as one.
        ignore_identity: Also score masks that say that they are of different scans or patients.
    """
    given = [Path(each) if isinstance(each, str) else each for each in (predicted, truth)]
    several = all(isinstance(each, Path) and (each.is_dir() or each.suffix == ".toml") for each in given)
    predictions = open_masks(given[0], several=several, true=False, ignore_identity=ignore_identity)
    truths = open_masks(given[1], several=several, true=True, ignore_identity=ignore_identity)
    matches, notes = (
        match_cases(predictions, truths) if several else ({next(iter(truths.cases)): next(iter(predictions.cases))}, [])
    )
    cases, by_value = {}, ValuePairs(merged=merged)
    for name, match in matches.items():
        prediction, true = predictions.read(match), truths.read(name)
        if not ignore_identity:
            check_same_scan(prediction, true)
        true, ignore = truths.completed(true, prediction), truths.ignore(true)
        prediction = predictions.completed(prediction, true)
        paired = pair_up(prediction, true)
        if true.structures and not paired:
            names = [", ".join(each.name for each in mask.structures) for mask in (prediction, true)]
            raise CausaugError(
                f"{prediction.path or 'The prediction'} ({names[0]}) and {true.path or 'the truth'} ({names[1]}) share "
                "no structure's name."
            )
        notes += [
            f"The prediction does not list {each.name}, so it is not scored."
            for each in true.structures
            if each not in paired and each.value != ignore
        ]
        partly = {value for value, slices in recorded_slices(true).items() if not slices.all()}
        notes += [
            f"{name}: {each.name} is scored only on the slices where it is annotated."
            for each in paired
            if each.value in partly
        ]
        cases[name] = compare(prediction, true, tolerance=tolerance, merged=merged, ignore=ignore)
        by_value.add(prediction, true, ignore)
    return Scores(cases, tuple(dict.fromkeys([*truths.notes, *by_value.check(truths.name), *notes])))
