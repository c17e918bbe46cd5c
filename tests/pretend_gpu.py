"""A device that computes on the CPU, and refuses what CUDA refuses: `python pretend_gpu.py DATASET FOLDER`.

It runs every method and stage there, each with a stop and a resume. A backend cannot be taken out of torch again, so
this is a process of its own. CUDA's autocast and its kernels are beyond it.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

NAME, HOST = "pretend", torch.device("cpu")
aten = torch.ops.aten
COPIES = {aten.copy_, aten._to_copy, aten.to}
TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
STAND_INS = {aten.convolution_overrideable.default: aten.convolution.default}


class Backend(backend_registration._DummyBackendModule):
    get_rng_state = staticmethod(lambda device=None: torch.get_rng_state())
    set_rng_state = staticmethod(lambda state, device=None: None)
    get_amp_supported_dtype = staticmethod(lambda: [torch.bfloat16, torch.float16])
    device = staticmethod(nullcontext)
    empty_cache = staticmethod(lambda: None)


backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    operations = 0

    def __new__(cls, host):
        layout = (host.shape, host.stride(), host.storage_offset())
        made = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=f"{NAME}:0")
        made.host = host
        return made

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return compute(operation, arguments, options or {})

    def __tensor_flatten__(self):
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return OnDevice(parts["host"])

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def tolist(self):
        return self.host.tolist()


def mapped(change, value):
    """As `tree_map`, which would take a quarter of the run."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)([mapped(change, each) for each in value])
    return {name: mapped(change, each) for name, each in value.items()} if isinstance(value, dict) else change(value)


def compute(operation, arguments, options):
    leaves, kind = [], operation.overloadpacket

    def on_host(each):
        leaves.append(each)
        return each.host if isinstance(each, OnDevice) else HOST if isinstance(each, torch.device) else each

    host_arguments, host_options = mapped(on_host, (arguments, options))
    tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
    own = {id(each.host): each for each in tensors if isinstance(each, OnDevice)}
    target = next((each.type for each in leaves if isinstance(each, torch.device)), None)
    if not own and target != NAME:
        return operation(*arguments, **options)
    if kind is aten._has_compatible_shallow_copy_type:
        return False
    OnDevice.operations += 1
    may_mix = kind in COPIES or (kind in TAKE_HOST_INDICES and isinstance(arguments[0], OnDevice))
    if own and not may_mix and any(each.ndim and not isinstance(each, OnDevice) for each in tensors):
        raise RuntimeError(f"{operation} got tensors on two devices")
    stays_on_host = target == "cpu" or (kind is aten.copy_ and not isinstance(arguments[0], OnDevice))
    result = STAND_INS.get(operation, operation)(*host_arguments, **host_options)
    if stays_on_host:
        return result
    written = own if operation._schema.is_mutable else {}

    def on_device(each):
        return written[id(each)] if id(each) in written else OnDevice(each) if isinstance(each, torch.Tensor) else each

    with torch.inference_mode(torch.is_inference_mode_enabled() and not operation.is_view):
        return mapped(on_device, result)


class Factories(TorchDispatchMode):
    """Catches the operations that take no tensor of the device, but make one."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return compute(operation, arguments, options or {})


def fill(source, target, non_blocking=False):
    target.host.copy_(source)
    return target


# `torch.tensor(..., device=)` goes below Python's dispatch.
kernels = torch.library.Library("aten", "IMPL")
kernels.impl("_copy_from", fill, "PrivateUse1")
kernels.impl(
    "empty_strided",
    lambda size, stride, dtype=None, **_: OnDevice(torch.empty_strided(size, stride, dtype=dtype)),
    "PrivateUse1",
)


class HostGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)


def main(source, folder):
    from every_stage import every_stage

    from napari_causaug.training import devices, loop

    os.environ["ACCELERATE_TORCH_DEVICE"] = f"{NAME}:0"
    devices.find_device = lambda wanted: NAME
    loop._PREFETCHES = (NAME,)
    loop.ThreadPoolExecutor = partial(ThreadPoolExecutor, initializer=lambda: Factories().__enter__())
    torch.Generator = HostGenerator
    save = safetensors.torch.save_file
    safetensors.torch.save_file = lambda own, *rest, **named: save(
        tree_map_only(OnDevice, torch.Tensor.cpu, own), *rest, **named
    )
    torch.onnx.export = _disable_current_modes()(torch.onnx.export)  # Its tracer cannot run under one.
    torch.autograd.set_multithreading_enabled(False)

    before = OnDevice.operations
    for name, resumes in every_stage(source, folder, Factories):
        print(name, OnDevice.operations - before, resumes, flush=True)
        before = OnDevice.operations


if __name__ == "__main__":
    try:
        with Factories():
            torch.ones(2, device=NAME) + torch.ones(2)
    except RuntimeError as error:
        print(error)
    main(*map(Path, sys.argv[1:]))
