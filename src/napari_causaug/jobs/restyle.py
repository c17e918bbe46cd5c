"""Restyling a scan or a slice on request, with an instant style or a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from napari_causaug.diffusion.cards import READY_CONTROLNET
from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.naming import class_table
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.imaging.terms import Plane
from napari_causaug.jobs.previews import Look
from napari_causaug.plan.settings import SamplerSettings
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.sampler import kinds_of
from napari_causaug.segmenter.styles import restyle
from napari_causaug.training.randomness import StepRandom

_MAX_SPAN = 256
"""Styles are made for the resolution at which models learn."""


@lru_cache(maxsize=1)
def _sampler(controlnet: Path, changed: float, settings: SamplerSettings) -> Any:
    from napari_causaug.diffusion.sampler import DiffusionSampler  # Instant styles need no diffusers.

    return DiffusionSampler(controlnet, settings)


@dataclass(frozen=True)
class Restyler:
    settings: SamplerSettings

    def sampler(self, controlnet: Path | None) -> Any:
        folder = controlnet or READY_CONTROLNET
        return _sampler(folder, folder.stat().st_mtime if folder.exists() else 0, self.settings)

    def slices(
        self, images: Array, classes: Array, structures: Sequence[Structure], look: Look, progress: Progress = silent
    ) -> Array:
        """uint8 slices in one look. All share the seed, so that a volume keeps one look throughout."""
        return (
            self._drawn(images, classes, structures, look, progress)
            if look.prompt
            else _instant(images, classes, structures, look, progress)
        )

    def _drawn(
        self, images: Array, classes: Array, structures: Sequence[Structure], look: Look, progress: Progress
    ) -> Array:
        from napari_causaug.diffusion.quality import fault

        sampler = self.sampler(look.controlnet)
        shown = [index for index in range(1, len(structures) + 1) if (classes == index).any()]
        table = np.zeros(len(structures) + 1, np.uint8)
        table[[0, *shown]] = class_table(
            [structures[index - 1] for index in shown], sampler.card.structures, "The ControlNet"
        )
        sampler.base.name_unknown_words([look.prompt])
        frame, drawn = Crop.around(images, classes), list[Array]()
        for start in range(0, len(images), sampler.batch):
            progress(start / len(images), "Generating")
            masks = np.stack(
                [
                    frame.cut(table[each], sampler.base.resolution, labels=True)
                    for each in classes[start : start + sampler.batch]
                ]
            )
            drawn += list(sampler(masks, [look.prompt] * len(masks), [look.seed] * len(masks)))
        if all(map(fault, drawn)) or not np.isfinite(drawn).all():
            raise CausaugError(
                "The generated images are blank or not finite; try another seed, or check the base model."
            )
        return np.stack([frame.paste((each * 255).round().astype(np.uint8), images.shape[1:]) for each in drawn])

    def scan(self, scan: Scan, mask: Mask, look: Look, progress: Progress = silent) -> Scan:
        """The restyled scan, from 0 to 255, on its own grid."""
        plane: Plane = self.sampler(look.controlnet).card.plane if look.prompt else "acquired"
        grid = SliceGrid(scan.geometry, Slicing(plane, None, min(max(scan.geometry.shape), _MAX_SPAN)), slabs=False)
        classes = grid.classes(mask.labels, [each.value for each in mask.structures])
        styled = self.slices(grid.images(scan), classes, mask.structures, look, progress)
        return replace(scan, voxels=grid.restore_image(styled), modality="other", path=None)


@torch.no_grad()
def _instant(images: Array, classes: Array, structures: Sequence[Structure], look: Look, progress: Progress) -> Array:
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
            (restyle([look.style], batch, StepRandom(look.seed, 0, 1, torch.device("cpu")))[0, 0].clamp(0, 1) * 255)
            .round()
            .numpy()
        )
    return styled
