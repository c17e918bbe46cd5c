"""Speed and memory of reading, segmenting and training.

CAUSAUG_DATA=... python benchmarks/speed.py [segmenting] [reading] [large] [batch] [commands] [starting] [augmenting]
                                            [stepping] [jobs] [memory]
"""

import shutil
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil
from common import CAUSAUG, WORK, data, process_cost, report, run_parts, seconds

from napari_causaug import Project, read_scan, segment
from napari_causaug.errors import CausaugError, silent
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.writing import write_scan

if TYPE_CHECKING:
    from napari_causaug.segmenter.sampler import SliceSampler
    from napari_causaug.training.randomness import StepRandom

SERIES = "abdomen-ct-dicom/series"


def long_ct(slices: int) -> Path:
    """The series, folded back and forth to this many 1 mm slices."""
    path = WORK / f"ct-{slices}.nii.gz"
    if not path.exists():
        scan = read_scan(data(SERIES))
        voxels = np.pad(scan.voxels.repeat(3, axis=0), ((0, slices), (0, 0), (0, 0)), "symmetric")[:slices]
        affine = scan.geometry.affine / [scan.geometry.spacing[0], 1, 1, 1]
        write_scan(replace(scan, voxels=voxels, geometry=Geometry(voxels.shape, affine)), path)
    return path


def segmenting() -> None:
    """`causaug segment` as a whole process, beside a MONAI script."""
    ours = process_cost([*CAUSAUG, "segment", data(SERIES), "-o", WORK / "mask.nii.gz"], 7)
    theirs = process_cost([sys.executable, Path(__file__).with_name("monai_script.py"), data(SERIES), WORK], 3)
    report("causaug segment, 78 x 512 x 512 DICOM", ours[0], "s")
    report("  peak memory", ours[1], "MB", most=1000)
    report("MONAI script", theirs[0], "s")
    report("  peak memory", theirs[1], "MB")
    report("times as fast", theirs[0] / ours[0], least=20)
    report("share of its memory", ours[1] / theirs[1], most=0.25)
    xray = min(data("lung-xray/images").iterdir())
    report("causaug segment, an X-ray", process_cost([*CAUSAUG, "segment", xray, "-o", WORK / "mask.png"], 5)[0], "s")


def reading() -> None:
    """DICOM series beside SimpleITK, and a folder of 5,000 files."""
    import SimpleITK as sitk

    def with_itk(folder: Path) -> np.ndarray:
        return sitk.GetArrayFromImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))))

    for name in (SERIES, "formats/ct-series-no-extension"):
        theirs = seconds(partial(with_itk, data(name)))
        report(f"{name}: SimpleITK", theirs, "s")
        report(f"{name}: read_scan", seconds(partial(read_scan, data(name))), "s", most=round(theirs, 3))
    crowd = WORK / "crowd"
    if not crowd.exists():
        crowd.mkdir()
        files = sorted(data(SERIES).iterdir())
        for number in range(5000):
            (crowd / str(number)).symlink_to(files[number % len(files)].resolve())

    def listing() -> None:
        with suppress(CausaugError):
            read_scan(crowd, series=99)

    report("listing 5,000 DICOM files", seconds(listing, 1), "s")


def large() -> None:
    """Time and peak memory on 300 and 1,000 slices."""
    for slices in (300, 1000):
        took, peak = process_cost([*CAUSAUG, "segment", long_ct(slices), "-o", WORK / "mask.nii.gz"], 2)
        report(f"causaug segment, {slices} x 512 x 512", took, "s", most=3)
        report("  peak memory", peak, "MB", most=2500)


def batch() -> None:
    """200 MRI volumes on 2 cores and on 1, and the memory beside that for 20. They are copies of the same 20."""
    scans, folder, own = sorted(data("abdomen-mri/images").iterdir()), WORK / "batch", psutil.Process()
    cores, costs = own.cpu_affinity(), {}
    for count, used in ((20, 2), (200, 2), (200, 1)):
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "scans").mkdir(parents=True)
        for number in range(count):
            shutil.copyfile(scans[number % len(scans)], folder / f"scans/{number}.nii.gz")
        own.cpu_affinity(cores[:used])
        took, peak = costs[count, used] = process_cost([*CAUSAUG, "segment", folder / "scans", "-o", folder / "masks"])
        own.cpu_affinity(cores)
        report(f"{count} scans on {used} cores", took, f"s, {peak:.0f} MB")
    report("times as fast on 2 cores", costs[200, 1][0] / costs[200, 2][0], least=1.7)
    report("memory, as a multiple of that for 20", costs[200, 2][1] / costs[20, 2][1], most=1.2)


def commands() -> None:
    """The other commands, on an X-ray, the series and 1,000 slices."""
    xray = min(data("lung-xray/images").iterdir())
    for title, scan, suffix, exports in (
        ("an X-ray", xray, ".png", [".nii.gz"]),
        ("the series", data(SERIES), ".nii.gz", [".dcm", ".rtstruct.dcm", ".stl"]),
        ("1,000 slices", long_ct(1000), ".nii.gz", [".seg.nrrd", ".stl"]),
    ):
        mask = WORK / f"mask{suffix}"
        process_cost([*CAUSAUG, "segment", scan, "-o", mask])
        report(f"{title}: segment() in a warm process", seconds(partial(segment, scan), 1), "s")
        work = {f"convert to {each}": ["convert", mask, WORK / f"copy{each}", "--scan", scan] for each in exports}
        work["score"] = ["score", mask, mask]
        work["restyle"] = ["restyle", scan, mask, "--style", "tissue", "-o", WORK / f"styled{suffix}"]
        for name, words in work.items():
            took, peak = process_cost([*CAUSAUG, *words])
            report(f"{title}: {name}", took, f"s, {peak:.0f} MB")


def starting() -> None:
    """What every use pays: the command's help, and napari's reading of the manifest."""
    report("causaug --help", process_cost([*CAUSAUG, "--help"], 9)[0], "s", most=0.3)
    from npe2 import PluginManifest

    report(
        "napari's reading of the manifest",
        1000 * seconds(lambda: PluginManifest.from_distribution("napari-causaug")),
        "ms",
        most=50,
    )


def _sampler() -> tuple["SliceSampler", "StepRandom"]:
    import torch

    from napari_causaug.data.dataset import read_dataset
    from napari_causaug.data.planning import make_plan
    from napari_causaug.data.prepared import prepare_dataset, read_anatomy
    from napari_causaug.plan.settings import TrainSettings
    from napari_causaug.segmenter.sampler import SliceSampler
    from napari_causaug.training.devices import start_accelerator
    from napari_causaug.training.randomness import StepRandom

    start_accelerator(TrainSettings(device="cpu"))
    dataset = read_dataset(data("abdomen-mri"))
    anatomy = read_anatomy(dataset, WORK / "cache", silent)
    plan = make_plan(anatomy, TrainSettings(), large=False)
    prepared = prepare_dataset(dataset, anatomy, plan.slicing, WORK / "cache", silent)
    return SliceSampler(prepared.training, prepared.structures, plan), StepRandom(0, 0, 32, torch.device("cpu"))


def augmenting() -> None:
    """One batch, beside the nearest chain of MONAI's transforms."""
    import torch
    from monai import transforms as t

    from napari_causaug.segmenter.augment import CANVAS_PER_WINDOW, deform, vary_intensity

    sampler, rng = _sampler()
    batch, window = sampler(rng), sampler.window
    margins = [round(window * (CANVAS_PER_WINDOW - 1) / 2)] * 4
    canvas = torch.nn.functional.pad(torch.cat([batch.images * 255, batch.classes], dim=1), margins).to(torch.uint8)
    chain = t.Compose(
        [
            t.Rand2DElasticd(
                ("image", "label"), 32, (0, 3), (window, window), 1, 0.3, 0.1, None, 0.3, mode=("bilinear", "nearest")
            ),
            t.RandGaussianSmoothd("image", prob=1),
            t.RandBiasFieldd("image", prob=1),
            t.RandAdjustContrastd("image", prob=1),
            t.RandScaleIntensityd("image", 0.25, prob=1),
            t.RandShiftIntensityd("image", 0.06, prob=1),
            t.RandGaussianNoised("image", prob=1),
        ]
    )
    ours = seconds(
        lambda: vary_intensity(deform({"images": canvas[:, :1], "classes": canvas[:, 1:]}, window, rng)["images"], rng),
        15,
    )
    theirs = seconds(lambda: [chain({"image": each[:1] / 255, "label": each[1:]}) for each in canvas])
    report("augmenting 32 slices", 1000 * ours, "ms")
    report("  times as fast as MONAI", theirs / ours, least=3)


def stepping() -> None:
    """A training step's operations a second, as a share of a bare matrix product's."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from napari_causaug import train
    from napari_causaug.plan.settings import TrainSettings
    from napari_causaug.segmenter.methods.causal import Causal
    from napari_causaug.segmenter.recipes import FAST
    from napari_causaug.training.devices import precision

    sampler, rng = _sampler()
    method = Causal(5, FAST, TrainSettings())
    views = method.views(sampler(rng), rng)
    with FlopCounterMode(display=False) as counter:
        method(views).backward()
    useful = counter.get_total_flops() * FAST.batch / rng.batch
    square = torch.rand(2048, 2048).to(torch.bfloat16 if precision("cpu") == "bf16" else torch.float32)
    peak = 2 * 2048**3 / seconds(lambda: square @ square)
    ticks = []
    train(
        data("abdomen-mri"),
        WORK / "steps.causaug",
        steps=60,
        device="cpu",
        progress=lambda share, _: share and ticks.append(time.perf_counter()),
    )
    step = float(np.median(np.diff(ticks)))
    report("matrix multiply", peak / 1e9, "GFLOPS")
    report("training step", step, "s")
    report("  the network's operations, as a share of that rate", useful / step / peak, least=0.6)


def jobs() -> None:
    """Whether training is slower as a job than in the foreground."""
    from napari_causaug.jobs.job import Job

    shutil.rmtree(WORK / "project", ignore_errors=True)
    project = Project.create(WORK / "project", data("abdomen-ct"))
    job, rates = Job(project.jobs / "model.causaug.job"), {"here": [], "background": []}
    for place in (*rates, *rates):
        process_cost([*CAUSAUG, "train", project.folder, "--steps", 80, "--on", place])
        job.wait()
        (first, began), *_, (last, ended) = job.metrics("seconds").items()
        rates[place].append((last - first) / (ended - began))
    report("a job's speed, as a share of the foreground's", sum(rates["background"]) / sum(rates["here"]), least=0.97)


def memory() -> None:
    """Training and a project with 200 cases, beside 20."""
    from napari_causaug.imaging.io import image_files

    tenfold = WORK / "tenfold"
    for path in [] if tenfold.exists() else image_files(data("abdomen-mri/images")):
        scan = read_scan(path)
        (tenfold / "labels").mkdir(parents=True, exist_ok=True)
        for copy in range(10):
            write_scan(
                replace(scan, voxels=scan.voxels.astype(np.int16) + copy), tenfold / "images" / f"{copy}{path.name}"
            )
            shutil.copy(data("abdomen-mri/labels") / path.name, tenfold / "labels" / f"{copy}{path.name}")
    small, big = (
        process_cost([*CAUSAUG, "train", source, "-o", WORK / "m.causaug", "--steps", 20, "--overwrite"])
        for source in (data("abdomen-mri"), tenfold)
    )
    report("training memory, 20 cases", small[1], "MB")
    report("  at 200 cases, as a multiple", big[1] / small[1], most=1.5)
    report("  more time to prepare them", big[0] - small[0], "s")
    shutil.rmtree(WORK / "crowded", ignore_errors=True)
    report("causaug new, 200 cases", process_cost([*CAUSAUG, "new", WORK / "crowded", "--from", tenfold])[0], "s")
    project = Project(WORK / "crowded")
    report("changing one of them", seconds(lambda: project.set_split(project.cases[0].name, "test")), "s")


if __name__ == "__main__":
    run_parts(segmenting, reading, large, batch, commands, starting, augmenting, stepping, jobs, memory)
