r"""The race to Dice 75 on CT after training on MRI, and prediction beside nnU-Net.

    python -m venv NNUNET && NNUNET/bin/pip install nnunetv2
    CAUSAUG_DATA=... NNUNET=... [MINUTES=30] \
    python benchmarks/peers.py [ours] [slaug] [csdg] [nnunet] [predicting] [curves]

Run nothing else meanwhile. `predicting` needs `nnunet` first, and `curves` draws what the others found.
"""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import SimpleITK as sitk
from common import CAUSAUG, WORK, data, process_cost, report, run_parts, scored

from napari_causaug import Model, score, train
from napari_causaug.data.dataset import read_dataset

GOAL = 75
LIMIT = float(os.environ.get("MINUTES", 30))
MARKS = [*(minutes for minutes in (2.5, 5, 10, 20) if minutes < LIMIT), LIMIT]
RACE = WORK / "race"
FOLDERS = {f"nnUNet_{name}": str((RACE / name).absolute()) for name in ("raw", "preprocessed", "results")}
_EVERY_NTH_SLICE = 4


def record(name: str, curve: dict[float, float]) -> None:
    """Print a curve of Dice by minutes, and keep it for `curves`."""
    for minutes, dice in curve.items():
        report(f"{name}, Dice after {minutes:.2f} minutes", dice)
    (RACE / f"{name}.json").write_text(json.dumps(list(curve.items())))


def dice_on_ct(model: Path) -> float:
    """The mean over the four organs of the abdominal CT set."""
    return scored(Model.load(model), read_dataset(data("abdomen-ct")).cases).mean["dice"]


def ours() -> None:
    """The schedule follows the budget, so each point is a run of its own, timed as a whole process."""
    curve, model = {}, RACE / "ours.causaug"
    for minutes in (0.5, 0.75, 1):
        took, _ = process_cost([*CAUSAUG, "train", data("abdomen-mri"), "-o", model, "--minutes", minutes])
        curve[took / 60] = dice_on_ct(model)
    record("causal, fast recipe", curve)


def _baseline(method: str) -> None:
    """One run, whose checkpoints are copied as they come."""

    import torch

    from napari_causaug.plan.settings import TrainSettings
    from napari_causaug.segmenter.export import export
    from napari_causaug.segmenter.methods.base import build_method

    model, began, kept = RACE / f"{method}.causaug", time.monotonic(), []

    def keep(share: float, activity: str) -> None:
        if len(kept) < len(MARKS) - 1 and time.monotonic() - began > 60 * MARKS[len(kept)]:
            kept.append(torch.load(f"{model}.job/checkpoint.pt", weights_only=True))

    settings = TrainSettings(method=method, recipe="paper", minutes=LIMIT)
    card = train(data("abdomen-mri"), model, progress=keep, **settings.model_dump(exclude_unset=True)).card
    print(f"{method}: {card.training['steps']} steps")
    curve, last = {}, dice_on_ct(model)
    network = build_method(len(card.structures) + 1, settings, card.plan)
    for state in kept:
        network.load_state_dict(state["learner"])
        export(network, card, model)
        curve[state["place"][2] / 60] = dice_on_ct(model)
    record(f"{method}, paper recipe", curve | {LIMIT: last})


def slaug() -> None:
    """SLAug, with the paper's recipe."""
    _baseline("slaug")


def csdg() -> None:
    """CSDG, with the paper's recipe."""
    _baseline("csdg")


def _program(name: str) -> str:
    return str(Path(os.environ["NNUNET"]) / "bin" / name)


def _run(name: str, *words: object, **options: object) -> None:
    subprocess.run([_program(name), *map(str, words)], env=os.environ | FOLDERS, check=True, **options)


def _save_upright(image: sitk.Image, path: Path, step: int = 1) -> None:
    """nnU-Net turns nothing, so all scans are given to it in one orientation."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.DICOMOrient(image, "LPS")[:, :, ::step], path)


def _predict(scans: Path, masks: Path, minutes: float) -> list[object]:
    """Without mirroring, and without worker processes, which is its quickest for a few scans."""
    options = "-d 1 -c 2d -f all --disable_tta -device cpu -npp 0 -nps 0 --disable_progress_bar"
    return ["-i", scans, "-o", masks, "-chk", f"{minutes}.pth", *options.split()]


def nnunet() -> None:
    """nnU-Net's 2D configuration, timed from the start of its planning."""
    for folder in FOLDERS.values():
        shutil.rmtree(folder, ignore_errors=True)
    raw, test = RACE / "raw/Dataset001_MRI", RACE / "test"
    cases = [case for case in read_dataset(data("abdomen-mri")).cases if case.trains]
    for case in cases:
        _save_upright(sitk.ReadImage(case.scan), raw / f"imagesTr/{case.name}_0000.nii.gz")
        _save_upright(sitk.ReadImage(case.mask), raw / f"labelsTr/{case.name}.nii.gz")
    labels = json.loads(data("abdomen-mri/dataset.json").read_text())["labels"]
    described = {"labels": labels, "channel_names": {"0": "T2"}, "numTraining": len(cases), "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(described))
    for case in read_dataset(data("abdomen-ct")).cases:
        scan = sitk.ReadImage(case.scan, sitk.sitkFloat32)
        # Its prediction is slow, so long scans are scored on a sample. The window is the paper's.
        step = _EVERY_NTH_SLICE if min(scan.GetSize()) > 50 else 1
        _save_upright(sitk.Clamp(scan, lowerBound=-125, upperBound=275), test / f"images/{case.name}_0000.nii.gz", step)
        _save_upright(sitk.ReadImage(case.mask), test / f"labels/{case.name}.nii.gz", step)
    began = time.time()
    _run("nnUNetv2_plan_and_preprocess", "-d", 1, "-c", "2d", "-np", 2, "-npfp", 2, stdout=subprocess.DEVNULL)
    _run("python", Path(__file__).with_name("nnunet_script.py"), began, *MARKS)
    curve = {}
    for minutes in [mark for mark in MARKS if mark >= 5]:
        _run("nnUNetv2_predict", *_predict(test / "images", test / "masks", minutes), stdout=subprocess.DEVNULL)
        curve[minutes] = score(test / "masks", test / "labels").mean["dice"]
    record("nnU-Net 2D", curve)


def predicting() -> None:
    """Both get the series as NIfTI, since nnU-Net reads no DICOM."""
    scan = RACE / "scan/series_0000.nii.gz"
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(data("abdomen-ct-dicom/series")))
    _save_upright(sitk.ReadImage(files), scan)
    own = process_cost([*CAUSAUG, "segment", scan, "-o", RACE / "mask.nii.gz"], 7)
    words = [_program("nnUNetv2_predict"), *_predict(scan.parent, RACE / "masks", LIMIT)]
    theirs = process_cost(words, env=os.environ | FOLDERS)
    for name, (took, peak) in (("causaug segment", own), ("nnUNetv2_predict", theirs)):
        report(name, took, f"s, {peak:.0f} MB")
    report("times as fast", theirs[0] / own[0], least=20)
    report("share of its memory", own[1] / theirs[1], most=0.25)


def curves() -> None:
    """Report who reached the goal how much sooner, and draw race.png."""
    from PIL import Image, ImageDraw

    found = {path.stem: json.loads(path.read_text()) for path in sorted(RACE.glob("*.json"))}
    reached = {name: next((at for at, dice in curve if dice >= GOAL), None) for name, curve in found.items()}
    own = reached.pop("causal, fast recipe")
    for name, minutes in reached.items():
        title = f"times sooner than {name}" + ("" if minutes else ", at least")
        report(title, (minutes or found[name][-1][0]) / own if own else 0, least=10)

    def at(minutes: float, dice: float) -> tuple[float, float]:
        return 60 + 540 * minutes / LIMIT, 340 - 3.2 * dice

    picture = Image.new("RGB", (800, 390), "white")
    draw = ImageDraw.Draw(picture)
    for dice in (0, 25, 50, GOAL, 100):
        draw.line([at(0, dice), at(LIMIT, dice)], "gray" if dice == GOAL else "gainsboro")
        draw.text(at(0, dice), f"Dice {dice} ", "black", anchor="rm", font_size=13)
    for minutes in (0, *MARKS):
        draw.text(at(minutes, -3), f"{minutes:g} min", "black", anchor="mt", font_size=13)
    for number, (name, colour) in enumerate(zip(found, ("orangered", "teal", "purple", "royalblue"), strict=False)):
        points = [at(*point) for point in found[name]]
        draw.line(points, colour, 2)
        for point in points:
            draw.circle(point, 4, colour)
        draw.text((620, 30 + 22 * number), name, colour, font_size=15)
    picture.save(WORK / "race.png", optimize=True)


if __name__ == "__main__":
    RACE.mkdir(parents=True, exist_ok=True)
    run_parts(ours, slaug, csdg, nnunet, predicting, curves)
