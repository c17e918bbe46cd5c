"""How long each panel action takes, and for how long it holds up the event loop.

    CAUSAUG_DATA=... xvfb-run python benchmarks/viewer.py [clicks]

Time inside napari's own calls that add, remove, slice or draw layers is counted apart. `clicks` times the
click model instead; run it twice, since the first run makes its scan and so takes more memory.
"""

import os
import resource
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial, wraps
from itertools import cycle
from pathlib import Path

import napari
import numpy as np
from common import WORK, announce, data, report
from qtpy.QtWidgets import QApplication
from speed import SERIES, long_ct
from vispy.app import use_app

from napari_causaug.widgets.radiology import go_to
from napari_causaug.widgets.workbench import PANELS


class Stopwatch:
    """Times actions. It wraps napari's own slow calls, to count them apart."""

    def __init__(self) -> None:
        self.in_napari, self._depth, self.panels = 0.0, 0, {}
        layers, viewer = napari.components.LayerList, napari.components.ViewerModel
        for owner, names in (
            (viewer, ["add_image", "add_labels", "_update_layers", "reset_view"]),
            (layers, ["remove"]),
            (napari.layers.Layer, ["refresh"]),
            (use_app().backend_module.CanvasBackend, ["paintGL"]),
        ):
            for name in names:
                setattr(owner, name, self._counted(getattr(owner, name)))

    def _counted(self, call: Callable[..., object]) -> Callable[..., object]:
        @wraps(call)
        def counted(*arguments: object, **options: object) -> object:
            began, self._depth = time.perf_counter(), self._depth + 1
            try:
                return call(*arguments, **options)
            finally:
                self._depth -= 1
                self.in_napari += (time.perf_counter() - began) * (self._depth == 0)

        return counted

    def time(self, title: str, action: Callable[[], object], most: float | None = None, linger: float = 0.3) -> None:
        """Report how long until no panel is busy, and the longest stall up to `linger` seconds after that."""
        began, took, stall, drawing = time.perf_counter(), None, 0.0, 0.0
        while took is None or time.perf_counter() < began + took + linger:
            before, self.in_napari = time.perf_counter(), 0.0
            action()
            action = QApplication.processEvents
            stall, drawing = max(stall, time.perf_counter() - before - self.in_napari), max(drawing, self.in_napari)
            pointing = "Cases" in self.panels and self.panels["Cases"].drawing.pointing.busy
            if took is None and not (pointing or any(panel.activity.busy for panel in self.panels.values())):
                took = time.perf_counter() - began
            time.sleep(0.004)
        report(title, took, "s", most=most)
        report(
            f"  longest stall (napari's own: {1000 * drawing:.0f} ms)",
            1000 * stall,
            "ms",
            most=None if "panel" in title else 100,
        )


def cohort(count: int) -> tuple[list[Path], list[Path]]:
    """The abdominal MRI scans and their masks, linked again and again under other names."""
    found = []
    for kind, ending in (("images", ""), ("labels", "_mask")):
        (folder := WORK / f"viewer/{kind}-{count}").mkdir()
        found.append([folder / f"case{number}{ending}.nii.gz" for number in range(count)])
        for link, path in zip(found[-1], cycle(sorted(data(f"abdomen-mri/{kind}").iterdir()))):
            link.symlink_to(path.resolve())
    return found[0], found[1]


def clicks(watch: Stopwatch, cases: object) -> None:
    """On the open scan: the liver from nothing, a correction a second, and then a kidney."""
    from clicks import next_click

    pointing, layer, state = cases.drawing.pointing, cases.canvas.labels, cases.state
    truth, spacing = layer.data[::2, ::2, ::2].copy(), np.array(layer.scale)
    for structure in state.structures[:2]:
        state.set(structure=structure.value)
        watch.time(f"clear the {structure.name}", lambda: cases.drawing.apply("clear"), linger=2)
        true = truth == structure.value
        for number in range(5):
            prompt = next_click(true, layer.data[::2, ::2, ::2] == structure.value, spacing)
            go_to(cases.canvas.viewer, layer.data_to_world(2 * prompt.points[0]))
            QApplication.processEvents()
            ask = partial(pointing.prompt, prompt.kind, 2 * prompt.points)
            watch.time(f"  click {number + 1}", ask, 0.3 if number else 1, linger=1.5)
    report("peak memory so far", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, "MB", most=1500)


def main() -> None:
    """Go through one user's session, from opening the panels to dropping a thousand cases."""
    announce()
    shutil.rmtree(WORK / "viewer", ignore_errors=True)
    os.environ["CAUSAUG_STATE"] = str(WORK / "viewer/state")
    large, viewer = long_ct(300), napari.Viewer()
    watch, only_clicks = Stopwatch(), sys.argv[1:] == ["clicks"]
    viewer.window.resize(1366, 768)
    for _ in range(20):
        QApplication.processEvents()
    for name in PANELS:
        watch.time(
            f"open the {name} panel",
            lambda name=name: watch.panels.update(
                {name: viewer.window.add_plugin_dock_widget("napari-causaug", name, tabify=True)[1]}
            ),
            0.5,
        )
    cases, styles, train, jobs, segment, _ = watch.panels.values()
    watch.time("a second without action", str, linger=1.5)
    for title, most in () if only_clicks else (("first", 2), ("second", 1), ("third", 1)):
        watch.time(f"drop to mask, 78 slices, the {title} time", lambda: segment.receive([data(SERIES)]), most)
    cases.bring_up("Cases")
    watch.time("new project", lambda: cases.create_project(WORK / "viewer/project"))
    watch.time("add a 512 x 512 x 300 CT", lambda: cases.receive([large]))
    watch.time("segment it", segment.segment_open_scan)
    if only_clicks:
        clicks(watch, cases)
        viewer.close()
        return
    watch.time("most doubtful slice", segment.jump_button.click)
    watch.time("turn to sagittal", cases.views.buttons["Sagittal"].click)
    watch.time("turn to axial", cases.views.buttons["Axial"].click)
    watch.time("a stroke and its autosave", lambda: cases.canvas.labels.paint((150, 250, 250), 1), linger=2)
    for tool in ("remove_islands", "fill_holes", "smooth"):
        watch.time(tool, lambda tool=tool: cases.drawing.apply(tool), linger=1.5)
    cases.canvas.labels.data[np.arange(300) % 5 > 0] = 0
    watch.time(
        "fill_between, the liver from every fifth slice", lambda: cases.drawing.apply("fill_between"), linger=1.5
    )
    watch.time("undo", cases.drawing.brushes[-1].click, linger=1.5)
    watch.time("save", lambda: segment.save(WORK / "viewer/mask.nii.gz"))
    watch.time("compare", lambda: segment.compare_with(WORK / "viewer/mask.nii.gz"))
    watch.time("approve", segment.approve)
    watch.time("switch case", lambda: cases.review.step(1))
    styles.styles.choose(["tissue"])
    watch.time("an instant style, cold", styles.preview)
    watch.time("an instant style, warm", styles.reseed, 0.3)
    styles.styles.choose([])
    styles.prompts.setText("axial abdomen MRI")
    watch.time("a prompt, cold", styles.preview)
    watch.time("a prompt, warm", styles.reseed, 2)
    styles.prompts.setText("")
    styles.styles.choose(["tissue"])
    watch.time("start training", train.start, 0.2)
    assert jobs.stop_button.isEnabled()
    watch.time("stop it", jobs.stop_button.click)
    cases.bring_up("Cases")
    for count in (100, 1000):
        watch.time("new project", lambda count=count: cases.create_project(WORK / f"viewer/{count}"))
        scans, masks = cohort(count)
        watch.time(f"add {count} MRI volumes", lambda scans=scans: cases.receive(scans), 30)
        watch.time("add their masks", lambda masks=masks: cases.receive(masks), 30)
        assert sum(case.is_ground_truth for case in cases.state.cases) == count
    viewer.close()


if __name__ == "__main__":
    main()
