"""The reader, the writer and the sample that `napari.yaml` names."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import napari

from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.finding import scan_unless_mask
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import mask_gate, write_mask_through
from napari_causaug.project.sources import mask_on
from napari_causaug.widgets.document import Document
from napari_causaug.widgets.dropping import things_in
from napari_causaug.widgets.layers import KEY, LayerData, as_mask, drawn_on, image_layer, labels_layer, scans_among
from napari_causaug.widgets.questions import asking
from napari_causaug.widgets.radiology import show_upright


def _open_layers() -> Sequence[Any]:
    viewer = napari.current_viewer()
    return list(viewer.layers) if viewer else []


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]]:
    """napari has matched the path against the manifest's patterns, so none is declined."""
    return read


def _read_either(path: Path, under: Scan | None, ignore_identity: bool = False, **choice: Any) -> Scan | Mask:
    return scan_unless_mask(path, **choice) or mask_on(path, under, ignore_identity=ignore_identity)


def read(path: str | list[str]) -> list[LayerData]:
    """A mask goes on the grid of the scan that was opened before it."""
    from napari.utils.notifications import show_info
    from qtpy.QtCore import QTimer

    layers, scan = [], next(reversed(scans_among(_open_layers())), None)
    for each in things_in([Path(each) for each in ([path] if isinstance(path, str) else path)]):
        found = asking(partial(_read_either, each, scan))
        for note in found.notes:
            show_info(note)
        if isinstance(found, Scan):
            scan = found
        layers.append(image_layer(found) if isinstance(found, Scan) else labels_layer(found, stem(each)))
    if (viewer := napari.current_viewer()) and not viewer.layers:
        geometry = found.geometry
        QTimer.singleShot(0, lambda: show_upright(viewer, geometry) if viewer.layers else None)
    return layers


def write_labels(path: str, given: Sequence[LayerData]) -> list[str]:
    """Write a labels layer on its scan's grid. If no scan of ours has its size, write nothing, as napari would."""
    (data, fields, _), *others = sorted(given, key=lambda layer: layer[2] != "labels")
    layers, known = _open_layers(), fields.get("metadata", {}).get(KEY)
    scans = scans_among(layers)
    if others or not (known or any(scan.voxels.size == data.size for scan in scans)):
        return []
    mask = known.mask(data) if isinstance(known, Document) else as_mask(data, drawn_on(data.shape, fields, layers))

    def write(overwrite: bool = False) -> list[Path]:
        gate = mask_gate(mask, [scan.path for scan in scans], overwrite=overwrite)
        return write_mask_through(gate, mask, Path(path))

    return [str(each) for each in asking(write)]


def sample_ct() -> list[LayerData]:
    """For File > Open Sample."""
    return read(str(SAMPLE_CT))
