"""The Styles panel: the slice on screen in other styles, and the diffusion stages."""

import napari
from qtpy.QtWidgets import QLineEdit, QListWidgetItem
from typing_extensions import override

from napari_causaug.plan.catalog import instant_styles
from napari_causaug.widgets import job_actions
from napari_causaug.widgets.forms import Form, StyleChoice, split_list
from napari_causaug.widgets.panel import NO_PROJECT, Panel
from napari_causaug.widgets.parts import button, fold, offer, row, text
from napari_causaug.widgets.radiology import plane_on_screen
from napari_causaug.widgets.style_browser import Gallery, StyleBrowser
from napari_causaug.widgets.variants import Variant
from napari_causaug.widgets.views import crosshair

_ADAPT = {"anatomy": "Anatomy", "base": "Base model", "lora": "Small GPU (LoRA)"}
_GENERATE = {"modality": "Modalities", "prompt": "Free prompts", "per_slice": "Images a slice"}


class StylesPanel(Panel):
    """Previews need only a scan with a mask; the style set needs a project."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.state.variants.changed.connect(self.refresh)
        self.destroyed.connect(self.state.variants.previews.close)
        self.styles, self.prompts = StyleChoice(instant_styles(), ["tissue", "gin"]), QLineEdit()
        self.prompts.setPlaceholderText("Prompts, such as: CT; MRI; PET")
        self.prompts.setToolTip("Drawn by the project's newest generator or ControlNet, or else by the ready one.")
        self.learn_button = button("Learn the look of my scans", self.learn_looks)
        self.preview_button = button("Preview this slice", self.preview)
        self.seed_button = button("New seed", self.reseed)
        self.prompts.returnPressed.connect(self.preview_button.click)
        self.gallery, self.hint = Gallery(), text()
        self.gallery.itemDoubleClicked.connect(self.open_variant)
        drafts = self.state.drafts
        self.adapt, self.generate = Form(drafts["adapt"], _ADAPT), Form(drafts["generate"], _GENERATE)
        self.make_button = button("Make the style set", self.make_style_set)
        self.browser = StyleBrowser(self.state, self.activity)
        about = text(
            "DreamBooth, ControlNet and generation, as jobs. With a GPU this downloads the paper's model of about 4 "
            "GB; without, it uses the low-resolution starter. Then tick diffusion in the Train panel."
        )
        self.stages_fold = fold("Diffusion stages", about, self.adapt, self.generate, self.make_button)
        self.browser_fold = fold("Style set", self.browser)
        self.arrange(
            self.styles,
            self.prompts,
            row(self.preview_button, self.seed_button),
            self.gallery,
            self.hint,
            self.learn_button,
            self.stages_fold,
            self.browser_fold,
        )

    @override
    def refresh(self) -> None:
        state, tiles = self.state, self.state.variants.tiles
        closed = "" if self.canvas.image and state.masked else "Open a scan in the Cases or Segment panel first."
        for control in (self.preview_button, self.seed_button):
            offer(control, closed)
        self.gallery.fill(tiles)
        hint = "Double-click a variant to lay it over its scan." if tiles[2:] else ""
        self.hint.setText(closed or hint or "Go to a slice with a mask, and press Preview.")
        undrawn = "" if any(case.trains for case in state.cases) else "Draw or approve a mask first."
        offer(self.make_button, obstacle := undrawn if state.project else NO_PROJECT)
        if not obstacle and all(case.is_ground_truth for case in state.cases):
            obstacle = "Add some scans of the other modality, without masks, first."
        offer(self.learn_button, obstacle, "Tunes the generator on the cases with and without masks, in 10 minutes.")

    def reseed(self) -> None:
        """Preview with other random draws."""
        self.state.variants.reseed()
        self.preview()

    def preview(self) -> None:
        """Restyle the slice on screen by the ticked styles and the typed prompts."""
        plane, point = plane_on_screen(self.canvas.viewer), crosshair(self.canvas).tolist()
        prompts = split_list(self.prompts.text())
        self.activity.run(self.state.variants.preview(plane, point, self.styles.chosen, prompts))

    def open_variant(self, item: QListWidgetItem) -> None:
        """Lay an item of the gallery over its scan, unless it is the mask or the source."""
        if isinstance(tile := self.state.variants.tiles[self.gallery.row(item)], Variant):
            self.canvas.show_variant(tile)

    def learn_looks(self) -> None:
        """Start the job that tunes the generator on the project's scans."""
        self.activity.run(job_actions.learn_looks(self.state))

    def make_style_set(self) -> None:
        """Start the diffusion stages that are out of date, with the settings on show."""
        adapt = self.adapt.values()
        self.activity.run(job_actions.make_style_set(self.state, adapt.pop("anatomy"), adapt, self.generate.values()))
