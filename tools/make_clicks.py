"""Make the ready click model, in two stages. docs/models.md says how the shipped one was run.

    CAUSAUG_DATA=... python tools/make_clicks.py first|second MINUTES

The first stage sees no sarcoma, PET, ultrasound or X-ray, nor the three `nsclc` chests, so that benchmarks/clicks.py
can try it on an anatomy and a modality that it has never seen. The second goes on from it with all sets. Neither sees
the subjects that the benchmark tests on.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from napari_causaug.data.case import Case
from napari_causaug.data.dataset import read_dataset
from napari_causaug.inference.click_model import READY_CLICKS, ClickCard, ClickModel
from napari_causaug.plan.settings import LoopSettings
from napari_causaug.segmenter.clicks.train import train_clicks
from napari_causaug.segmenter.clicks.volumes import Volume
from napari_causaug.training.run import Run

DATA = Path(os.environ["CAUSAUG_DATA"])
WORK = Path("runs/clicks")
FIRST = WORK / "first.clicks"
CARD = ClickCard(
    slices=48,
    licence="CC BY-NC-SA 4.0: non-commercial use only",
    credit="CHAOS (Kavur et al. 2021); CURVAS (Riera-Marin et al. 2024); ACDC (Bernard et al. 2018); CAMUS (Leclerc et "
    "al. 2019); SPIDER (van der Graaf et al. 2024); NSCLC-Radiomics (Aerts et al. 2014); soft-tissue sarcoma "
    "(Vallières et al. 2015); COVID-19 image data collection (Cohen et al. 2020), with masks by V7 and CloudFactory; "
    "the model-labelled example scans of TotalSegmentator and DiffDRR",
)
# The last subject that trains, and the set's share of the samples.
FIRST_SETS = {
    "body-ct": ("~", 34),
    "body-mri": ("~", 5),
    "abdomen-mri": ("chaos-35", 20),
    "abdomen-ct-slices": ("~", 3),
    "heart-mri": ("acdc-100", 20),
    "spine-mri": ("spider-a9999", 4),
    "spine-ct": ("totalseg-example", 2),
    "lung-ct": ("diffdrr-example", 2),
}
SECOND_SETS = FIRST_SETS | {
    "lung-ct": ("~", 4),
    "sarcoma-mri": ("sts-24", 11),
    "sarcoma-ct": ("sts-24", 11),
    "sarcoma-pet": ("sts-24", 6),
    "heart-us": ("camus-0040", 5),
    "lung-xray-unsided": ("~", 2),
}


def volume_of(case: Case) -> Volume | None:
    scan = case.read()
    return Volume.of(scan, case.read_mask(scan))


def groups(sets: dict[str, tuple[str, int]]) -> list[tuple[list[Volume], int]]:
    """Each set's volumes, with its share."""
    with ThreadPoolExecutor() as pool:
        cases = ([e for e in read_dataset(DATA / name).cases if e.subject <= last] for name, (last, _) in sets.items())
        volumes = [pool.map(volume_of, own) for own in cases]
        return [(list(filter(None, own)), share) for own, (_, share) in zip(volumes, sets.values(), strict=True)]


def make(stage: str, minutes: float) -> None:
    """Train, and print the metrics."""
    WORK.mkdir(parents=True, exist_ok=True)
    is_first = stage == "first"
    sets, parent = (FIRST_SETS, None) if is_first else (SECOND_SETS, ClickModel.load(FIRST))
    found = groups(sets)
    card = CARD.model_copy(update={"data": ", ".join(f"{len(g[0])} of {n}" for n, g in zip(sets, found, strict=True))})
    settings = LoopSettings(minutes=minutes, seed=int(not is_first), learning_rate=None if is_first else 1.5e-3)
    train_clicks(found, card, parent, settings, FIRST if is_first else READY_CLICKS, Run(WORK, record=print))


if __name__ == "__main__":
    make(sys.argv[1], float(sys.argv[2]))
