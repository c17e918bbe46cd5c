"""Make the ready generator. docs/models.md says how the shipped one was run.

    CAUSAUG_DATA=... python tools/make_generator.py STEPS BATCH [FOLDER TO START FROM]

It sees no mask at all, so it may take part in any cross-modality result. It sees no scan of `abdomen-ct`, no
validation MRI, and no sarcoma after sts-24, so that benchmarks have unseen subjects.
"""

import os
import sys
from pathlib import Path

from napari_causaug.diffusion.cards import READY_GENERATOR, GeneratorCard
from napari_causaug.diffusion.learn import learn_generator
from napari_causaug.diffusion.looks import Look, framed_slices
from napari_causaug.imaging.io import image_files, read_scan
from napari_causaug.plan.settings import LearnSettings
from napari_causaug.training.run import Run

DATA = Path(os.environ["CAUSAUG_DATA"])
WORK = Path("runs/generator")
RESOLUTION = 160
CARD = GeneratorCard(
    looks=(),
    resolution=RESOLUTION,
    limits="it may give an organ another's brightness, and does not know where bone is",
    licence="CC BY-NC-SA 4.0: non-commercial use only",
    credit="CHAOS (Kavur et al. 2021); HCC-TACE-Seg (Moawad et al. 2021); NSCLC-Radiomics (Aerts et al. 2014); "
    "COVID-19 image data collection (Cohen et al. 2020); SPIDER (van der Graaf et al. 2024); VerSe (Sekuboyina et al. "
    "2021); ACDC (Bernard et al. 2018); CAMUS (Leclerc et al. 2019); soft-tissue sarcoma (Vallières et al. 2015)",
)


def scans(name: str, last: str = "~", without: str = "~") -> list[Path]:
    """Those of a set up to the subject `last`."""
    folder = DATA / name / "images"
    found = image_files(folder if folder.is_dir() else folder.parent)
    return [path for path in found if path.name[: len(last)] <= last and without not in path.name]


def looks() -> list[Look]:
    """Each set of scans, with the most slices that one scan gives."""
    abdomens, chests = (
        [*scans("abdomen-ct-unlabelled"), DATA / "abdomen-ct-dicom/series"],
        scans("lung-ct", "~", "diffdrr"),
    )
    sets = [
        ("CT", "abdomen", "axial", 48, abdomens),
        ("MRI", "abdomen", "axial", 36, scans("abdomen-mri", "chaos-35")),
        ("CT", "chest", "axial", 24, chests),
        ("MRI", "short-axis heart", "acquired", 3, scans("heart-mri", "acdc-100")),
        ("ultrasound", "long-axis heart", "acquired", 1, scans("heart-us", "camus-0040")),
        ("CT", "lungs", "coronal", 24, chests),
        ("X-ray", "lungs", "acquired", 1, scans("lung-xray-unsided")),
        ("CT", "spine", "sagittal", 12, [*abdomens, *scans("spine-ct", "~", "totalseg")]),
        ("MRI", "spine", "acquired", 1, scans("spine-mri")[::2]),
        *((word, "limb", "axial", 8, scans(f"sarcoma-{word.lower()}", "sts-24")) for word in ("CT", "MRI", "PET")),
    ]
    return [
        Look.of(word, anatomy, (framed_slices(read_scan(path), None, plane, RESOLUTION, most) for path in paths))
        for word, anatomy, plane, most, paths in sets
    ]


def make(sets: list[Look], settings: LearnSettings, parent: Path | None, output: Path = READY_GENERATOR) -> None:
    """Train, and print the metrics."""
    WORK.mkdir(parents=True, exist_ok=True)
    data = ", ".join(f"{len(each.images)} slices of {each.anatomy} {each.word}" for each in sets)
    learn_generator(sets, CARD.model_copy(update={"data": data}), parent, settings, output, Run(WORK, record=print))


if __name__ == "__main__":
    make(
        looks(),
        LearnSettings(steps=int(sys.argv[1]), batch=int(sys.argv[2])),
        Path(sys.argv[3]) if sys.argv[3:] else None,
    )
