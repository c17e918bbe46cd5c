"""Showing upright layers as a radiologist expects: plane, side letters, scale bar, 3D."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from napari.components.overlays import TextOverlay

from napari_causaug.imaging.geometry import PLANE_AXES, Geometry
from napari_causaug.imaging.terms import Plane

SIDES = ("SI", "AP", "RL")
"""The letters at the start and the end of each upright axis."""
_PLACES = ("top_center", "bottom_center", "middle_left", "middle_right")


def _own(viewer: Any, axes: Iterable[int]) -> list[int]:
    """The viewer's axes for these upright ones. Another plugin's layer may add axes in front."""
    return [viewer.dims.ndim - 3 + axis for axis in axes]


def _shown_axes(viewer: Any) -> list[int]:
    return [axis - viewer.dims.ndim + 3 for axis in viewer.dims.displayed]


def plane_on_screen(viewer: Any) -> Plane:
    """Axial, where the viewer shows none of the three."""
    shown = set(_shown_axes(viewer))
    return next((plane for plane, axes in PLANE_AXES.items() if set(axes[1:]) == shown), "axial")


def go_to(viewer: Any, point: Sequence[float], axes: Sequence[int] = (0, 1, 2)) -> None:
    """Move the crosshair to an upright world point, along `axes` only."""
    viewer.dims.set_point(_own(viewer, axes), [point[axis] for axis in axes])


def _turn(viewer: Any, plane: Plane) -> None:
    viewer.dims.order = (*range(viewer.dims.ndim - 3), *_own(viewer, PLANE_AXES[plane]))


def show_plane(viewer: Any, plane: Plane) -> None:
    """In 2D, fitted to the canvas."""
    viewer.dims.ndisplay = 2
    _turn(viewer, plane)
    viewer.reset_view()


def show_3d(viewer: Any) -> None:
    """From the front. In any other order of the axes, the patient would be mirrored."""
    _turn(viewer, "axial")
    viewer.dims.ndisplay = 3
    viewer.reset_view()
    viewer.scene.camera.set_view_direction((0, 1, 0), (-1, 0, 0))


def letter_sides(viewer: Any, has_sides: bool) -> None:
    """Put the patient's sides on the canvas's four edges, or take them off where they would be a guess."""
    flat = has_sides and viewer.dims.ndisplay == 2 and min(_shown_axes(viewer)) >= 0
    letters = "".join(SIDES[axis] for axis in _shown_axes(viewer)) if flat else "    "
    overlays = viewer.canvas.overlays
    for place, letter in zip(_PLACES, letters, strict=True):
        if (name := f"causaug_{place}") not in overlays:
            overlays[name] = TextOverlay(position=place, color="#e09000", font_size=12, box=False)
        overlays[name].update({"text": letter, "visible": flat})


def _claim_gl_context(viewer: Any) -> None:
    """napari runs the queued OpenGL commands when a layer is removed, in whichever context is current.

    After a repaint that is Qt's own. The deletions then hit the wrong objects, and a later draw crashes.
    """
    viewer.window._qt_viewer.canvas.native.makeCurrent()


def show_upright(viewer: Any, geometry: Geometry) -> None:
    """Turn to the plane that a scan was acquired in, and keep the side letters true from then on."""
    from napari_causaug.widgets.layers import scans_among

    def reletter() -> None:
        scans = scans_among(viewer.layers)
        letter_sides(viewer, bool(scans) and scans[-1].geometry.has_sides)

    if f"causaug_{_PLACES[0]}" not in viewer.canvas.overlays:
        for event in (
            viewer.dims.events.order,
            viewer.dims.events.ndisplay,
            viewer.layers.events.inserted,
            viewer.layers.events.removed,
        ):
            event.connect(reletter)
        if hasattr(viewer, "window"):
            viewer.layers.events.removing.connect(lambda: _claim_gl_context(viewer))
    viewer.dims.set_axis_label(_own(viewer, range(3)), ("S-I", "A-P", "R-L"))
    show_plane(viewer, geometry.acquired_plane)
    go_to(viewer, np.mean(viewer.layers.extent.world, axis=0)[-3:])
    viewer.canvas.overlays.scale_bar.visible = geometry.has_size
    reletter()
