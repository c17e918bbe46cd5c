"""Photograph each panel with the demo scan: `xvfb-run -s "-screen 0 1400x900x24" python tools/make_screenshots.py`.

The docs' pictures go to docs/images. All panels and questions, in both themes, go to runs/screenshots, to be looked
over; whole-* also shows what a panel has scrolled out of sight.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication, QScrollArea
from superqt import QCollapsible

from napari_causaug.errors import NeedsConsent
from napari_causaug.gate import WouldReplace
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.formats.stored import SeveralScans
from napari_causaug.imaging.identity import OtherPatient
from napari_causaug.widgets.questions import dialog_for
from napari_causaug.widgets.workbench import open_workbench

IN_DOCS = ("Segment", "Cases", "Styles", "Jobs", "Study")
THEMES = ("light", "dark")
QUESTIONS = (
    SeveralScans(
        Path("study"), "series", ["CT, Abdomen venous 3.0 B30f, 512 x 512 x 140", "MR, t2_haste_cor, 30 slices"]
    ),
    WouldReplace([Path("/data/study-2026/masks/checked/case-017-mask.nii.gz")]),
    OtherPatient("case-017-mask.dcm belongs to another patient than /data/study-2026/scans/case-018"),
    NeedsConsent("There is no style set yet. adapt runs, because it has not run. generate runs, because adapt does."),
)


def main(folder: Path) -> None:
    """Walk through the panels as a new user would, with a project in the scratch `folder`."""
    os.environ["CAUSAUG_STATE"] = str(folder / "state")
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    panels = open_workbench(viewer, [SAMPLE_CT], segment=True)
    cases, styles, train, _, segment, study = panels.values()

    def settle(until: Callable[[], object] = lambda: True) -> None:
        end = time.monotonic() + 0.6
        while time.monotonic() < end or any(each.activity.busy for each in panels.values()) or not until():
            QApplication.processEvents()
            time.sleep(0.02)

    def photograph(name: str, ending: str = "") -> None:
        cases.bring_up(name)
        scroll = panels[name].findChild(QScrollArea)
        for theme in THEMES:
            viewer.theme = theme
            settle()
            picture = Image.fromarray(viewer.window.screenshot(canvas_only=False, flash=False)).convert("RGB")
            picture.save(f"runs/screenshots/{name.lower()}{ending}-{theme}.png")
            scroll.widget().grab().save(f"runs/screenshots/whole-{name.lower()}{ending}-{theme}.png")
            if excess := scroll.horizontalScrollBar().maximum():
                print(f"{name}{ending} scrolls sideways by {excess} pixels")
        if name in IN_DOCS and not ending:
            picture.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(
                f"docs/images/{name.lower()}.png", optimize=True
            )

    settle()
    photograph("Segment")
    cases.create_project(folder / "study")
    settle()
    segment.approve()
    settle()
    photograph("Cases")
    study.tabs.setCurrentIndex(1)
    study.measure_button.click()
    photograph("Study")
    styles.prompts.setText("MRI; CT")
    styles.preview()
    settle()
    photograph("Styles")
    photograph("Train")
    train.start()
    settle(lambda: len(cases.state.jobs.overview.loss) > 8 and cases.state.jobs.overview.preview)
    photograph("Jobs")
    job = cases.state.jobs.overview.selected
    job.stop()
    job.wait()
    train.where.fields["on"].value = "slurm"
    train.expert.fields["learning_rate"].value = 2e-6
    for name in ("Styles", "Train", "Segment"):
        for section in panels[name].findChildren(QCollapsible):
            section.expand(animate=False)
        photograph(name, "-unfolded")
    for question in QUESTIONS:
        dialog = dialog_for(question, cases, print)
        dialog.open()
        for theme in THEMES:
            viewer.theme = theme
            settle()
            dialog.grab().save(f"runs/screenshots/question-{type(question).__name__.lower()}-{theme}.png")
        dialog.reject()
    viewer.close()


if __name__ == "__main__":
    for name in ("docs/images", "runs/screenshots"):
        Path(name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
