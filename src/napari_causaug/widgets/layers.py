"""Scans and masks as napari layers, and back.

napari paints in the wrong place on a tilted layer, so a layer gets upright voxels with a scale, and the true
geometry stays beside it.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import PLANE_AXES, UPRIGHT_DIRECTIONS, Array, Geometry
from napari_causaug.imaging.identity import Provenance
from napari_causaug.imaging.intensity import CT_CURVE, brightness_curve
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.labels import name_values, used_values
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.widgets.document import Document
from napari_causaug.widgets.review import DIFFERENCES, Difference, Review
from napari_causaug.widgets.variants import Variant

KEY = "causaug"
MASK_OPACITY = 0.45
CT_WINDOWS = {"Abdomen": (-135, 215), "Lung": (-1200, 200), "Bone": (-100, 900), "Brain": (0, 100)}
"""Black and white, in HU."""
_GREY = {"rgb": False, "interpolation2d": "linear"}

LayerData = tuple[Array, dict[str, Any], str]


@dataclass(frozen=True)
class Drawn:
    """The metadata of a labels layer that the reader made. A panel's holds its `Document`, and an image its `Scan`."""

    geometry: Geometry
    structures: tuple[Structure, ...]
    provenance: Provenance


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


def image_layer(scan: Scan) -> LayerData:
    """Upright, in the abdomen window if it is a CT."""
    curve = brightness_curve(scan)
    fields = {
        "name": stem(scan.path) if scan.path else "scan",
        "contrast_limits": CT_WINDOWS["Abdomen"] if curve == CT_CURVE else curve.limits,
        "metadata": {KEY: scan},
    }
    return scan.geometry.upright(scan.voxels), _GREY | fields | placing(scan.geometry), "image"


def refill(layer: Any, voxels: Array, fields: Mapping[str, Any]) -> None:
    """Give an image layer another scan, in a fraction of the time that napari takes to replace it."""
    layer.visible = False  # So that it is not drawn after each change.
    layer.data = voxels
    layer.affine, layer.rotate, layer.shear = np.eye(4), np.eye(3), np.zeros(3)  # The user may have flipped the last.
    for name in ("name", "metadata", "scale", "translate", "units"):
        setattr(layer, name, fields[name])
    layer.contrast_limits_range = fields["contrast_limits"]
    layer.contrast_limits = fields["contrast_limits"]


def refill_labels(layer: Any, document: Document) -> None:
    """The same for a mask's layer, which is left hidden, with nothing to undo and no tool in use."""
    layer.visible, layer.mode = False, "pan_zoom"
    layer.data = document.labels
    layer._reset_history()
    layer.affine, layer.rotate, layer.shear = np.eye(4), np.eye(3), np.zeros(3)
    for name, value in document_fields(document).items():
        setattr(layer, name, value)


def bind_keys(layer: Any, keys: Mapping[str, Callable[[], object]]) -> None:
    """They work on the canvas while `layer` is selected. Each is named as Qt does, such as Shift+N."""
    for key, action in keys.items():
        layer.bind_key(key.replace("+", "-"), lambda _, action=action: action(), overwrite=True)


def colormap(structures: Sequence[Structure], hidden: Container[int] = ()) -> Any:
    """Each structure's colour, and grey for a value that has no name."""
    from napari.utils.colormaps import DirectLabelColormap

    colours = {each.value: "transparent" if each.value in hidden else each.color for each in structures}
    return DirectLabelColormap(color_dict={None: "#b0b0b0", 0: "transparent"} | colours)


def naming(structures: Sequence[Structure]) -> dict[str, Any]:
    """The fields that give a labels layer its structures' names and colours."""
    return {
        "colormap": colormap(structures),
        "features": {
            "index": [0, *(each.value for each in structures)],
            "name": ["background", *(each.name for each in structures)],
        },
    }


def document_fields(document: Document) -> dict[str, Any]:
    """Those of the labels layer that shows `document`."""
    geometry = document.scan.geometry
    fields = {"name": "mask", "opacity": MASK_OPACITY} | naming(document.structures) | placing(geometry)
    return fields | {"metadata": {KEY: document}}


def restyle(layer: Any, document: Document, hidden: Container[int]) -> None:
    """Show the document's names, colours and voxels anew."""
    layer.features = naming(document.structures)["features"]
    layer.colormap = colormap(document.structures, hidden)
    layer.refresh()


def uncertainty_layer(review: Review) -> LayerData:
    """On the model's grid, stretched to cover the scan."""
    grid = review.prediction.grid
    order, own = np.argsort(PLANE_AXES[grid.plane]), placing(grid.geometry)
    scale = grid.spacing[order]
    fields = own | {
        "scale": scale,
        "translate": own["translate"] + (scale - own["scale"]) / 2,
        "name": "uncertainty",
        "colormap": "inferno",
        "blending": "additive",
        "contrast_limits": (30, 255),
    }
    return review.uncertainty.transpose(order), _GREY | fields, "image"


def variant_layer(variant: Variant, geometry: Geometry) -> LayerData:
    """One slice thick, in the place of the slice that it was made from."""
    fields = placing(geometry)
    fields["translate"] += np.eye(3)[variant.axis] * variant.index * fields["scale"]
    return variant.voxels, _GREY | fields | {"name": variant.title, "contrast_limits": (0, 255)}, "image"


def difference_layer(difference: Difference, geometry: Geometry) -> LayerData:
    """Coloured by the kind of disagreement."""
    kinds = [Structure(value, name, color) for value, (name, color) in DIFFERENCES.items()]
    fields = naming(kinds) | placing(geometry) | {"name": "difference", "opacity": 0.9}
    return difference.labels, fields, "labels"


def surface_layer(vertices: Array, faces: Array, colours: Array, geometry: Geometry) -> tuple[Any, dict[str, Any], str]:
    """From what `surfaces` gives for the upright mask."""
    fields = {"name": "surfaces", "vertex_colors": colours, "shading": "smooth", "blending": "opaque"}
    place = placing(geometry)
    # An uneven scale would tilt the normals that shade it, and a finer one change the steps of napari's sliders.
    step = max(place["scale"])
    return (vertices * place["scale"] / step, faces), fields | place | {"scale": (step,) * 3}, "surface"


def labels_layer(mask: Mask, name: str = "mask") -> LayerData:
    """For napari's reader: a copy that no panel saves."""
    fields = {"name": name, "opacity": MASK_OPACITY} | naming(mask.structures) | placing(mask.geometry)
    fields["metadata"] = {KEY: Drawn(mask.geometry, mask.structures, mask.provenance)}
    return mask.geometry.upright(mask.labels).copy(), fields, "labels"


def as_mask(labels: Array, drawn: Drawn) -> Mask:
    """A copy of a layer's labels on their own grid. A value that was painted without a name is kept."""
    stored = drawn.geometry.from_upright(labels).copy()
    if stored.shape != drawn.geometry.shape:
        raise CausaugError("This layer no longer has the shape of its scan, so it cannot be placed on it.")
    return Mask(stored, drawn.geometry, name_values(used_values(stored), drawn.structures), provenance=drawn.provenance)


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
    scans = [
        scan
        for scan in scans_among(layers)
        if list(scan.geometry.upright(scan.voxels).shape) == list(shape)
        and all(np.allclose(fields[key], placing(scan.geometry)[key], atol=1e-3) for key in ("scale", "translate"))
    ]
    if not scans or not all(scans[-1].geometry.matches(each.geometry) for each in scans):
        raise CausaugError(
            "This layer does not lie on exactly one open scan; keep only its own scan open, opened with CausAug."
        )
    # Of several scans on one grid, nothing says whose mask it is.
    if len({each.id for each in scans}) > 1:
        return Drawn(replace(scans[-1].geometry, dicom_source=None), (), Provenance())
    return Drawn(scans[-1].geometry, (), scans[-1].provenance({}))
