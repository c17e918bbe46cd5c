"""Scans and masks as napari layers, and back.

napari paints in the wrong place on a tilted layer, so a layer gets upright voxels with a scale, and the true
geometry stays beside it.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import UPRIGHT_DIRECTIONS, Array, Geometry
from napari_causaug.imaging.intensity import CT_CURVE, brightness_curve
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.labels import name_values, used_values
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan

KEY = "causaug"
MASK_OPACITY = 0.45
CT_WINDOWS = {"Abdomen": (350, 40), "Lung": (1400, -500), "Bone": (1000, 400), "Brain": (100, 50)}
"""Width and level, in HU."""

LayerData = tuple[Array, dict[str, Any], str]


@dataclass(frozen=True)
class Drawn:
    """What a labels layer's metadata says of it. An image layer's holds its `Scan`."""

    geometry: Geometry
    structures: tuple[Structure, ...]


def placing(geometry: Geometry) -> dict[str, Any]:
    """Scale, offset and unit. Grids with the same directions lie on each other as they do in the patient."""
    axes = geometry.upright_axes
    directions = geometry.affine[:3, axes] / geometry.spacing[axes]
    forwards = np.sign(np.diag(UPRIGHT_DIRECTIONS @ directions))
    first = np.zeros(3)
    first[axes] = (forwards < 0) * (np.array(geometry.shape)[axes] - 1)
    corner = np.linalg.solve(directions * forwards, geometry.affine[:3] @ [*first, 1])
    return {
        "scale": tuple(geometry.spacing[axes].tolist()),
        "translate": tuple((corner * geometry.has_position).tolist()),
        "units": ("mm" if geometry.has_size else "pixel",) * 3,
    }


def window_limits(scan: Scan, name: str) -> tuple[float, float]:
    """Of a CT window; any other name is the automatic one."""
    if name in CT_WINDOWS:
        width, level = CT_WINDOWS[name]
        return level - width / 2, level + width / 2
    return brightness_curve(scan).limits


def image_layer(scan: Scan) -> LayerData:
    curve = brightness_curve(scan)
    fields = {
        "name": stem(scan.path) if scan.path else "scan",
        "rgb": False,
        "contrast_limits": window_limits(scan, "Abdomen") if curve is CT_CURVE else curve.limits,
        "interpolation2d": "linear",
        "metadata": {KEY: scan},
    }
    return scan.geometry.upright(scan.voxels), fields | placing(scan.geometry), "image"


def refill(layer: Any, voxels: Array, fields: Mapping[str, Any]) -> None:
    """Give an image layer another scan, in a fraction of the time that napari takes to replace it."""
    layer.visible = False  # So that it is not drawn after each change.
    layer.data = voxels
    for name in ("name", "metadata", "scale", "translate", "units"):
        setattr(layer, name, fields[name])
    layer.contrast_limits_range = fields["contrast_limits"]
    layer.contrast_limits = fields["contrast_limits"]


def colormap(structures: Sequence[Structure], hidden: Container[int] = ()) -> Any:
    from napari.utils.colormaps import DirectLabelColormap

    colours = {each.value: "transparent" if each.value in hidden else each.color for each in structures}
    return DirectLabelColormap(color_dict={None: "#b0b0b0", 0: "transparent"} | colours)


def naming(geometry: Geometry, structures: Sequence[Structure]) -> dict[str, Any]:
    return {
        "colormap": colormap(structures),
        "features": {
            "index": [0, *(each.value for each in structures)],
            "name": ["background", *(each.name for each in structures)],
        },
        "metadata": {KEY: Drawn(geometry, tuple(structures))},
    }


def labels_layer(mask: Mask, name: str = "mask") -> LayerData:
    fields = {"name": name, "opacity": MASK_OPACITY} | naming(mask.geometry, mask.structures) | placing(mask.geometry)
    return mask.geometry.upright(mask.labels).copy(), fields, "labels"


def as_mask(labels: Array, drawn: Drawn) -> Mask:
    """A copy of a layer's labels on their own grid. A value that was painted without a name is kept."""
    stored = drawn.geometry.from_upright(labels).copy()
    if stored.shape != drawn.geometry.shape:
        raise CausaugError("This layer no longer has the shape of its scan, so it cannot be placed on it.")
    return Mask(stored, drawn.geometry, name_values(used_values(stored), drawn.structures))


def scans_among(layers: Iterable[Any]) -> list[Scan]:
    """The topmost visible one comes last."""
    return [
        layer.metadata[KEY]
        for layer in sorted(layers, key=lambda layer: layer.visible)
        if isinstance(layer.metadata.get(KEY), Scan)
    ]


def drawn_on(shape: Sequence[int], fields: Mapping[str, Any], layers: Iterable[Any]) -> Drawn:
    """The grid of a labels layer. napari's New Labels button copies no metadata, so the scan under it is looked for."""
    if isinstance(known := fields.get("metadata", {}).get(KEY), Drawn):
        return known
    grids = [
        grid
        for grid in (scan.geometry for scan in scans_among(layers))
        if [grid.shape[axis] for axis in grid.upright_axes] == list(shape)
        and all(np.allclose(fields[key], placing(grid)[key], atol=1e-3) for key in ("scale", "translate"))
    ]
    if not grids or not all(grids[-1].matches(each) for each in grids):
        raise CausaugError(
            "This layer does not lie on exactly one open scan; keep only its own scan open, opened with CausAug."
        )
    return Drawn(grids[-1], ())
