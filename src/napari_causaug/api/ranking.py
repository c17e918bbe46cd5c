"""Which of a project's models is better: on the same held-out cases, or by cross-validation."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from napari_causaug.api.stages import train_spec
from napari_causaug.data.dataset import fold_subjects
from napari_causaug.errors import CausaugError, Progress, part_of, silent
from napari_causaug.evaluation.metrics import compare
from napari_causaug.evaluation.score import Scores
from napari_causaug.inference.model import SUFFIX, Model
from napari_causaug.inference.segment import predict
from napari_causaug.jobs.specs import Train
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source

MAX_FOLDS = 5
_FOLDS = "folds"


@dataclass(frozen=True)
class Standing:
    """A model's mean Dice by structure, and what it is measured on."""

    name: str
    dice: Mapping[str, float]
    basis: str
    path: Path | None = None

    @property
    def mean(self) -> float | None:
        """Over the structures."""
        return fmean(self.dice.values()) if self.dice else None


def standings(project: Project, progress: Progress = silent) -> list[Standing]:
    """Each of the project's models on its validation and test cases, the best first; and then any cross-validation."""
    models, found = list[Model](), list[Standing]()
    for path in sorted(project.models.glob(f"[!.]*{SUFFIX}")):
        try:
            models.append(Model.load(path.resolve()))
        except CausaugError as error:
            found.append(Standing(path.stem, {}, str(error)))
    cases = [case for case in project.cases if case.is_ground_truth and case.split != "train"] if models else []
    scores: dict[Model, dict[str, Any]] = {model: {} for model in models}
    ignore, read = project.manifest.ignore, 0
    for done, case in enumerate(cases):
        part = part_of(progress, done / len(cases), (done + 1) / len(cases))
        with suppress(CausaugError):
            truth = case.read_mask(scan := case.read()).annotated_only()
            own = [compare(predict(scan, model, part).mask, truth, ignore=ignore) for model in models]
            for model, agreements in zip(models, own, strict=True):
                scores[model][case.id] = agreements
            read += 1
    basis = f"{read} held-out cases" if cases else "No case is set to validate or test."
    basis += f"; {len(cases) - read} cannot be read" if read < len(cases) else ""
    for model, own_scores in scores.items():
        dice = {name: each["dice"] or 0 for name, each in Scores(own_scores).structures.items()}
        found.append(Standing(model.path.stem, dice, basis, model.path))
    crossed = cross_validated(project.models / _FOLDS)
    return sorted(found, key=lambda each: -(each.mean or 0)) + ([crossed] if crossed else [])


def fold_specs(source: Path, output: Path | None = None, folds: int = MAX_FOLDS, **given: Any) -> list[Train]:
    """A training for each fold of the subjects that train or validate, into the folder `output`."""
    if not (output or Project.is_at(source)):
        raise CausaugError("Give -o; only a project has a place of its own for the folds' models.")
    count = min(folds, len(fold_subjects(open_source(source))))
    if count < 2:
        raise CausaugError("Cross-validation needs two folds, and two subjects with drawn or approved masks.")
    folder = output or Project(source).models / _FOLDS
    specs = [train_spec(source, folder / f"fold-{n + 1}-of-{count}{SUFFIX}", None, (), **given) for n in range(count)]
    return [spec.model_copy(update={"fold": (number, count)}) for number, spec in enumerate(specs)]


def cross_validated(folder: Path) -> Standing | None:
    """The mean of the validation scores on the cards of the latest folds in `folder`, of which some may be to come."""
    if not (newest := max(folder.glob(f"fold-*-of-*{SUFFIX}"), key=lambda path: path.stat().st_mtime, default=None)):
        return None
    count = newest.stem.rpartition("-")[2]
    cards = {path: Model.load(path).card for path in folder.glob(f"fold-*-of-{count}{SUFFIX}")}
    latest = cards[newest].training.get("folds_of")
    scores = [own for card in cards.values() if card.training.get("folds_of") == latest for own in card.scores.values()]
    names = dict.fromkeys(name for own in scores for name in own)
    dice = {name: fmean(own[name] for own in scores if name in own) for name in names}
    return Standing("cross-validation", dice, f"{len(scores)} of {count} folds")
