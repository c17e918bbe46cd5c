"""What a viewer's first scan would wait for, done while the user looks for one to drop."""

from importlib import import_module
from typing import Any

import pint
from pint.registry import LazyRegistry

from napari_causaug.widgets.activity import Dispatcher

_MODULES = (
    "pandas",
    "napari_causaug.imaging.formats.dicom_masks",
    "napari_causaug.imaging.formats.nifti",
    "onnxruntime",
)
"""napari imports pandas for its first labels layer."""


def _lacks_units() -> bool:
    # Any attribute of pint's lazy registry, which `isinstance` may ask for, would fill it.
    return type(pint.get_application_registry().get()) is LazyRegistry  # type: ignore[no-untyped-call]


def _load() -> Any:
    # One of our own, since napari must not come upon its registry while that is half filled.
    units: Any = pint.UnitRegistry(on_redefinition="raise") if _lacks_units() else None
    for name in _MODULES:
        import_module(name)
    return units


def _adopt(units: Any) -> None:
    if units is not None and _lacks_units():
        pint.set_application_registry(units)  # type: ignore[no-untyped-call]


def warm_up(dispatcher: Dispatcher) -> None:
    """What fails here fails again, and is told, where it is needed."""
    dispatcher.fetch(_load, _adopt, lambda error: None)
