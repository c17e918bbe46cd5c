"""Showing a plan before any training."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_causaug.api.stages import train_spec
from napari_causaug.errors import Progress, silent
from napari_causaug.inference.model import SUFFIX, Model
from napari_causaug.plan.plan import Plan
from napari_causaug.plan.settings import Device
from napari_causaug.project.sources import open_source


def preview_plan(
    source: Path, progress: Progress = silent, find_device: Callable[[Device], str] = str, **given: Any
) -> Plan:
    """That which training on `source` with these settings would start from.

    `find_device` says what the device auto is, which takes torch. Without it, auto is taken for a CPU.
    """
    from napari_causaug.data.planning import plan_for
    from napari_causaug.data.prepared import read_anatomy
    from napari_causaug.data.style_set import StyleSet

    with tempfile.TemporaryDirectory() as cache:
        spec = train_spec(source, Path(cache) / f"model{SUFFIX}", **given)
        anatomy = read_anatomy(open_source(spec.source), Path(cache), progress, spec.settings.kind)
    parent = Model.load(spec.parent).card.plan if spec.parent else None
    styles = StyleSet(spec.styles) if spec.styles else None
    return plan_for(anatomy, spec.settings, parent, styles, find_device(spec.settings.device))
