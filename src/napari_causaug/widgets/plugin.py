"""The reader, the writer and the sample that `napari.yaml` names."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import napari

from napari_causaug.imaging.finding import read_either
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.sample import SAMPLE_CT
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import write_mask
from napari_causaug.inference.batch import expand
from napari_causaug.widgets.layers import LayerData, as_mask, drawn_on, image_layer, labels_layer, scans_among
from napari_causaug.widgets.picker import picking
from napari_causaug.widgets.radiology import show_upright


def _open_layers() -> Sequence[Any]:
    viewer = napari.current_viewer()
    return list(viewer.layers) if viewer else []


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]]:
    return read


def read(path: str | list[str]) -> list[LayerData]:
    """A mask goes on the grid of the scan that was opened before it."""
    from napari.utils.notifications import show_info
    from qtpy.QtCore import QTimer

    layers, scan = [], next(reversed(scans_among(_open_layers())), None)
    for each in expand(map(Path, [path] if isinstance(path, str) else path), keep_masks=True):
        found = picking(lambda each=each, scan=scan, **choice: read_either(each, scan, **choice))
        for note in found.notes:
            show_info(note)
        if isinstance(found, Scan):
            scan = found
        layers.append(image_layer(found) if isinstance(found, Scan) else labels_layer(found, stem(each)))
    if (viewer := napari.current_viewer()) and not viewer.layers:
        geometry = found.geometry
        QTimer.singleShot(0, lambda: show_upright(viewer, geometry) if viewer.layers else None)
    return layers


def write_labels(path: str, data: Array, fields: dict[str, Any]) -> list[str]:
    layers = _open_layers()
    return [str(each) for each in write_mask(as_mask(data, drawn_on(data.shape, fields, layers)), path)]


def sample_ct() -> list[LayerData]:
    return read(str(SAMPLE_CT))
