"""One job on a device at a time, first come, first served. There is no server: each worker waits its own turn."""

import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_causaug.errors import CausaugError
from napari_causaug.files import state_folder
from napari_causaug.hashing import digest
from napari_causaug.jobs.hardware import probe
from napari_causaug.jobs.records import Owner
from napari_causaug.plan.settings import Device

_POLL_SECONDS = 0.25
_POLLS_PER_LOOK = 16
"""At whether the job ahead still lives. Each look takes processor time from the job that trains."""


def _devices(wanted: Device) -> list[str]:
    found = probe(wanted)
    if found.kind != "cuda":
        return [found.kind]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [f"cuda {each}" for each in (visible.split(",") if visible else range(len(found.gpus)))]


@contextmanager
def holding_device(wanted: Device, gpus: int, waiting: Callable[[], None]) -> Iterator[None]:
    """Hold a device, or several GPUs. `waiting` is called until they are free, and may raise to give up."""
    line = state_folder(f"queue-{digest(platform.node())}/{wanted}")
    ticket = line / f"{time.time_ns()}-{os.getpid()}.json"
    Owner.of_process(os.getpid()).write(ticket)

    def pause() -> None:
        waiting()
        time.sleep(_POLL_SECONDS)

    def next_ahead() -> Path | None:
        for other in sorted((each for each in line.glob("[0-9]*.json") if each < ticket), reverse=True):
            with suppress(CausaugError):  # It has just left.
                if Owner.read(other).lives:
                    return other
                other.unlink(missing_ok=True)
        return None

    with ExitStack() as held:
        try:
            while ahead := next_ahead():
                for _ in range(_POLLS_PER_LOOK):
                    if ahead.exists():
                        pause()
            devices, taken = _devices(wanted), list[str]()
            count = min(gpus, len(devices))
            while True:
                for name in devices:
                    if name not in taken and len(taken) < count:
                        with suppress(Timeout):
                            held.enter_context(FileLock(line.parent / f"{digest(name)}.lock", timeout=0))
                            taken.append(name)
                if len(taken) == count:
                    break
                pause()
        finally:
            ticket.unlink(missing_ok=True)
        if taken[0].startswith("cuda"):
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(name.removeprefix("cuda ") for name in taken)
        yield
