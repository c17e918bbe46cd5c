"""The tasks that every change to training or inference is judged on, with their fixed splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import nibabel
import numpy as np
from common import WORK, data
from scipy.spatial.transform import Rotation

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.dataset import read_dataset


def split(name: str, last_to_train: str = "~") -> Dataset:
    """The subjects after `last_to_train` validate."""
    dataset = read_dataset(data(name))
    cases = (replace(case, split="train" if case.subject <= last_to_train else "validate") for case in dataset.cases)
    return replace(dataset, cases=tuple(cases))


def after(name: str, last_to_train: str = "") -> list[Case]:
    """The cases of the subjects that do not train."""
    return [case for case in split(name, last_to_train).cases if case.split == "validate"]


def turned_hearts() -> Dataset:
    """`heart-mri`, with each case's direction matrix turned at random."""
    dataset, cases = split("heart-mri", "acdc-100"), []
    for number, case in enumerate(dataset.cases):
        turn = np.eye(4)
        turn[:3, :3] = Rotation.random(rng=number).as_matrix()
        paths = {"scan": WORK / "turned/images" / case.scan.name, "mask": WORK / "turned/labels" / case.mask.name}
        for part, path in paths.items():
            if not path.exists():
                image = nibabel.load(getattr(case, part))
                path.parent.mkdir(parents=True, exist_ok=True)
                nibabel.save(nibabel.Nifti1Image(np.asarray(image.dataobj), turn @ image.affine), path)
        cases.append(replace(case, **paths))
    if not (names := WORK / "turned/dataset.json").exists():
        names.write_bytes(data("heart-mri/dataset.json").read_bytes())
    return replace(dataset, cases=tuple(cases))


@dataclass(frozen=True)
class Task:
    """One model, and for each test set its cases and its target. `source` names the one of the source's modality."""

    train: Callable[[], Dataset]
    tests: dict[str, tuple[Callable[[], Sequence[Case]], float | None]]
    settings: dict[str, object] = field(default_factory=dict)


TASKS = {
    "abdomen-mri": Task(
        lambda: split("abdomen-mri", "chaos-35"),
        {
            "CT": (lambda: after("abdomen-ct"), 91),
            "source": (lambda: after("abdomen-mri", "chaos-35"), None),
            "CT slices": (lambda: after("abdomen-ct-slices"), None),
            "MRI with bright fat": (lambda: after("body-mri"), None),
        },
    ),
    "abdomen-ct": Task(
        lambda: split("abdomen-ct"),
        {"MRI": (lambda: after("abdomen-mri"), 88), "source": (lambda: after("abdomen-ct-slices"), None)},
    ),
    "lungs": Task(lambda: split("lung-ct"), {"X-ray": (lambda: after("lung-xray"), 93)}, {"style": "projection"}),
    "spine": Task(lambda: split("spine-ct"), {"MRI": (lambda: after("spine-mri"), 72)}),
    "sarcoma": Task(
        lambda: split("sarcoma-mri", "sts-24"),
        {
            "source": (lambda: after("sarcoma-mri", "sts-24"), 75),
            "CT": (lambda: after("sarcoma-ct", "sts-24"), 62),
            "PET": (lambda: after("sarcoma-pet", "sts-24"), 60),
        },
    ),
    "heart": Task(lambda: split("heart-mri", "acdc-100"), {"source": (lambda: after("heart-mri", "acdc-100"), 91.5)}),
    "heart-turned": Task(
        turned_hearts, {"source": (lambda: [case for case in turned_hearts().cases if case.split == "validate"], 90)}
    ),
    "ultrasound": Task(
        lambda: split("heart-us", "camus-0040"), {"source": (lambda: after("heart-us", "camus-0040"), 89)}
    ),
    "body": Task(lambda: split("body-ct"), {"MRI": (lambda: after("body-mri"), 50)}),
}
USUAL = list(TASKS)


def _on_source(name: str, last_to_train: str) -> Task:
    return Task(lambda: split(name, last_to_train), {"source": (lambda: after(name, last_to_train), None)})


# These sources are too small to spare a scan, but for the comparison with `plain` on their own modality.
TASKS |= {
    "lungs-source": _on_source("lung-ct", "nsclc-002"),
    "spine-source": _on_source("spine-ct", "totalseg-example"),
    "body-source": _on_source("body-ct", "diffdrr-example"),
}
