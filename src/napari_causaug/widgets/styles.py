"""The Styles panel: the scan on screen in other styles, and the generators."""

from functools import partial

import napari
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QComboBox, QLineEdit, QListWidgetItem, QSizePolicy, QSlider
from typing_extensions import override

from napari_causaug.plan.catalog import STYLES, instant_styles
from napari_causaug.project.case import ProjectCase
from napari_causaug.widgets.forms import StyleChoice, split_list
from napari_causaug.widgets.gallery import Gallery, LargeGallery
from napari_causaug.widgets.generator_tools import GeneratorTools
from napari_causaug.widgets.panel import Panel
from napari_causaug.widgets.parts import button, fold, offer, row, text
from napari_causaug.widgets.radiology import plane_on_screen
from napari_causaug.widgets.style_browser import StyleBrowser
from napari_causaug.widgets.views import crosshair

_MAX_LISTED = 100


def _beside(case: ProjectCase) -> str:
    return f"Beside {case.name}" + (f", {case.modality}" if case.modality not in (None, "other") else "")


class StylesPanel(Panel):
    """Previews need only a scan with a mask; the style set needs a project. The ticks are those of Train."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        variants, draft = self.state.variants, self.state.drafts["train"]
        variants.changed.connect(self.refresh)
        draft.changed.connect(self.refresh)
        self.destroyed.connect(variants.previews.close)
        self.styles, self.prompts = StyleChoice(list(STYLES), draft.values["style"]), QLineEdit()
        self.styles.edited.connect(partial(draft.edit, "style"))
        self.prompts.setPlaceholderText("Prompts, such as: CT; MRI; PET")
        self.prompts.setToolTip("Drawn by the project's newest generator or ControlNet, or else by the ready one.")
        self.preview_button = button("Preview this slice", self.preview)
        self.seed_button = button("New seed", self.reseed)
        self.prompts.returnPressed.connect(self.preview_button.click)
        self.gallery, self.hint = Gallery(108), text()
        self.gallery.itemClicked.connect(self.open_variant)
        self.large = LargeGallery(self.canvas.surface)
        self.large.itemClicked.connect(lambda _: variants.set(grid=()))
        self.destroyed.connect(self.large.deleteLater)
        self.wipe = QSlider(Qt.Orientation.Horizontal)
        self.wipe.setRange(0, 100)
        self.wipe.valueChanged.connect(lambda percent: variants.set(wipe=percent / 100))
        self.flip_button = button("Flip", lambda: variants.set(wipe=float(variants.wipe < 0.5)))
        self.volume_button = button("All slices", lambda: self.activity.run(variants.whole_volume()))
        self.compare_button = button("Compare", partial(self.compare, by_model=False))
        self.model_button = button("With the model's masks", partial(self.compare, by_model=True))
        self.real, self._listed = QComboBox(), list[tuple[str, str]]()
        self.real.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.generators, self.browser = (
            GeneratorTools(self.state, self.activity),
            StyleBrowser(self.state, self.activity),
        )
        self.browser_fold = fold("Style set", self.browser)
        self.arrange(
            text("Training uses the ticked styles."),
            self.styles,
            self.prompts,
            row(self.preview_button, self.seed_button),
            self.gallery,
            self.hint,
            row(self.flip_button, self.wipe, self.volume_button),
            row(self.compare_button, self.model_button),
            self.real,
            self.generators,
            self.browser_fold,
        )

    @override
    def refresh(self) -> None:
        state, variants = self.state, self.state.variants
        with self.styles.edited.blocked():
            self.styles.choose(state.drafts["train"].values["style"])
        closed = "" if self.canvas.image and state.masked else "Open a scan in the Cases or Segment panel first."
        for control in (self.preview_button, self.seed_button):
            offer(control, closed)
        self.gallery.fill(variants.tiles)
        self.large.fill(variants.grid)
        none = closed or ("" if variants.tiles else "Go to a slice with a mask, and press Preview.")
        self.hint.setText(none or "Click a picture to see it on the canvas.")
        hidden = none or ("" if variants.shown else "Click a restyled picture first.")
        offer(self.flip_button, hidden, "Between the style and the scan itself.")
        offer(self.wipe, hidden, "Wipe between the style and the scan itself.")
        offer(self.volume_button, hidden, "The whole scan in this style, to scroll through.")
        with QSignalBlocker(self.wipe):
            self.wipe.setValue(round(100 * variants.wipe))
        offer(self.compare_button, none, "All pictures at full size, beside a real scan.")
        offer(self.model_button, none, "What the model of the Segment panel finds in each picture.")
        self._list_real_scans()

    def _list_real_scans(self) -> None:
        """Those of another modality come first."""
        state = self.state
        others = [case for case in state.cases if not (state.case and case.id == state.case.id)]
        others.sort(key=lambda case: bool(state.scan and case.modality == state.scan.modality))
        listed = [(_beside(case), case.id) for case in others[:_MAX_LISTED]]
        if listed != self._listed:
            self._listed = listed
            self.real.clear()
            for words, case_id in listed:
                self.real.addItem(words, case_id)
        self.real.setVisible(bool(listed))

    def reseed(self) -> None:
        """Preview with other random draws."""
        self.state.variants.reseed()
        self.preview()

    def preview(self) -> None:
        """Restyle the slice on screen by the typed prompts, and by those ticked styles that work on one slice."""
        plane, point = plane_on_screen(self.canvas.viewer), crosshair(self.canvas).tolist()
        styles = [name for name in self.styles.chosen if name in instant_styles()]
        self.activity.run(self.state.variants.preview(plane, point, styles, split_list(self.prompts.text())))

    def open_variant(self, item: QListWidgetItem) -> None:
        """Lay an item of the gallery over its scan. The source takes any other away."""
        tile = self.state.variants.tiles[self.gallery.row(item)]
        self.state.variants.set(shown=tile if tile.spec else None, wipe=1.0, grid=())

    def compare(self, *, by_model: bool) -> None:
        """Cover the canvas with all variants."""
        real = next((case for case in self.state.cases if case.id == self.real.currentData()), None)
        self.activity.run(self.state.variants.compare(real, by_model=by_model))
