"""The Styles panel: the slice on screen in other looks, and the diffusion stages."""

import random
from dataclasses import dataclass
from functools import partial
from typing import Any

import napari
import numpy as np
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QLineEdit, QListWidgetItem

from napari_causaug.diffusion.cards import CARD
from napari_causaug.errors import Progress
from napari_causaug.imaging.geometry import PLANE_AXES, UPRIGHT_DIRECTIONS, Array, Geometry
from napari_causaug.imaging.overlay import overlay
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.slicing import SliceGrid, Slicing
from napari_causaug.jobs.previews import Previews
from napari_causaug.plan.catalog import instant_styles
from napari_causaug.plan.settings import AdaptSettings, GenerateSettings
from napari_causaug.plan.style_spec import StyleSpec
from napari_causaug.project.project import Project
from napari_causaug.widgets import job_actions
from napari_causaug.widgets.forms import Form, StyleChoice
from napari_causaug.widgets.panel import NO_PROJECT, Panel
from napari_causaug.widgets.parts import button, fold, offer, row, text
from napari_causaug.widgets.radiology import go_to, plane_on_screen
from napari_causaug.widgets.style_browser import Gallery, StyleBrowser
from napari_causaug.widgets.task import Message, Task
from napari_causaug.widgets.views import crosshair

_SPAN = 192


@dataclass(frozen=True)
class Variant:
    title: str
    pixels: Array
    grid: SliceGrid
    placing: dict[str, Any]


class StylesPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.seed, self.previews = 0, Previews()
        self.state.leaving.connect(self._forget_variants)
        self.destroyed.connect(self.previews.close)
        self.variants: dict[int, Variant] = {}
        self.styles, self.prompts = StyleChoice(instant_styles(), ["tissue", "gin"]), QLineEdit()
        self.prompts.setPlaceholderText("Prompts, such as: axial abdomen CT; axial abdomen MRI")
        self.prompts.setToolTip(
            "Drawn from the mask alone, by the project's ControlNet or else the small abdomen starter."
        )
        self.preview_button, self.seed_button = (
            button("Preview this slice", self.preview),
            button("New seed", self.reseed),
        )
        self.prompts.returnPressed.connect(self.preview_button.click)
        self.gallery, self.hint = Gallery(), text()
        self.gallery.itemDoubleClicked.connect(self.open_variant)
        self.adapt = Form(AdaptSettings, {"anatomy": "Anatomy", "base": "Base model", "lora": "Small GPU (LoRA)"})
        self.generate = Form(
            GenerateSettings, {"modality": "Modalities", "prompt": "Free prompts", "per_slice": "Images a slice"}
        )
        self.make_button, self.browser = (
            button("Make the style set", self.make_style_set),
            StyleBrowser(self.state, self.activity),
        )
        self._project: Project | None = None
        about = text(
            "DreamBooth, ControlNet and generation, as jobs. With a GPU this downloads the paper's model of about 4 "
            "GB; without, it uses the low-resolution starter. Then tick diffusion in the Train panel."
        )
        self.stages_fold, self.browser_fold = (
            fold("Diffusion stages", about, self.adapt, self.generate, self.make_button),
            fold("Style set", self.browser),
        )
        self.arrange(
            self.styles,
            self.prompts,
            row(self.preview_button, self.seed_button),
            self.gallery,
            self.hint,
            self.stages_fold,
            self.browser_fold,
        )

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.refresh()

    def _forget_variants(self) -> None:
        """Those of one scan must never be laid over another."""
        self.gallery.clear()
        self.variants = {}

    def refresh(self) -> None:
        project = self.state.project
        obstacle = (
            "" if self.canvas.image and self.canvas.labels else "Open a scan in the Cases or Segment panel first."
        )
        for control in (self.preview_button, self.seed_button):
            offer(control, obstacle)
        self.hint.setText(
            obstacle
            or (
                "Double-click a variant to lay it over its scan."
                if self.variants
                else "Go to a slice with a mask, and press Preview."
            )
        )
        drawn = any(case.trains for case in self.state.cases)
        offer(self.make_button, NO_PROJECT if not project else "" if drawn else "Draw or approve a mask first.")
        self.browser.refresh()
        if project and project is not self._project:
            self._project = project
            for form, stage in ((self.adapt, "adapt"), (self.generate, "generate")):
                self.activity.courier.fetch(
                    partial(project.settings, stage, form.kind), form.show_settings, self.activity.report
                )

    def reseed(self) -> None:
        self.seed = random.randrange(1, 10**6)
        self.preview()

    def preview(self) -> None:
        canvas, plane = self.canvas, plane_on_screen(self.canvas.viewer)
        assert self.state.scan
        axis, structures = PLANE_AXES[plane][0], self.state.structures
        at = crosshair(canvas)[axis]
        voxels, labels = (
            layer.data[(slice(None),) * axis + (slice(at, at + 1),)].copy() for layer in (canvas.image, canvas.labels)
        )
        affine = np.eye(4)
        affine[:3, :3] = UPRIGHT_DIRECTIONS.T * canvas.image.scale
        scan = Scan(voxels, Geometry(voxels.shape, affine), self.state.scan.modality)
        placing = {
            "scale": canvas.image.scale,
            "translate": canvas.image.data_to_world(np.eye(3)[axis] * at),
            "units": canvas.image.units,
        }
        own = (
            self.state.project.controlnet
            if self.state.project and (self.state.project.controlnet / CARD).is_file()
            else None
        )
        looks = [StyleSpec(style=name, seed=self.seed) for name in self.styles.chosen]
        looks += [
            StyleSpec(prompt=prompt.strip(), seed=self.seed, controlnet=own)
            for prompt in self.prompts.text().split(";")
            if prompt.strip()
        ]
        self.gallery.clear()
        self.variants = variants = dict[int, Variant]()

        def add(picture: Array, title: str, variant: Variant | None = None) -> None:
            if self.variants is variants:
                self.gallery.add(picture, title)
                if variant:
                    variants[self.gallery.count() - 1] = variant

        def work(progress: Progress) -> list[str]:
            grid, notes = SliceGrid(scan.geometry, Slicing(plane, None, _SPAN)), []
            image, classes = (grid.images(scan)[0], grid.classes(labels, [each.value for each in structures])[0])
            self.activity.courier.send(add, overlay(np.zeros_like(image), classes, structures, fill=1), "mask")
            self.activity.courier.send(add, overlay(image, classes, structures, fill=0), "source")
            for done, look in enumerate(looks):
                progress(done / len(looks), "Restyling")
                styled, said = self.previews.restyle(image, classes, structures, look)
                title = look.style or look.prompt
                self.activity.courier.send(
                    add, overlay(styled, classes, structures, fill=0), title, Variant(title, styled, grid, placing)
                )
                notes += said
            return notes

        def done(notes: list[str]) -> Message:
            self.refresh()
            return Message([f"Seed {self.seed}.", *notes])

        self.activity.run(Task(work, done))

    def open_variant(self, item: QListWidgetItem) -> None:
        if variant := self.variants.get(self.gallery.row(item)):
            voxels = variant.grid.restore_image(variant.pixels[None])
            fields = {"name": variant.title, "rgb": False, "contrast_limits": (0, 255), "interpolation2d": "linear"}
            self.canvas.show_extra("variant", voxels, fields | variant.placing, "image")
            go_to(self.canvas.viewer, variant.placing["translate"], [variant.grid.upright_axis])

    def make_style_set(self) -> None:
        adapt = self.adapt.values()
        self.activity.run(job_actions.make_style_set(self.state, adapt.pop("anatomy"), adapt, self.generate.values()))
