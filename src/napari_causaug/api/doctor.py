"""What this computer can do, found by doing it."""

import platform
import shutil
import time
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import psutil

from napari_causaug.errors import first_line
from napari_causaug.inference.model import Model, ready_models

INSTALL_QT = "Qt (pip install PySide6-Essentials)"
_SIDE = 1024


def qt_binding() -> str | None:
    """The name of the one that is installed, found without importing it."""
    return next((name for name in ("PySide6", "PyQt6") if find_spec(name)), None)


def _try_device(name: str) -> str:
    import torch

    from napari_causaug.training.devices import fault_of

    if fault := fault_of(name):
        return f"fails: {fault}"
    try:
        ones = torch.ones(_SIDE, _SIDE, device=name)
        float((ones @ ones)[0, 0])
        began = time.perf_counter()
        corners = [float((ones @ ones)[0, 0]) for _ in range(5)]
        rate = len(corners) * 2 * _SIDE**3 / (time.perf_counter() - began) / 1e9
    except RuntimeError as error:
        return f"fails: {first_line(error)}"
    return f"works, {rate:,.0f} GFLOPS" if set(corners) == {_SIDE} else "gives wrong results"


def examine() -> Iterator[tuple[str, str]]:
    """(subject, finding) pairs."""
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    yield "napari-causaug", f"{version('napari-causaug')}, {system}"
    yield "memory", f"{psutil.virtual_memory().available / 2**30:.1f} GB free"
    for name in ready_models():
        finite = np.isfinite(Model.load(name).logits(np.zeros((1, 1, 96, 96), np.float32))).all()
        yield f"model {name}", "works" if finite else "gives wrong results"
    yield "viewer", qt_binding() or f"needs {INSTALL_QT}"
    import torch

    from napari_causaug.jobs.hardware_worker import look

    yield "torch", torch.__version__
    yield "cpu", _try_device("cpu")
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        yield (f"cuda:{index}", f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GB, {_try_device(f'cuda:{index}')}")
    if torch.backends.mps.is_available():
        yield "mps", _try_device("mps")
    hardware = look("auto")
    yield "training", hardware.describe()
    remote = "no sbatch here; use --prefix 'ssh LOGIN-NODE' to reach a cluster"
    yield "Slurm", "sbatch found" if shutil.which("sbatch") else remote
