"""Train a click model on the shared sets. docs/models.md says how the shipped one was run.

    CAUSAUG_DATA=... python tools/make_clicks.py all|first OUTPUT --slices 32 --steps N|--minutes N [--batch N --rate R]
        [--from FILE]

`first` sees no sarcoma, PET, ultrasound or X-ray, nor the three `nsclc` chests, so that benchmarks/clicks.py can try
it, as runs/clicks/first.clicks, on an anatomy and a modality that it has never seen. Neither sees the subjects that the
benchmark tests on. Weights fit any number of `--slices`, so a run can start coarse, where a step is cheap.
"""

import argparse
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from napari_causaug import segment
from napari_causaug.data.case import Case
from napari_causaug.data.dataset import read_dataset
from napari_causaug.inference.click_model import ClickCard, ClickModel
from napari_causaug.plan.settings import LoopSettings
from napari_causaug.project.unlabelled import unlabelled_cases
from napari_causaug.segmenter.clicks.train import train_clicks
from napari_causaug.segmenter.clicks.volumes import Volume
from napari_causaug.training.run import Run

DATA = Path(os.environ["CAUSAUG_DATA"])
WORK = Path("runs/clicks")
CARD = ClickCard(
    slices=48,
    licence="CC BY-NC-SA 4.0: non-commercial use only",
    credit="CHAOS (Kavur et al. 2021); CURVAS (Riera-Marin et al. 2024); ACDC (Bernard et al. 2018); CAMUS (Leclerc et "
    "al. 2019); SPIDER (van der Graaf et al. 2024); NSCLC-Radiomics (Aerts et al. 2014); soft-tissue sarcoma "
    "(Vallières et al. 2015); COVID-19 image data collection (Cohen et al. 2020), with masks by V7 and CloudFactory; "
    "HCC-TACE-Seg (Moawad et al. 2021), model-labelled by the ready `abdomen`; "
    "the model-labelled example scans of TotalSegmentator and DiffDRR",
)
# The last subject that trains, and the set's share of the samples.
FIRST_SETS = {
    "body-ct": ("~", 34),
    "body-mri": ("~", 5),
    "abdomen-mri": ("chaos-35", 20),
    "abdomen-ct-slices": ("~", 3),
    "abdomen-ct-unlabelled": ("~", 12),
    "heart-mri": ("acdc-100", 20),
    "spine-mri": ("spider-a9999", 6),
    "spine-ct": ("totalseg-example", 4),
    "lung-ct": ("diffdrr-example", 2),
}
ALL_SETS = FIRST_SETS | {
    "lung-ct": ("~", 4),
    "sarcoma-mri": ("sts-24", 11),
    "sarcoma-ct": ("sts-24", 11),
    "sarcoma-pet": ("sts-24", 6),
    "heart-us": ("camus-0040", 5),
    "lung-xray-unsided": ("~", 2),
}


def volume_of(case: Case) -> Volume | None:
    scan = case.read()
    return Volume.of(scan, case.read_mask(scan) if case.mask else segment(scan, "abdomen"))


def cases_of(name: str) -> Sequence[Case]:
    if name.endswith("unlabelled"):
        return unlabelled_cases([DATA / name / "images"])[0]
    return read_dataset(DATA / name).cases


def groups(sets: dict[str, tuple[str, int]]) -> list[tuple[list[Volume], int]]:
    """Each set's volumes, with its share."""
    with ThreadPoolExecutor() as pool:
        cases = ([e for e in cases_of(name) if e.subject <= last] for name, (last, _) in sets.items())
        volumes = [pool.map(volume_of, own) for own in cases]
        return [(list(filter(None, own)), share) for own, (_, share) in zip(volumes, sets.values(), strict=True)]


def main() -> None:
    """Train, and print the metrics."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", choices=("all", "first"))
    parser.add_argument("output", type=Path)
    for name, kind in (("slices", int), ("steps", int), ("minutes", float), ("batch", int), ("rate", float)):
        parser.add_argument(f"--{name}", type=kind, required=name == "slices")
    parser.add_argument("--from", type=ClickModel.load, dest="parent")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    found = groups(sets := FIRST_SETS if options.sets == "first" else ALL_SETS)
    data = ", ".join(f"{len(volumes)} of {name}" for name, (volumes, _) in zip(sets, found, strict=True))
    card = CARD.model_copy(update={"data": data, "slices": options.slices})
    budget = {"steps": options.steps} if options.steps else {"minutes": options.minutes}
    settings = LoopSettings(**budget, batch=options.batch, learning_rate=options.rate, seed=options.slices)
    train_clicks(found, card, options.parent, settings, options.output, Run(WORK, record=print))


if __name__ == "__main__":
    main()
