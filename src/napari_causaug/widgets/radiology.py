"""Showing upright layers as a radiologist expects: plane, side letters, scale bar, 3D."""

from typing import Any

import numpy as np
from napari.components.overlays import TextOverlay

from napari_causaug.imaging.geometry import PLANE_AXES, Geometry
from napari_causaug.imaging.terms import Plane

SIDES = ("SI", "AP", "RL")
"""The letters at the start and the end of each upright axis."""
_PLACES = ("top_center", "bottom_center", "middle_left", "middle_right")


def plane_on_screen(viewer: Any) -> Plane:
    return list(PLANE_AXES)[int(viewer.dims.order[0])]


def show_plane(viewer: Any, plane: Plane) -> None:
    viewer.dims.ndisplay = 2
    viewer.dims.order = PLANE_AXES[plane]
    viewer.reset_view()


def show_3d(viewer: Any) -> None:
    """From the front. In any other order of the axes, the patient would be mirrored."""
    viewer.dims.order = PLANE_AXES["axial"]
    viewer.dims.ndisplay = 3
    viewer.reset_view()
    viewer.scene.camera.set_view_direction((0, 1, 0), (-1, 0, 0))


def letter_sides(viewer: Any, has_sides: bool) -> None:
    flat = has_sides and viewer.dims.ndisplay == 2 and viewer.dims.ndim == 3
    letters = "".join(SIDES[axis] for axis in viewer.dims.displayed) if flat else "    "
    overlays = viewer.canvas.overlays
    for place, letter in zip(_PLACES, letters, strict=True):
        if (name := f"causaug_{place}") not in overlays:
            overlays[name] = TextOverlay(position=place, color="#e09000", font_size=12, box=False)
        overlays[name].update({"text": letter, "visible": flat})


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
    viewer.dims.axis_labels = ("S-I", "A-P", "R-L")
    show_plane(viewer, geometry.acquired_plane)
    viewer.dims.point = tuple(np.mean(viewer.layers.extent.world, axis=0))
    viewer.canvas.overlays.scale_bar.visible = geometry.has_size
    reletter()
