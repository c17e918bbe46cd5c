"""Which device a job will get, found out without loading torch into the process that asks.

The viewer must not load it, and a worker must not start CUDA before the queue has given it a GPU.
"""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.metadata import version

from napari_causaug.errors import CausaugError
from napari_causaug.plan.settings import Device

NO_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)
"""Or a black window would flash up on Windows."""
_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Hardware:
    """What training will use."""

    kind: str
    gpus: list[str] = field(default_factory=list)
    """The names of the CUDA GPUs in use."""
    advice: str = ""
    """How to put an NVIDIA card to work that is there, but unused."""

    def describe(self) -> str:
        """For the user."""
        name = {"cpu": "the CPU", "mps": "Apple's GPU"}.get(self.kind) or f"the {self.gpus[0]}"
        return f"Training will use {name}. {self.advice}".strip()


def nvidia_cards() -> list[str]:
    """Their names, as the driver tells them."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    words = [program, "--query-gpu=name", "--format=csv,noheader"]
    listed = subprocess.run(words, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, creationflags=NO_CONSOLE)
    return [] if listed.returncode else listed.stdout.strip().splitlines()


def probe(wanted: Device) -> Hardware:
    """Asks a process of its own. With no driver and a torch for CPUs alone, none is needed."""
    may_have_gpu = shutil.which("nvidia-smi") or not version("torch").endswith("+cpu")
    if wanted == "cpu" or (wanted == "auto" and not may_have_gpu):
        return Hardware("cpu")
    words = [sys.executable, "-P", "-m", "napari_causaug.jobs.hardware_worker", wanted]
    done = subprocess.run(words, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, creationflags=NO_CONSOLE)
    if done.returncode:
        raise CausaugError((done.stderr.strip().splitlines() or ["torch crashes; run `causaug doctor`."])[-1])
    return Hardware(**json.loads(done.stdout.splitlines()[-1]))
