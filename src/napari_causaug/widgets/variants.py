"""The slice on screen in other styles. It needs no Qt."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_causaug.diffusion.cards import CARD
from napari_causaug.errors import Progress
from napari_causaug.imaging.geometry import PLANE_AXES, UPRIGHT_DIRECTIONS, Array, Geometry
from napari_causaug.imaging.overlay import overlay
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.imaging.terms import Plane
from napari_causaug.jobs.previews import Previews
from napari_causaug.plan.style_spec import StyleSpec
from napari_causaug.widgets.task import Message, Task

if TYPE_CHECKING:
    from napari_causaug.widgets.state import ViewerState

_SPAN = 192


@dataclass(frozen=True, eq=False)
class Tile:
    """A picture in a gallery."""

    title: str
    rgb: Array


@dataclass(frozen=True, eq=False)
class Variant(Tile):
    """A restyled slice, which can be laid over its scan."""

    voxels: Array
    """Upright, at the scan's spacing, and one voxel thick along `axis`."""
    axis: int
    index: int
    """Of the scan's slice along `axis`."""


class StyleVariants:
    """The mask, the source and then each variant of one slice, as they arrive."""

    changed = Signal()

    def __init__(self, state: "ViewerState") -> None:
        self._state, self.seed, self.previews = state, 0, Previews()
        self.tiles: list[Tile] = []
        state.leaving.connect(self.clear)

    def clear(self) -> None:
        """Drop the tiles, also those still to come: one scan's must never be laid over another."""
        self.tiles = []
        self.changed.emit()

    def reseed(self) -> None:
        """Make the next preview differ from the last."""
        self.seed = random.randrange(1, 10**6)

    def preview(self, plane: Plane, point: Sequence[int], styles: Sequence[str], prompts: Sequence[str]) -> Task:
        """Restyle the slice through `point`, an index into the upright scan, by each style and each prompt."""
        document, project, seed = self._state.masked, self._state.project, self.seed
        assert document
        geometry, structures, axis = document.scan.geometry, document.structures, PLANE_AXES[plane][0]
        cut = (slice(None),) * axis + (slice(point[axis], point[axis] + 1),)
        voxels, labels = geometry.upright(document.scan.voxels)[cut].copy(), document.labels[cut].copy()
        affine = np.eye(4)
        affine[:3, :3] = UPRIGHT_DIRECTIONS.T * geometry.spacing[geometry.upright_axes]
        scan = Scan(voxels, Geometry(voxels.shape, affine), document.scan.modality)
        grid = SliceGrid(scan.geometry, Slicing(plane, None, _SPAN))
        cards = [each / CARD for each in (project.generator, project.controlnet)] if project else []
        newest = max(filter(Path.is_file, cards), key=lambda card: card.stat().st_mtime, default=None)
        specs = [StyleSpec(style=name, seed=seed) for name in styles]
        specs += [StyleSpec(prompt=prompt, seed=seed, generator=newest and newest.parent) for prompt in prompts]
        self.clear()
        tiles, notes = self.tiles, [f"Seed {seed}."]

        def sample(progress: Progress) -> tuple[Array, Array]:
            return grid.images(scan)[0], grid.classes(labels, [each.value for each in structures])[0]

        def start(sampled: tuple[Array, Array]) -> Task | Message | None:
            image, classes = sampled

            def restyle(progress: Progress) -> Variant:
                spec = specs[done := len(tiles) - 2]
                progress(done / len(specs), "Restyling")
                styled, said = self.previews.restyle(image, classes, structures, spec)
                notes.extend(said)
                rgb = overlay(styled, classes, structures, fill=0)
                return Variant(spec.style or spec.prompt, rgb, grid.restore_image(styled[None]), axis, point[axis])

            def add(*new: Tile) -> Task | Message | None:
                if self.tiles is not tiles:
                    return None
                tiles.extend(new)
                self.changed.emit()
                return Task(restyle, add) if len(tiles) - 2 < len(specs) else Message(notes)

            mask = overlay(np.zeros_like(image), classes, structures, fill=1)
            return add(Tile("mask", mask), Tile("source", overlay(image, classes, structures, fill=0)))

        return Task(sample, start)
