"""Whether a learned generator keeps the anatomy and obeys its prompt, on subjects that it has not seen, and its speed.

CAUSAUG_DATA=... [GENERATOR=folder] python benchmarks/generator.py [quality] [bone] [speed] [picture]
"""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import CAUSAUG, WORK, data, process_cost, report, run_parts, seconds
from tasks import after
from torch import nn
from transformers import AutoModel

from napari_causaug import read_scan, restyle, segment, write_mask
from napari_causaug.diffusion.content import body
from napari_causaug.evaluation.metrics import compare
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.intensity import brightness_curve
from napari_causaug.imaging.io import image_files
from napari_causaug.imaging.overlay import write_sheet
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.imaging.writing import write_scan
from napari_causaug.jobs.previews import Previews
from napari_causaug.plan.style_spec import StyleSpec
from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.training.randomness import StepRandom

GENERATOR = Path(os.environ.get("GENERATOR", "ready"))
MODALITIES = ("CT", "MRI")
_SIDE, _EXAMPLES, _SEEDS = 154, 150, 3


def framed(scan: Scan, where: np.ndarray | None = None) -> torch.Tensor:
    """(slice, 1, side, side): the patient alone, or the table would give a CT away. `where` picks the slices."""
    grid = SliceGrid(scan.geometry, Slicing("acquired", None, 192))
    images = grid.images(scan)
    frame = Crop.around(images, table=False)
    chosen = images if where is None else images[grid.classes(where > 0, [True]).any(axis=(1, 2))]
    slices = torch.from_numpy(np.stack([frame.cut(each, _SIDE) for each in chosen]))[:, None] / 255
    return slices * body(slices)


@cache
def _dino() -> nn.Module:
    return AutoModel.from_pretrained("facebook/dinov2-small")


@torch.no_grad()
def features(slices: torch.Tensor) -> torch.Tensor:
    """By DINOv2, which is not trained here."""
    return torch.cat([_dino()((part.expand(-1, 3, -1, -1) - 0.45) / 0.225).pooler_output for part in slices.split(16)])


def classifier(real: list[torch.Tensor], seed: int) -> nn.Module:
    """Tells the `features` of real CT (0) from those of real MRI (1), under changes of brightness and blur.

    It is a logistic regression, since a network trained from nothing judges drawn images differently on each seed.
    """
    torch.manual_seed(seed)
    rng = StepRandom(seed, 0, 2 * _EXAMPLES, torch.device("cpu"))
    examples = features(vary_intensity(torch.cat([e[rng.shared.integers(len(e), size=_EXAMPLES)] for e in real]), rng))
    layer = nn.Linear(examples.shape[1], 2)
    optimizer = torch.optim.Adam(layer.parameters(), 3e-3, weight_decay=0.1)
    for _ in range(1000):
        optimizer.zero_grad()
        nn.functional.cross_entropy(layer(examples), torch.arange(len(examples)) // _EXAMPLES).backward()
        optimizer.step()
    return layer


def quality() -> None:
    """CT drawn from unseen MRI, and MRI from unseen CT, beside the real scans of those subjects."""
    seen = (image_files(data("abdomen-ct-unlabelled/images")), image_files(data("abdomen-mri/images"))[:16])
    real = [torch.cat([framed(read_scan(path)) for path in paths]) for paths in seen]
    judges = [classifier(real, seed) for seed in range(_SEEDS)]
    unseen = [
        [(scan := case.read(), case.read_mask(scan)) for case in cases]
        for cases in (after("abdomen-ct"), after("abdomen-mri", "chaos-35"))
    ]
    for kind, modality in enumerate(MODALITIES):
        drawn = [(restyle(*pair, prompt=modality, generator=GENERATOR), pair[1]) for pair in unseen[1 - kind]]
        for title, pairs in ((f"real {modality}", unseen[kind]), (f"generated {modality}", drawn)):
            dice = [each.dice for scan, mask in pairs for each in compare(segment(scan, "abdomen"), mask)]
            report(f"{title}: Dice of the recovered mask", np.mean(dice), least=88)
            slices = features(torch.cat([framed(scan, mask.labels) for scan, mask in pairs]))
            for seed, judge in enumerate(judges):
                taken = (judge(slices).argmax(dim=1) == kind).float().mean()
                report(
                    f"{title}: of {len(slices)} slices, taken for it by classifier {seed}", 100 * taken, "%", least=90
                )
            ratios = [
                _brightness(scan, mask, "kidney", real=pairs is not drawn)
                / _brightness(scan, mask, "liver", real=pairs is not drawn)
                for scan, mask in pairs
            ]
            print(f"{title}: kidneys over liver in brightness: {', '.join(f'{each:.2f}' for each in ratios)}")


def _brightness(scan: Scan, mask, word: str, *, real: bool) -> float:
    values = scan.voxels[np.isin(mask.labels, [each.value for each in mask.structures if word in each.name])]
    return float(np.median(brightness_curve(scan).to_bytes(values) if real else values))


def bone() -> None:
    """Vertebrae over the muscle beside them, in the one MRI that has both labelled. It gets only its organs' mask."""
    (case,) = after("body-mri")
    scan = case.read()
    drawn = restyle(scan, segment(scan, "abdomen"), prompt="CT", generator=GENERATOR)
    pairs = [("MRI", scan, case), ("generated CT", drawn, case), *(("real CT", e.read(), e) for e in after("body-ct"))]
    for title, image, own in pairs:
        mask = own.read_mask(image)
        vertebrae, muscle = (
            _brightness(image, mask, word, real=image is not drawn) for word in ("vertebra", "autochthon")
        )
        report(f"{title}: vertebrae over muscle", vertebrae / muscle)


def speed() -> None:
    """A slice as the Styles panel asks for it, and 40 slices from Python and as a command."""
    scan = after("abdomen-mri", "chaos-35")[0].read()
    voxels = scan.voxels[np.arange(40) % len(scan.voxels)]
    scan = replace(scan, voxels=voxels, geometry=Geometry(voxels.shape, scan.geometry.affine))
    mask, grid, previews = segment(scan, "abdomen"), SliceGrid(scan.geometry, Slicing("axial", None, 192)), Previews()
    one = grid.images(scan)[15:16], grid.classes(mask.labels, [1, 2, 3, 4])[15:16], mask.structures
    report(
        "a slice", seconds(lambda: previews.restyle(*one, StyleSpec(prompt="CT", generator=GENERATOR))), "s", most=0.3
    )
    previews.close()
    report("40 slices", seconds(lambda: restyle(scan, mask, prompt="CT", generator=GENERATOR), 3), "s", most=5)
    write_scan(scan, WORK / "forty.nii.gz")
    write_mask(mask, WORK / "forty-mask.nii.gz", overwrite=True)
    words = [
        "restyle",
        WORK / "forty.nii.gz",
        WORK / "forty-mask.nii.gz",
        "-o",
        WORK / "forty-ct.nii.gz",
        "--overwrite",
    ]
    report(
        "as a command", process_cost([*CAUSAUG, *words, "--prompt", "CT", "--generator", GENERATOR], 3)[0], "s", most=5
    )


def picture() -> None:
    """For the docs: the demo CT above, and as MRI below."""
    scan = read_scan(SAMPLE_CT)
    grid = SliceGrid(scan.geometry, Slicing("axial", None, 224))
    scans = (scan, restyle(scan, segment(scan), prompt="MRI", generator=GENERATOR))
    rows = [[each[..., None].repeat(3, axis=2) for each in grid.images(own)[-13::4]] for own in scans]
    write_sheet(Path("docs/images/generator.png"), rows)


if __name__ == "__main__":
    run_parts(quality, bone, speed, picture)
