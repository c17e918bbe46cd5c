"""Train a segmenter on one imaging modality and use it on another. For research, not for diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_causaug.api.clicking import segment_by_clicks
    from napari_causaug.api.exporting import export
    from napari_causaug.api.restyling import restyle
    from napari_causaug.api.scoring import score
    from napari_causaug.api.segmenting import segment
    from napari_causaug.api.studies import measure, report
    from napari_causaug.api.training import train
    from napari_causaug.errors import CausaugError, NoModelFits
    from napari_causaug.imaging.io import read_scan
    from napari_causaug.imaging.writing import write_mask
    from napari_causaug.inference.model import Model
    from napari_causaug.project.project import Project
    from napari_causaug.project.sources import read_mask

__all__ = [
    "CausaugError",
    "Model",
    "NoModelFits",
    "Project",
    "export",
    "measure",
    "read_mask",
    "read_scan",
    "report",
    "restyle",
    "score",
    "segment",
    "segment_by_clicks",
    "train",
    "write_mask",
]

# Loaded on first use, so that napari and `causaug --help` start at once.
_HOMES = {
    "CausaugError": "errors",
    "Model": "inference.model",
    "NoModelFits": "errors",
    "Project": "project.project",
    "export": "api.exporting",
    "measure": "api.studies",
    "read_mask": "project.sources",
    "read_scan": "imaging.io",
    "report": "api.studies",
    "restyle": "api.restyling",
    "score": "api.scoring",
    "segment": "api.segmenting",
    "segment_by_clicks": "api.clicking",
    "train": "api.training",
    "write_mask": "imaging.writing",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
