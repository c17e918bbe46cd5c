"""Whether the starter keeps masks and obeys prompts, how fast it is, and what it does for a segmenter.

CAUSAUG_DATA=... python benchmarks/diffusion.py [quality] [ablation] [picture] [training_speed] [segmenter]
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import WORK, data, report, run_parts, scored
from stock import stock_images, stock_pipeline, stock_step_seconds
from tasks import after

from napari_causaug import Model, segment, train
from napari_causaug.api.training import run_here
from napari_causaug.data.dataset import read_dataset
from napari_causaug.diffusion.base import Base
from napari_causaug.diffusion.cards import READY_CONTROLNET, STARTER
from napari_causaug.diffusion.pairs import Pairs
from napari_causaug.diffusion.sampler import DiffusionSampler
from napari_causaug.errors import silent
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.io import image_files, read_scan
from napari_causaug.imaging.overlay import overlay, write_sheet
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.inference.model import READY_FOLDER
from napari_causaug.jobs.specs import Adapt, Control, Generate
from napari_causaug.plan.settings import AdaptSettings, ControlSettings, GenerateSettings, Placement, SamplerSettings

BASE = READY_FOLDER / STARTER
MODALITIES = ("CT", "MRI")


@cache
def unseen() -> Pairs:
    """The four validation subjects, which neither the starter, its ControlNet nor `abdomen` trained on."""
    dataset = read_dataset(data("abdomen-mri"))
    cases = tuple(replace(case, split="train") for case in dataset.cases if case.split == "validate")
    return Pairs(
        replace(dataset, cases=cases), Base(BASE, torch.device("cpu")), "axial", "abdomen", WORK / "cache", silent
    )


def framed(paths: list[Path]) -> np.ndarray:
    """About 40 slices of each scan, cropped to the body: uint8 (slice, 96, 96)."""
    slices = []
    for scan in map(read_scan, paths):
        images = SliceGrid(scan.geometry, Slicing("acquired", None, 192)).images(scan)
        frame = Crop.around(images)
        slices += [frame.cut(image, 96) for image in images[:: max(1, len(images) // 40)]]
    return np.stack(slices)


@cache
def classifier() -> Callable[[np.ndarray], np.ndarray]:
    """A small network that tells real CT slices (0) from real MRI slices (1), under changes of brightness and blur."""
    from napari_causaug.segmenter.augment import vary_intensity
    from napari_causaug.training.randomness import StepRandom

    mri = image_files(data("abdomen-mri/images"))
    ct = image_files(data("abdomen-ct/images"))
    volumes = [data("abdomen-ct-dicom/series"), ct[0], ct[3], *image_files(data("lung-ct/images"))[1:]]
    real = [framed([*volumes, *image_files(data("abdomen-ct-slices/images"))]), framed(mri[:16])]
    torch.manual_seed(0)
    nn = torch.nn
    layers = [
        part
        for pair in ((1, 16), (16, 32), (32, 32), (32, 32))
        for part in (nn.Conv2d(*pair, 3, 2, 1), nn.BatchNorm2d(pair[1]), nn.ReLU())
    ]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 2))
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3)
    for step in range(300):
        rng = StepRandom(0, step, 32, torch.device("cpu"))
        images = torch.tensor(np.concatenate([rng.shared.choice(each, 16) for each in real]))[:, None] / 255
        optimizer.param_groups[0]["lr"] = 2e-3 * (1 - step / 300)  # Or its last step would decide the verdicts.
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(vary_intensity(images, rng)), torch.arange(32) // 16).backward()
        optimizer.step()

    def classify(images: np.ndarray) -> np.ndarray:
        return network.eval()(torch.tensor(images, dtype=torch.float32)[:, None]).argmax(dim=1).numpy()

    for kind, paths in enumerate((ct[1:3], mri[16:])):
        report(
            f"the classifier on real {MODALITIES[kind]} of other subjects",
            100 * np.mean(classify(framed(paths) / 255) == kind),
            "%",
        )
    return classify


def judge(title: str, draw: Callable[[np.ndarray, list[str]], np.ndarray], batch: int = 32) -> float:
    """Report both quality figures, and return the images a second."""
    pairs, model, took = unseen(), Model.load("abdomen"), 0.0
    classes = np.stack([pairs.classes(place) for place in pairs.places])
    for kind, modality in enumerate(MODALITIES):
        prompts, began = [pairs.prompt(place, modality) for place in pairs.places], time.perf_counter()
        images = np.concatenate(
            [draw(classes[at : at + batch], prompts[at : at + batch]) for at in range(0, len(classes), batch)]
        )
        took += time.perf_counter() - began
        dice = []
        for case in pairs.prepared.training:
            own = [number for number, place in enumerate(pairs.places) if place.case is case]
            pixel = pairs.places[own[0]].frame.width * case.shape[2] * case.spacing[2] / images.shape[2]
            affine = Geometry.of_picture(1, 1).affine * [case.spacing[0], pixel, pixel, 1]
            found = segment(Scan(images[own], Geometry(images[own].shape, affine)), model).labels
            dice += [
                200
                * np.sum((found == value) & (classes[own] == value))
                / (np.sum(found == value) + np.sum(classes[own] == value))
                for value in range(1, 5)
            ]
        report(f"{title}, {modality}: Dice of the recovered mask", np.mean(dice), least=70)
        report(
            f"{title}, {modality}: taken for that modality", 100 * np.mean(classifier()(images) == kind), "%", least=85
        )
    rate = len(MODALITIES) * len(classes) / took
    report(f"{title}: images a second", rate)
    return rate


def ours(controlnet: Path) -> Callable[[np.ndarray, list[str]], np.ndarray]:
    """The product's sampler, as a function from class maps and prompts to images. Its ControlNet heeds no image."""
    sampler, random = DiffusionSampler(controlnet, SamplerSettings(device="cpu")), np.random.default_rng(0)
    return lambda classes, prompts: sampler(
        classes, classes, prompts, random.integers(2**30, size=len(prompts)).tolist()
    )


def quality() -> None:
    """Mask fidelity, modality and speed, beside diffusers' stock pipeline."""
    pipeline = stock_pipeline(BASE, READY_CONTROLNET, "cpu")
    theirs = judge("stock pipeline", lambda classes, prompts: stock_images(pipeline, classes, prompts, 3.0))
    report("times as fast, at the same batch", judge("fast sampler", ours(READY_CONTROLNET)) / theirs, least=2)


def ablation() -> None:
    """The same figures for a ControlNet that was trained without DreamBooth."""
    without = WORK / "no-dreambooth"
    if not without.exists():
        settings = ControlSettings(base=STARTER, anatomy="abdomen")
        run_here(
            Control(source=data("abdomen-mri"), adapted=None, output=without, settings=settings), Placement(), None
        )
    judge("no DreamBooth", ours(without))


def picture() -> None:
    """The ablation for the docs, on the masks that `abdomen` finds in the demo scan."""
    scan = read_scan(SAMPLE_CT)
    mask, grid = segment(scan), SliceGrid(scan.geometry, Slicing("axial", None, 192))
    slices, classes = grid.images(scan), grid.classes(mask.labels, [each.value for each in mask.structures])
    masks = np.stack([Crop.around(slices).cut(each, 96, labels=True) for each in classes[-9:-1:2]])
    rows = []
    for folder in (WORK / "no-dreambooth", READY_CONTROLNET):
        prompts = [f"axial abdomen {modality}" for modality in MODALITIES for _ in masks]
        images = ours(folder)(np.concatenate([masks, masks]), prompts)
        rows.append(
            [
                overlay(np.uint8(image * 255), each, mask.structures, 0)
                for image, each in zip(images, [*masks, *masks], strict=True)
            ]
        )
    write_sheet(Path("docs/images/ablation.png"), rows)


def training_speed() -> None:
    """Steps a second of DreamBooth and ControlNet, beside diffusers' examples."""
    pairs, ticks = unseen(), []
    images, classes = (np.stack([cut(place) for place in pairs.places[:16]]) for cut in (pairs.image, pairs.classes))
    common = {"source": data("abdomen-mri")}
    for spec in (
        Adapt(**common, output=WORK / "timed-adapt", settings=AdaptSettings(base=STARTER, steps=40)),
        Control(
            **common, output=WORK / "timed-control", adapted=None, settings=ControlSettings(base=STARTER, steps=40)
        ),
    ):
        theirs = stock_step_seconds(stock_pipeline(BASE, READY_CONTROLNET, "cpu"), spec.stage, images, classes, 20)
        ticks.clear()
        run_here(spec, Placement(), None, lambda share, _: share and ticks.append(time.perf_counter()))
        report(f"{spec.stage}: times the examples' steps a second", theirs / np.median(np.diff(ticks)), least=1.5)


def segmenter() -> None:
    """Dice on CT after training on MRI with diffusion images, the tissue style, or both."""
    styles = WORK / "styles"
    run_here(
        Generate(
            source=data("abdomen-mri"),
            controlnet=READY_CONTROLNET,
            output=styles,
            settings=GenerateSettings(modality=("CT",)),
        ),
        Placement(),
        None,
    )
    for style in (["diffusion"], ["tissue"], ["diffusion", "tissue"]):
        path, own = WORK / f"{'+'.join(style)}.causaug", styles if "diffusion" in style else None
        model = train(data("abdomen-mri"), path, style=style, steps=600, style_set=own)
        report(f"{' and '.join(style)}: Dice on CT", scored(model, after("abdomen-ct")).mean["dice"])


if __name__ == "__main__":
    run_parts(quality, ablation, picture, training_speed, segmenter)
