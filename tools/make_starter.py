"""Make the starter base model and its abdomen ControlNet, as shipped.

    CAUSAUG_DATA=... python tools/make_starter.py [base|controlnet]

The base sees no scan of `abdomen-ct` and no validation MRI, so that benchmarks can test on them.
"""

import os
import sys
from pathlib import Path

from napari_causaug.data.dataset import read_dataset
from napari_causaug.diffusion.cards import CARD, READY_CONTROLNET, STARTER, BaseCard, TunedCard
from napari_causaug.diffusion.pretrain import pretrain
from napari_causaug.diffusion.tune import adapt, control
from napari_causaug.imaging.io import image_files
from napari_causaug.inference.model import READY_FOLDER
from napari_causaug.plan.settings import AdaptSettings, ControlSettings, PretrainSettings
from napari_causaug.training.run import Run

DATA = Path(os.environ["CAUSAUG_DATA"])
WORK = Path("runs/starter")
CHAOS = "CHAOS (Kavur et al. 2021)"
TERMS = {
    "licence": "CC BY-NC-SA 4.0: non-commercial use only",
    "credit": f"{CHAOS}; CURVAS (Riera-Marin et al. 2024); NSCLC-Radiomics (Aerts et al. 2014); "
    "COVID-19 image data collection (Cohen et al. 2020); SPIDER (van der Graaf et al. 2024)",
}


def run(name: str) -> Run:
    """A stage's run, in a folder of its own, that prints its metrics."""
    (WORK / name).mkdir(parents=True, exist_ok=True)
    return Run(WORK / name, record=print)


def make_base() -> None:
    """Pretrain on five kinds of scan, each with its caption."""

    def images(name: str) -> list[Path]:
        return image_files(DATA / name / "images")

    captions = {
        "axial abdomen MRI": [case.scan for case in read_dataset(DATA / "abdomen-mri").cases if case.split == "train"],
        "axial abdomen CT": [DATA / "abdomen-ct-dicom/series", *images("abdomen-ct-slices")],
        "axial chest CT": [path for path in images("lung-ct") if "diffdrr" not in path.name],
        "chest X-ray": images("lung-xray-unsided"),
        "sagittal lumbar spine MRI": images("spine-mri"),
    }
    scans = [(path, caption) for caption, paths in captions.items() for path in paths]
    folder = READY_FOLDER / STARTER
    pretrain(scans, PretrainSettings(steps=5000), folder, run("pretrain"))
    BaseCard.read(folder / CARD).model_copy(update=TERMS).write(folder / CARD)


def make_controlnet() -> None:
    """DreamBooth and then ControlNet, on the abdominal MRI."""
    source, adapted, cache = read_dataset(DATA / "abdomen-mri"), WORK / "adapted", WORK / "cache"
    adapt(source, AdaptSettings(base=STARTER, anatomy="abdomen"), adapted, cache, run("adapt"))
    control(source, adapted, ControlSettings(), READY_CONTROLNET, cache, run("control"))
    card = TunedCard.read(READY_CONTROLNET / CARD)
    card.model_copy(update=TERMS | {"credit": CHAOS}).write(READY_CONTROLNET / CARD)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("base", "controlnet"):
        {"base": make_base, "controlnet": make_controlnet}[part]()
