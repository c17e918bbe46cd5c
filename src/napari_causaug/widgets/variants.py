"""The scan on screen in other styles. It needs no Qt."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_causaug.diffusion.cards import CARD
from napari_causaug.errors import Progress
from napari_causaug.evaluation.metrics import compare
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.geometry import PLANE_AXES, UPRIGHT_DIRECTIONS, Array, Geometry
from napari_causaug.imaging.intensity import brightness_curve
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.overlay import overlay
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.imaging.terms import Plane
from napari_causaug.inference.choice import Models
from napari_causaug.jobs.previews import Previews
from napari_causaug.plan.style_spec import StyleSpec
from napari_causaug.project.case import ProjectCase
from napari_causaug.widgets.task import Message, Task

if TYPE_CHECKING:
    from napari_causaug.widgets.state import ViewerState

_SPAN = 256


@dataclass(frozen=True, eq=False)
class Tile:
    """A picture in a gallery."""

    title: str
    rgb: Array


@dataclass(frozen=True, eq=False)
class Variant(Tile):
    """Slices of the scan in one look, which can be laid over it."""

    voxels: Array
    """uint8, upright and at the scan's spacing."""
    plane: Plane
    index: int
    """Of the first of them among the scan's slices in `plane`."""
    spec: StyleSpec | None
    """None for the scan's own look."""
    frame: Crop
    """What its picture shows of the slice."""

    @property
    def axis(self) -> int:
        """The upright one across its slices."""
        return PLANE_AXES[self.plane][0]


def _slice_of(scan: Scan, upright: Array, plane: Plane, index: int) -> tuple[Array, Geometry]:
    """A copy of one slice of an upright array on the grid of `scan`, and that slice's own grid."""
    geometry, affine = scan.geometry, np.eye(4)
    affine[:3, :3] = UPRIGHT_DIRECTIONS.T * geometry.spacing[geometry.upright_axes]
    part = upright[(slice(None),) * PLANE_AXES[plane][0] + (slice(index, index + 1),)].copy()
    return part, Geometry(part.shape, affine, geometry.has_size)


def _grid(geometry: Geometry, plane: Plane) -> SliceGrid:
    return SliceGrid(geometry, Slicing(plane, None, _SPAN))


def _frame(scan: Scan, mask: Mask | None, plane: Plane) -> Crop:
    grid = _grid(scan.geometry, plane)
    return Crop.around(grid.images(scan), grid.classes(mask.labels > 0, [True]) if mask else None, table=False)


def _framed(frame: Crop, image: Array, classes: Array | None, structures: Sequence[Structure], fill: float) -> Array:
    outlined = None if classes is None else frame.cut(classes, _SPAN, labels=True)
    return overlay(frame.cut(image, _SPAN), outlined, structures, fill)


def _picture(scan: Scan, mask: Mask | None, plane: Plane, frame: Crop | None = None, fill: float = 0) -> Array:
    grid, structures = _grid(scan.geometry, plane), mask.structures if mask else ()
    classes = grid.classes(mask.labels, [each.value for each in structures])[0] if mask else None
    return _framed(frame or _frame(scan, mask, plane), grid.images(scan)[0], classes, structures, fill)


class StyleVariants:
    """The source and then each variant of one slice, as they arrive."""

    changed = Signal()

    def __init__(self, state: "ViewerState") -> None:
        self._state, self.seed, self.previews = state, 0, Previews()
        self.tiles: list[Variant] = []
        self.shown: Variant | None = None
        """The one that lies over the scan."""
        self.wipe = 1.0
        """The share of the screen's width that it covers, from the left."""
        self.grid: Sequence[Tile] = ()
        """What covers the canvas, to be compared at full size."""
        state.leaving.connect(self.clear)

    def set(self, **fields: object) -> None:
        """Change fields, and tell the views."""
        vars(self).update(fields)
        self.changed.emit()

    def clear(self) -> None:
        """Drop the tiles, also those still to come: one scan's must never be laid over another."""
        self.set(tiles=[], shown=None, grid=())

    def reseed(self) -> None:
        """Make the next preview differ from the last."""
        self.seed = random.randrange(1, 10**6)

    def _restyled(
        self, scan: Scan, labels: Array, structures: Sequence[Structure], like: Variant
    ) -> tuple[Variant, list[str]]:
        """`scan`, whose upright `labels` are given, in the style of `like`."""
        assert like.spec
        geometry, grid = scan.geometry, _grid(scan.geometry, like.plane)
        classes = grid.classes(geometry.from_upright(labels), [each.value for each in structures])
        styled, notes = self.previews.restyle(grid.images(scan), classes, structures, like.spec)
        rgb = _framed(like.frame, styled[0], classes[0], structures, fill=0)
        return replace(like, rgb=rgb, voxels=geometry.upright(grid.restore_image(styled))), notes

    def preview(self, plane: Plane, point: Sequence[int], styles: Sequence[str], prompts: Sequence[str]) -> Task:
        """Restyle the slice through `point`, an index into the upright scan, by each style and each prompt."""
        document, project, seed = self._state.masked, self._state.project, self.seed
        assert document
        whole, structures, index = document.scan, document.structures, point[PLANE_AXES[plane][0]]
        scan = Scan(*_slice_of(whole, whole.geometry.upright(whole.voxels), plane, index), whole.modality)
        mask = Mask(*_slice_of(whole, document.labels, plane, index), structures)
        cards = [each / CARD for each in (project.generator, project.controlnet)] if project else []
        newest = max(filter(Path.is_file, cards), key=lambda card: card.stat().st_mtime, default=None)
        specs = [StyleSpec(style=name, seed=seed) for name in styles]
        specs += [StyleSpec(prompt=prompt, seed=seed, generator=newest and newest.parent) for prompt in prompts]
        self.clear()
        tiles, notes = self.tiles, [f"Seed {seed}."]

        def source(progress: Progress) -> Variant:
            voxels, frame = brightness_curve(scan).to_bytes(scan.voxels), _frame(scan, mask, plane)
            return Variant("source", _picture(scan, mask, plane, frame), voxels, plane, index, None, frame)

        def restyle(progress: Progress) -> Variant:
            spec = specs[done := len(tiles) - 1]
            progress(done / len(specs), "Restyling")
            like = replace(tiles[0], title=spec.style or spec.prompt, spec=spec)
            variant, said = self._restyled(scan, mask.labels, structures, like)
            notes.extend(said)
            return variant

        def add(new: Variant) -> Task | Message | None:
            if self.tiles is not tiles:
                return None
            tiles.append(new)
            self.changed.emit()
            return Task(restyle, add) if len(tiles) <= len(specs) else Message(notes)

        return Task(source, add)

    def whole_volume(self) -> Task:
        """Lay all slices over the scan, in the style of the one that lies there."""
        document, like, tiles = self._state.masked, self.shown, self.tiles
        assert document
        assert like

        def work(progress: Progress) -> tuple[Variant, list[str]]:
            progress(0.1, "Restyling all slices")
            return self._restyled(document.scan, document.labels, document.structures, replace(like, index=0))

        def then(found: tuple[Variant, list[str]]) -> Message | None:
            if self.tiles is not tiles:
                return None
            self.set(shown=found[0])
            return Message(["Scroll through it with the wheel.", *found[1]])

        return Task(work, then)

    def compare(self, real: ProjectCase | None, *, by_model: bool) -> Task:
        """Put the tiles over the canvas, beside a slice of the case `real`, and perhaps with the model's masks."""
        document, tiles, chosen = self._state.masked, self.tiles, self._state.model
        assert document
        scan, plane, index = document.scan, tiles[0].plane, tiles[0].index
        drawn, shown = Mask(*_slice_of(scan, document.labels, plane, index), document.structures), list(tiles)

        def work(progress: Progress) -> tuple[list[Tile], list[str]]:
            slices = {each.title: Scan(each.voxels, drawn.geometry) for each in shown}
            source = _slice_of(scan, scan.geometry.upright(scan.voxels), plane, index)[0]
            slices["source"] = Scan(source, drawn.geometry, scan.modality)
            grid: list[Tile] = list(shown)
            if real:
                other = real.read()
                own_plane = other.geometry.acquired_plane if other.geometry.is_flat else plane
                voxels = other.geometry.upright(other.voxels)
                middle = voxels.shape[PLANE_AXES[own_plane][0]] // 2
                slices[title := f"real: {real.name}"] = Scan(
                    *_slice_of(other, voxels, own_plane, middle), other.modality
                )
                grid.append(Tile(title, _picture(slices[title], None, own_plane)))
            if not by_model:
                return grid, ["The outlines are those of the scan's own mask."]
            models, grid = Models(chosen or Models().predict(scan).mask.model), []
            for done, (title, own) in enumerate(slices.items()):
                progress(done / len(slices), "Segmenting")
                mask = models.predict(own).mask
                is_variant = own.geometry is drawn.geometry
                frame = shown[0].frame if is_variant else None
                scores = compare(mask, drawn.drawn_only()) if is_variant else []
                dice = f", Dice {np.mean([each.dice for each in scores]):.0f}" if scores else ""
                grid.append(Tile(title + dice, _picture(own, mask, plane, frame, fill=0.2)))
            return grid, [f"Each slice was segmented alone by {mask.model}, and scored against the scan's own mask."]

        def then(found: tuple[list[Tile], list[str]]) -> Message | None:
            if self.tiles is not tiles:
                return None
            self.set(grid=found[0])
            return Message(found[1])

        return Task(work, then)
