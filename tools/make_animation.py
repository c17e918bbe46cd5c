"""Film the main job on the demo scan: `xvfb-run -s "-screen 0 1400x900x24" python tools/make_animation.py`.

The scan is segmented, approved into a project, given a further structure by clicks, and measured.
"""

import os
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from PIL import Image, ImageDraw
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.widgets.radiology import go_to
from napari_causaug.widgets.workbench import open_workbench

LUNG = (14, 64, 38)
"""An upright index of the demo scan."""
SIZE = (1024, 576)


def main(folder: Path) -> None:
    """With a project in the scratch `folder`."""
    os.environ["CAUSAUG_STATE"] = str(folder / "state")
    viewer, frames = napari.Viewer(), []
    viewer.window.resize(1366, 768)
    panels = open_workbench(viewer, [], segment=True)
    cases, segment, study = (panels[name] for name in ("Cases", "Segment", "Study"))
    drawing = cases.drawing

    def film(caption: str = "") -> None:
        end = time.monotonic() + 1
        while time.monotonic() < end or drawing.pointing.busy or any(each.activity.busy for each in panels.values()):
            QApplication.processEvents()
            time.sleep(0.02)
        if caption:
            picture = Image.fromarray(viewer.window.screenshot(canvas_only=False, flash=False)).convert("RGB")
            frames.append(picture.resize(SIZE, Image.Resampling.LANCZOS))
            pen = ImageDraw.Draw(frames[-1])
            pen.rectangle((0, 0, SIZE[0], 30), "#f2c744")
            pen.text((SIZE[0] / 2, 15), caption, "black", anchor="mm", font_size=20)

    film("Drop a scan")
    segment.receive([SAMPLE_CT])
    film("A ready model finds the organs, and says how sure it is")
    cases.create_project(folder / "study")
    film()
    segment.approve()
    film()
    cases.bring_up("Cases")
    drawing.name.setText("right lung")
    drawing.add()
    film()
    drawing.pointing.toggle("inside")
    world, camera, surface = (
        np.array(cases.canvas.labels.data_to_world(LUNG)),
        viewer.scene.camera,
        cases.views.reading.surface,
    )
    go_to(viewer, world)
    film("Name a structure of your own")
    down, across = (world[1:] - camera.center[1:]) * camera.zoom
    QTest.mouseClick(
        surface, Qt.MouseButton.LeftButton, pos=surface.rect().center() + QPoint(round(across), round(down))
    )
    film("Click inside it")
    cases.views.buttons["3D"].click()
    film("The mask is in 3D")
    cases.views.buttons["3D"].click()
    cases.bring_up("Train")
    film("Train a model on a few such cases")
    cases.bring_up("Study")
    study.tabs.setCurrentIndex(1)
    study.measure_button.click()
    film("Leave with a table")
    first, *rest = (each.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE) for each in frames)
    first.save("docs/images/main-job.gif", save_all=True, append_images=rest, duration=2200, loop=0, optimize=True)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
