"""Train a ready model, as shipped, and score it on the subjects that were held out.

    CAUSAUG_DATA=... python tools/make_ready.py abdomen|lungs|heart|heart-ultrasound|spine

A run that is stopped resumes. One that has finished is only scored and packed again, with today's post-processing.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from derived_cases import (
    bright_fat,
    imitated,
    late_enhancement,
    mirrored,
    model_labelled,
    sided,
    without,
    without_contrast,
)
from quantising import Inputs, quantised

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.dataset import read_dataset
from napari_causaug.data.sample import Sample
from napari_causaug.files import atomic
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure, name_key
from napari_causaug.inference.model import READY_FOLDER, Model, read_part, write_model
from napari_causaug.inference.pipeline import infer
from napari_causaug.inference.segment import grid_for
from napari_causaug.plan.plan import (
    BrightnessWeighting,
    ComponentFilter,
    QualityControl,
)
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter.train import train_segmenter
from napari_causaug.training.run import Run

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from common import data, scored

WORK = Path("runs/ready")
LABELLER = Path(__file__).parents[1] / "tests/stored/release-1/abdomen.causaug"
_BUDGET = {"steps": 3600, "batch": 32, "network": "compact"}
"""The shipped ones were stopped by the clock, at the steps that their cards give."""
LICENCE = "CC BY-NC-SA 4.0: non-commercial use only"


@dataclass(frozen=True)
class ReadySpec:
    """What a ready model trains on and is scored on, and what its card says of that."""

    structures: tuple[Structure, ...]
    training: Sequence[Case]
    others: Sequence[Case]
    """Scans of other anatomy, on which it learns to find nothing."""
    held_out: dict[str, Sequence[Case]]
    settings: TrainSettings
    data: str
    credit: str
    purpose: str
    limits: str
    by_brightness: bool = True
    """Whether its plan has `refinement`, which harms a thin or uneven structure."""


def cases_of(name: str) -> list[Case]:
    """Those of a shared set."""
    return list(read_dataset(data(name)).cases)


def parted(cases: Sequence[Case], subjects: int) -> tuple[list[Case], list[Case]]:
    """The last subjects are held out."""
    aside = list(dict.fromkeys(case.subject for case in cases))[-subjects:]
    return [case for case in cases if case.subject not in aside], [case for case in cases if case.subject in aside]


def limbs(count: int) -> list[Case]:
    """Sarcoma scans, in CT and MRI by turns. The last 12 subjects are left for benchmarks/quality.py."""
    ct, mri = (parted(cases_of(f"sarcoma-{modality}"), 12)[0] for modality in ("ct", "mri"))
    trunks = (4, 6)  # These show lung or spine.
    return [(ct, mri)[number % 2][number] for number in range(len(ct)) if number not in trunks][:count]


def pictures(*names: str) -> list[Case]:
    """About two dozen of the first half of each set."""
    halves = [cases[: len(cases) // 2] for cases in map(cases_of, names)]
    return [case for half in halves for case in half[:: max(len(half) // 24, 1)]]


def abdomen() -> ReadySpec:
    """Four organs, from MRI and CT together."""
    mri_train, mri_test = parted(cases_of("abdomen-mri"), 4)
    slices_train, slices_test = parted(cases_of("abdomen-ct-slices"), 3)
    first, *volumes = cases_of("abdomen-ct")
    # On hcc-07 the labeller takes fat for kidney.
    scans = [path for path in sorted(data("abdomen-ct-unlabelled").rglob("*.nii.gz")) if "hcc-07" not in path.name]
    more = [model_labelled(Model.load(LABELLER), Case(path.name.split(".")[0], path)) for path in scans]
    ct = [*volumes, *more[::2]]
    return ReadySpec(
        read_dataset(data("abdomen-mri")).structures,
        # The volumes twice, so that CT weighs about as much as MRI.
        [
            *mri_train,
            *slices_train,
            *volumes * 2,
            *more,
            *imitated(without_contrast, ct, "CT"),
            *imitated(bright_fat, ct, "MRI"),
        ],
        [*limbs(16), *pictures("lung-xray-unsided", "heart-us", "spine-mri")],
        {
            "4 T2-SPIR MRI volumes (CHAOS)": mri_test,
            "1 CT volume (AMOS)": [first],
            "1 CT series (CHAOS)": [
                Case("series", data("abdomen-ct-dicom/series"), data("abdomen-ct-dicom/liver.nii.gz"))
            ],
            "CT slices of 3 subjects (CURVAS)": slices_test,
            "1 MRI volume with bright fat (model-labelled)": cases_of("body-mri"),
        },
        TrainSettings.of(pixel_mm=2.133, kind="organ", **_BUDGET),
        "16 T2-SPIR MRI volumes, 8 CT volumes (7 of them model-labelled), CT slices of 11 subjects, imitations of CT "
        "without contrast and of MRI with bright fat, and scans of other anatomy",
        "CHAOS (Kavur et al. 2021); AMOS22 (Ji et al. 2022); CURVAS (Riera-Marin et al. 2024); HCC-TACE-Seg (Moawad "
        "et al. 2021); the example scans of TotalSegmentator and DiffDRR",
        "liver, kidneys and spleen on CT and MRI volumes of adults",
        "on single slices through an organ's tip; fat around a kidney can be taken for it",
    )


def lungs() -> ReadySpec:
    """Both lungs, from CT volumes and X-rays. It learns to doubt a mirrored X-ray, whose lungs look much the same."""
    ct = read_dataset(data("lung-ct"))
    ct_train, ct_test = parted(ct.cases, 1)
    xrays = [each for case in cases_of("lung-xray-unsided") if (each := sided(case, ct.structures))]
    return ReadySpec(
        ct.structures,
        [*ct_train * 2, *xrays],
        [*limbs(6), *pictures("heart-us", "spine-mri"), *map(mirrored, xrays[::2])],
        {"42 X-rays": cases_of("lung-xray"), "1 CT volume (NSCLC-Radiomics)": ct_test},
        TrainSettings.of(plane="coronal", kind="organ", **_BUDGET),
        f"3 CT volumes (1 of them model-labelled), {len(xrays)} chest X-rays sided by position, "
        "and scans of other anatomy",
        "NSCLC-Radiomics (Aerts et al. 2014); the example scan of DiffDRR; COVID-19 image data collection "
        "(Cohen et al. 2020), with masks by V7 and CloudFactory, and by General Blockchain",
        "both lungs on frontal chest X-rays, with what lies behind the heart, and on CT volumes",
        "where a lung is white throughout; lateral views and children are untried",
    )


def heart() -> ReadySpec:
    """Both ventricles and the myocardium, on short-axis MRI."""
    train, test = parted(cases_of("heart-mri"), 15)
    return ReadySpec(
        read_dataset(data("heart-mri")).structures,
        [*train, *imitated(late_enhancement, train[::2], "MRI")],
        [*limbs(10), *cases_of("abdomen-mri")[:3], *pictures("lung-xray-unsided", "heart-us", "spine-mri")],
        {"15 cine MRI stacks (ACDC)": test},
        TrainSettings.of(orientation="any", pixel_mm=1.15, kind="organ", **_BUDGET),
        "60 short-axis cine MRI stacks, imitations of late enhancement, and scans of other anatomy",
        "ACDC (Bernard et al. 2018)",
        "both ventricles and the left myocardium on short-axis MRI, at any angle",
        "on the right ventricle at base and apex, and on long-axis views; real late enhancement is untried",
        by_brightness=False,
    )


def heart_ultrasound() -> ReadySpec:
    """The left heart, on apical views."""
    train, test = parted(cases_of("heart-us"), 12)
    return ReadySpec(
        read_dataset(data("heart-us")).structures,
        train,
        [*limbs(2), *cases_of("heart-mri")[:2], *pictures("lung-xray-unsided", "spine-mri", "abdomen-ct-slices")],
        {"48 ultrasound frames of 12 subjects (CAMUS)": test},
        TrainSettings.of(kind="organ", **_BUDGET),
        "192 apical two- and four-chamber ultrasound frames of 48 subjects, and scans of other anatomy",
        "CAMUS (Leclerc et al. 2019)",
        "the left ventricle, its myocardium and the left atrium on apical two- and four-chamber ultrasound frames",
        "on the atrium where the sector cuts it; other views, children and frames with overlays are untried",
        by_brightness=False,
    )


def spine() -> ReadySpec:
    """The lumbar vertebrae, on sagittal slices."""
    train, test = parted(cases_of("spine-mri"), 10)
    ct = read_dataset(data("spine-ct"))
    return ReadySpec(
        ct.structures,
        [*ct.cases, *train * 2],
        [*limbs(2), *pictures("lung-xray-unsided", "heart-us")],
        {"16 sagittal MRI slices of 10 subjects (SPIDER)": test},
        TrainSettings.of(kind="row", plane="sagittal", **_BUDGET),
        "18 sagittal MRI slices, 2 CT volumes (1 of them model-labelled), and scans of other anatomy",
        "SPIDER (van der Graaf et al. 2024); VerSe (Sekuboyina et al. 2021); the example scan of TotalSegmentator",
        "the vertebrae L1 to L5 on sagittal MRI that shows the sacrum",
        "by one in its numbers where S1 looks like a vertebra; it learned from 2 CT volumes only, and CT is unscored",
        by_brightness=False,
    )


SPECS = {each.__name__.replace("_", "-"): each for each in (abdomen, lungs, heart, heart_ultrasound, spine)}


def train(name: str, spec: ReadySpec) -> Path:
    """The model's file, which an earlier run may have left."""
    trained = WORK / name / "trained.causaug"
    if not trained.exists():
        cases = [*spec.training, *(without(spec.structures, case) for case in spec.others)]
        dataset = Dataset(tuple(replace(case, split="train") for case in cases), spec.structures)
        trained.parent.mkdir(parents=True, exist_ok=True)
        train_segmenter(dataset, spec.settings, trained, trained.parent / "cache", Run(trained.parent, record=print))
    return trained


def inputs_of(model: Model, cases: Sequence[Case]) -> Inputs:
    """What the network is shown as it segments them."""
    shown: list[Array] = []

    def logits(slices: Array) -> Array:
        shown.append(slices)
        return model.logits(slices)

    for scan in (case.read() for case in cases):
        infer(Sample.of(scan, grid_for(scan, model.card.plan)), model.card.plan, logits)
        while shown:
            yield {"slices": shown.pop()}


def halved_weights(model: Model) -> bytes:
    """With the kernels in half precision. They serve only as a start for training."""
    weights = safetensors.numpy.load(read_part(model.path, "weights.safetensors"))
    return safetensors.numpy.save(
        {name: own.astype(np.float16) if own.ndim > 1 else own for name, own in weights.items()}
    )


def make(name: str) -> None:
    """Train, and write the model into the package with its scores."""
    spec = SPECS[name]()
    model = Model.load(train(name, spec))
    seen = [*spec.training[:: max(len(spec.training) // 24, 1)], *spec.others[:: max(len(spec.others) // 6, 1)]]
    graph, weights = quantised(model.graph, inputs_of(model, seen)).SerializeToString(), halved_weights(model)
    # It knows its modalities, so it needs neither other looks nor a correction of its odds.
    ensemble = model.card.plan.ensemble.model_copy(update={"looks": ()})
    refinement = BrightnessWeighting() if spec.by_brightness else None
    steps = {
        "ensemble": ensemble,
        "correction": None,
        "refinement": refinement,
        "postprocessing": ComponentFilter(),
        "quality": QualityControl(),
    }
    plan = model.card.plan.model_copy(update=steps)
    model = Model(model.path, model.card.model_copy(update={"plan": plan}), graph)
    scores = {}
    for title, cases in spec.held_out.items():
        dice = {name_key(name): round(means["dice"], 1) for name, means in scored(model, cases).structures.items()}
        scores[title] = {each.name: dice[key] for each in spec.structures if (key := name_key(each.name)) in dice}
    texts = {"purpose": spec.purpose, "limits": spec.limits, "data": spec.data, "credit": spec.credit}
    card = model.card.model_copy(update=texts | {"licence": LICENCE, "scores": scores})
    with atomic(READY_FOLDER / f"{name}.causaug") as draft:
        write_model(draft, card, graph, weights)
    print(card.describe())


if __name__ == "__main__":
    make(sys.argv[1])
