"""Train a ready model, as shipped, and score it on the subjects that were held out.

CAUSAUG_DATA=... python tools/make_ready.py abdomen|lungs
"""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cc3d
import numpy as np

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.dataset import read_dataset
from napari_causaug.files import atomic
from napari_causaug.imaging.io import read_mask
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.writing import write_mask
from napari_causaug.inference.model import READY_FOLDER, Model, read_part, write_model
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter.train import train_segmenter
from napari_causaug.training.run import Run

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from common import scored

DATA = Path(os.environ["CAUSAUG_DATA"])
WORK = Path("runs/ready")
LICENCE = "CC BY-NC-SA 4.0: non-commercial use only"


@dataclass(frozen=True)
class ReadySpec:
    """What a ready model trains on and is scored on, and what its card says of that."""

    structures: tuple[Structure, ...]
    training: Sequence[Case]
    held_out: dict[str, Sequence[Case]]
    settings: TrainSettings
    data: str
    credit: str


def parted(cases: Sequence[Case], subjects: int) -> tuple[list[Case], list[Case]]:
    """The last subjects are held out."""
    aside = list(dict.fromkeys(case.subject for case in cases))[-subjects:]
    return [case for case in cases if case.subject not in aside], [case for case in cases if case.subject in aside]


def abdomen() -> ReadySpec:
    """Four organs, from MRI and CT together."""
    mri = read_dataset(DATA / "abdomen-mri")
    mri_train, mri_test = parted(mri.cases, 4)
    slices_train, slices_test = parted(read_dataset(DATA / "abdomen-ct-slices").cases, 3)
    first, *volumes = read_dataset(DATA / "abdomen-ct").cases
    liver = Case("series", DATA / "abdomen-ct-dicom/series", DATA / "abdomen-ct-dicom/liver.nii.gz")
    return ReadySpec(
        mri.structures,
        [*mri_train, *slices_train, *volumes * 3],  # Thrice, so that CT weighs about as much as MRI.
        {
            "4 T2-SPIR MRI volumes (CHAOS)": mri_test,
            "1 CT volume (AMOS)": [first],
            "1 CT series (CHAOS)": [liver],
            "CT slices of 3 subjects (CURVAS)": slices_test,
        },
        TrainSettings(steps=6000),
        "16 T2-SPIR MRI volumes, 3 CT volumes (2 of them model-labelled) and CT slices of 11 subjects",
        "CHAOS (Kavur et al. 2021); AMOS22 (Ji et al. 2022); CURVAS (Riera-Marin et al. 2024); "
        "the example scans of TotalSegmentator and DiffDRR",
    )


def sided(case: Case, structures: Sequence[Structure]) -> Case | None:
    """Name two separate lungs by their place: the patient's right is on the picture's left."""
    mask = read_mask(case.mask)
    pieces, count = cc3d.largest_k(mask.labels > 0, 2, return_N=True)
    if count < 2:
        return None
    right, left = sorted(structures, key=lambda each: "right" not in each.name)
    first_is_right = np.nonzero(pieces == 1)[2].mean() < np.nonzero(pieces == 2)[2].mean()
    values = np.array([0, right.value, left.value] if first_is_right else [0, left.value, right.value], np.uint8)
    path = WORK / "sided" / case.mask.name
    write_mask(Mask(values[pieces], mask.geometry, tuple(structures)), path)
    return replace(case, mask=path)


def lungs() -> ReadySpec:
    """Both lungs, from CT volumes and X-rays."""
    ct = read_dataset(DATA / "lung-ct")
    ct_train, ct_test = parted(ct.cases, 1)
    xrays = [each for case in read_dataset(DATA / "lung-xray-unsided").cases if (each := sided(case, ct.structures))]
    return ReadySpec(
        ct.structures,
        [*ct_train * 3, *xrays],
        {"42 X-rays": read_dataset(DATA / "lung-xray").cases, "1 CT volume (NSCLC-Radiomics)": ct_test},
        TrainSettings(steps=2400, plane="coronal"),
        f"3 CT volumes (1 of them model-labelled) and {len(xrays)} chest X-rays, sided by position",
        "NSCLC-Radiomics (Aerts et al. 2014); the example scan of DiffDRR; COVID-19 image data collection "
        "(Cohen et al. 2020), with masks by V7 and CloudFactory, and by General Blockchain",
    )


def make(name: str) -> None:
    """Train unless an earlier run left its model, and write that into the package with its scores."""
    spec, work = {"abdomen": abdomen, "lungs": lungs}[name](), WORK / name
    work.mkdir(parents=True, exist_ok=True)
    trained = work / "trained.causaug"
    if not trained.exists():
        dataset = Dataset(tuple(replace(case, split="train") for case in spec.training), spec.structures)
        train_segmenter(dataset, spec.settings, trained, work / "cache", Run(work, record=print))
    model = Model.load(trained)
    scores = {
        title: {structure: round(means["dice"], 1) for structure, means in scored(model, cases).structures.items()}
        for title, cases in spec.held_out.items()
    }
    card = model.card.model_copy(
        update={"data": spec.data, "credit": spec.credit, "licence": LICENCE, "scores": scores}
    )
    with atomic(READY_FOLDER / f"{name}.causaug") as draft:
        write_model(draft, card, model.graph, read_part(trained, "weights.safetensors"))
    print(card.describe())


if __name__ == "__main__":
    make(sys.argv[1])
