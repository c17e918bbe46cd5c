"""Photograph each panel with the demo scan: `xvfb-run -s "-screen 0 1400x900x24" python tools/make_screenshots.py`.

The docs' pictures go to docs/images. All panels in both themes go to runs/screenshots, to be looked over.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.widgets.workbench import open_workbench

IN_DOCS = ("Segment", "Cases", "Styles", "Jobs")


def main(folder: Path) -> None:
    """Walk through the panels as a new user would, with a project in the scratch `folder`."""
    os.environ["CAUSAUG_STATE"] = str(folder / "state")
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    panels = open_workbench(viewer, [SAMPLE_CT], segment=True)
    cases, styles, train, jobs, segment = panels.values()

    def settle(until: Callable[[], object] = lambda: True) -> None:
        end = time.monotonic() + 0.6
        while time.monotonic() < end or any(each.activity.busy for each in panels.values()) or not until():
            QApplication.processEvents()
            time.sleep(0.02)

    def photograph(name: str) -> None:
        cases.bring_up(name)
        for theme in ("light", "dark"):
            viewer.theme = theme
            settle()
            picture = Image.fromarray(viewer.window.screenshot(canvas_only=False, flash=False)).convert("RGB")
            picture.save(f"runs/screenshots/{name.lower()}-{theme}.png")
        if name in IN_DOCS:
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
    styles.prompts.setText("axial abdomen MRI; axial abdomen CT")
    styles.preview()
    settle()
    photograph("Styles")
    photograph("Train")
    train.start()
    settle(lambda: len(jobs.loss.values) > 8 and not jobs.overview.preview.isNull())
    photograph("Jobs")
    jobs.overview.selected.stop()
    jobs.overview.selected.wait()
    viewer.close()


if __name__ == "__main__":
    for name in ("docs/images", "runs/screenshots"):
        Path(name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
