"""Restyling a scan or a slice on request, with an instant style or a prompt."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from napari_causaug.diffusion.cards import generator_folder
from napari_causaug.diffusion.generators import Generator, open_generator
from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.imaging.terms import Plane
from napari_causaug.plan.settings import SamplerSettings
from napari_causaug.plan.style_spec import StyleSpec
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.sampler import kinds_of
from napari_causaug.segmenter.styles import restyle
from napari_causaug.training.randomness import StepRandom

_MAX_SPAN = 256
"""Styles are made for the resolution at which models learn."""


@lru_cache(maxsize=1)
def _loaded(folder: Path, changed: float, settings: SamplerSettings) -> Generator:
    return open_generator(folder, settings)


def _generator(spec: StyleSpec) -> Generator:
    folder = generator_folder(spec.generator, spec.sampler)
    return _loaded(folder, folder.stat().st_mtime if folder.exists() else 0, spec.sampler)


def restyle_slices(
    images: Array, classes: Array, structures: Sequence[Structure], spec: StyleSpec, progress: Progress = silent
) -> Array:
    """From and to uint8 (slice, row, column). All slices share the seed, so that a volume keeps one style."""
    return (_generated if spec.prompt else _instant)(images, classes, structures, spec, progress)


def _generated(
    images: Array, classes: Array, structures: Sequence[Structure], spec: StyleSpec, progress: Progress
) -> Array:
    from napari_causaug.diffusion.quality import fault

    generator = _generator(spec)
    shown = [index for index in range(1, len(structures) + 1) if (classes == index).any()]
    table = np.zeros(len(structures) + 1, np.uint8)
    table[[0, *shown]] = generator.class_table([structures[index - 1] for index in shown])
    generator.name_unknown_words([spec.prompt])
    crop = Crop.around(images, classes, table=generator.frames_table)
    drawn, side = list[Array](), generator.resolution
    for start in range(0, len(images), generator.batch):
        progress(start / len(images), "Generating")
        part = slice(start, start + generator.batch)
        pictures = np.stack([crop.cut(each, side) for each in images[part]])
        masks = np.stack([crop.cut(each, side, labels=True) for each in table[classes[part]]])
        drawn += list(generator(pictures, masks, [spec.prompt] * len(masks), [spec.seed] * len(masks)))
    if all(map(fault, drawn)) or not np.isfinite(drawn).all():
        raise CausaugError("The generated images are blank or not finite; try another seed, or check the generator.")
    return np.stack([crop.paste((each * 255).round().astype(np.uint8), images.shape[1:]) for each in drawn])


def restyle_scan(scan: Scan, mask: Mask, spec: StyleSpec, progress: Progress = silent) -> Scan:
    """The restyled scan, from 0 to 255, on its own grid."""
    plane: Plane = _generator(spec).plane if spec.prompt else "acquired"
    grid = SliceGrid(scan.geometry, Slicing(plane, None, min(max(scan.geometry.shape), _MAX_SPAN)), slabs=False)
    classes = grid.classes(mask.labels, [each.value for each in mask.structures])
    styled = restyle_slices(grid.images(scan), classes, mask.structures, spec, progress)
    return replace(scan, voxels=grid.restore_image(styled), modality="other", path=None)


@torch.no_grad()
def _instant(
    images: Array, classes: Array, structures: Sequence[Structure], spec: StyleSpec, progress: Progress
) -> Array:
    kinds, styled = kinds_of(structures or [Structure.named(1)]), np.empty_like(images)
    for index, (image, labels) in enumerate(zip(images, classes, strict=True)):
        progress(index / len(images), "Restyling")
        batch = Batch(
            torch.tensor(image)[None, None] / 255,
            torch.tensor(labels)[None, None],
            torch.ones(1, len(kinds), dtype=torch.bool),
            kinds,
        )
        styled[index] = (
            (restyle([spec.style], batch, StepRandom(spec.seed, 0, 1, torch.device("cpu")))[0, 0].clamp(0, 1) * 255)
            .round()
            .numpy()
        )
    return styled
