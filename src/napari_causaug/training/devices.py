"""Choosing the device and the precision, before the long work."""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Callable
from datetime import timedelta
from functools import cache

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.state import AcceleratorState

from napari_causaug.errors import CausaugError, first_line
from napari_causaug.plan.settings import Device, LoopSettings, Precision

_log = logging.getLogger(__name__)

_GLIBC_TRIM_THRESHOLD, _GLIBC_MMAP_MAX = -1, -4
_PATIENCE = timedelta(hours=12)
"""Of the other ranks, while the first downloads or prepares."""


@cache
def fault_of(device: str) -> str:
    """Why a device that torch lists cannot train, as with an old card or driver. Empty if it can."""
    try:
        with torch.inference_mode(False), torch.enable_grad():
            kernel = torch.ones(4, 1, 3, 3, device=device, requires_grad=True)
            torch.conv2d(torch.ones(1, 1, 8, 8, device=device), kernel).sum().backward()
            assert kernel.grad is not None
            return "" if float(kernel.grad.mean()) == 36 else "it gives wrong results"
    except (RuntimeError, AssertionError) as error:
        return first_line(error)


def find_device(wanted: Device) -> str:
    """The kind of device to use: for auto, the best on which a computation works."""
    listed: dict[str, Callable[[], bool]] = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available}
    for name in (name for name, is_there in listed.items() if wanted in ("auto", name) and is_there()):
        if not (fault := fault_of(name)):
            return name
        # A card that others have filled is no reason to spend a day on the CPU.
        if wanted == name or "out of memory" in fault:
            raise CausaugError(f"The {name} device fails ({fault}); set the device to cpu, or run `causaug doctor`.")
        _log.info(f"The {name} device fails ({fault}), so it is not used.")
    if wanted not in ("auto", "cpu"):
        raise CausaugError(f"torch finds no {wanted} device here; set the device to auto, or run `causaug doctor`.")
    return "cpu"


def device_of_rank(wanted: Device, local_rank: int) -> torch.device:
    """For a process that works by itself."""
    kind = find_device(wanted)
    return torch.device(kind, local_rank % torch.cuda.device_count()) if kind == "cuda" else torch.device(kind)


def type_of(name: str) -> torch.dtype:
    """Of what `precision` returns."""
    return {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}[name]


def precision(device: str, wanted: Precision = "auto") -> str:
    """The type to compute in. Left to itself, the fastest that this device has natively."""
    if device == "cuda":
        fastest = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    else:
        fastest = "bf16" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"
    # Every CPU can emulate bf16.
    if wanted not in ("auto", "fp32", fastest, {"cpu": "bf16", "cuda": "fp16"}.get(device)):
        raise CausaugError(f"This {device} device cannot compute in {wanted}; set the precision to auto.")
    return fastest if wanted == "auto" else wanted


def start_accelerator(settings: LoopSettings) -> Accelerator:
    """Join the process group, if there is one, on the device and in the precision that `settings` ask for."""
    device = find_device(settings.device)
    chosen = precision(device, settings.precision)
    if device == "cuda" and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > (found := torch.cuda.device_count()):
        raise CausaugError(f"This computer has {found} GPUs; lower the number of GPUs.")
    if platform.libc_ver()[0] == "glibc":
        # By default every large tensor is mapped and zeroed afresh, which takes a third of a CPU step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_GLIBC_MMAP_MAX, 0)
        libc.mallopt(_GLIBC_TRIM_THRESHOLD, 2**30)
    torch.backends.cudnn.benchmark = True
    # accelerate keeps the first run's choices for the whole process.
    AcceleratorState._reset_state(reset_partial_state=True)
    if sys.platform == "win32":
        os.environ.setdefault("USE_LIBUV", "0")  # torch for Windows is built without it, and without NCCL.
    group = InitProcessGroupKwargs(
        "nccl" if device == "cuda" and sys.platform != "win32" else "gloo", timeout=_PATIENCE
    )
    handlers = [group] if int(os.environ.get("WORLD_SIZE", 1)) > 1 else []
    mixed = "no" if chosen == "fp32" else chosen
    return Accelerator(cpu=device == "cpu", mixed_precision=mixed, kwargs_handlers=handlers)
