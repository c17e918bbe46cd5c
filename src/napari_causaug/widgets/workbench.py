"""A viewer with the panels arranged."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QTabWidget

from napari_causaug.data.dataset import is_dataset
from napari_causaug.project.project import Project
from napari_causaug.widgets.case_actions import look_at
from napari_causaug.widgets.panel import WIDTH

PANELS = ("Cases", "Styles", "Train", "Jobs", "Segment", "Study")


def arrange_panels(viewer: Any) -> dict[str, Any]:
    """Dock the panels as tabs on the right, and return them by name."""
    panels, docks = {}, []
    for name in PANELS:
        dock, panels[name] = viewer.window.add_plugin_dock_widget("napari-causaug", name, tabify=True, area="right")
        dock.setWindowTitle(name)
        docks.append(dock)
    window = docks[0].parent()
    window.setTabPosition(Qt.DockWidgetArea.RightDockWidgetArea, QTabWidget.TabPosition.North)
    window.resizeDocks(docks[:1], [WIDTH], Qt.Orientation.Horizontal)
    docks[0].raise_()
    return panels


def open_workbench(viewer: Any, paths: Sequence[Path], *, segment: bool = False) -> dict[str, Any]:
    """Arrange the panels, and open `paths` in Cases, or with `segment` in Segment."""
    panels = arrange_panels(viewer)
    # Qt makes the tabs once the event loop runs, and then puts the last one in front.
    QTimer.singleShot(0, lambda: panels["Cases"].bring_up("Segment" if segment else "Cases"))
    if segment:
        panels["Segment"].receive(paths)
    elif len(paths) == 1 and Project.is_at(paths[0]):
        panels["Cases"].open_project(paths[0])
    elif any(map(is_dataset, paths)):
        panels["Cases"].activity.tell("A dataset needs a project: create one, and drop the dataset here.", alarm=True)
    elif paths:
        panels["Cases"].activity.run(look_at(panels["Cases"].state, paths))
    return panels


def run_workbench(paths: Sequence[Path], *, segment: bool = False) -> None:
    """Open a new viewer, and return when it is closed."""
    viewer = napari.Viewer(title="CausAug: for research, not for diagnosis")
    # napari collects garbage whenever a layer goes, and would search all that has been imported so far.
    gc.freeze()
    open_workbench(viewer, paths, segment=segment)
    napari.run()
