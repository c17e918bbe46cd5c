"""What the benchmarks share."""

import compileall
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import psutil

from napari_causaug import Model, read_mask, segment
from napari_causaug.data.case import Case
from napari_causaug.evaluation.metrics import compare
from napari_causaug.evaluation.score import Scores

WORK = Path("runs/benchmarks")
CAUSAUG = [sys.executable, "-m", "napari_causaug"]


def data(name: str) -> Path:
    """A dataset in the folder that CAUSAUG_DATA names."""
    return Path(os.environ["CAUSAUG_DATA"]) / name


def scored(model: Model, cases: Sequence[Case], *, merged: bool = False) -> Scores:
    """Segment each case, and score it against its mask; with `merged`, all structures as one."""
    return Scores(
        {case.name: compare(segment(case.read(), model), read_mask(case.mask), merged=merged) for case in cases}
    )


def announce() -> None:
    """Print the hardware, and compile the source so that no timing includes that."""
    WORK.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir("src", quiet=1)  # As pip does for an installed package, and did for the peers.
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times[1:])


def process_cost(words: Sequence[object], repeats: int = 1, **options: object) -> tuple[float, float]:
    """A whole process: its median seconds, and the peak resident MB of it and its children. Linux only."""
    times, peak = [], 0
    for _ in range(repeats):
        began = time.perf_counter()
        process = psutil.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, **options)
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(_peak_kb(each.pid) for each in family))
                process.wait(0.05)
            except (psutil.Error, OSError):
                pass
        times.append(time.perf_counter() - began)
        if process.returncode:
            raise SystemExit(f"{words} failed")
    return median(times), peak / 1024


def _peak_kb(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def report(what: str, value: float, unit: str = "", *, least: float | None = None, most: float | None = None) -> None:
    """Print a figure, and whether it meets its target of at `least` or at `most`."""
    target = ""
    if least is not None or most is not None:
        met = (least is None or value >= least) and (most is None or value <= most)
        bound = f">= {least}" if most is None else f"<= {most}"
        target = f"  [target {bound}: {'met' if met else 'MISSED'}]"
    print(f"{what}: {value:.4g} {unit}{target}", flush=True)


def run_parts(*parts: Callable[[], None]) -> None:
    """Those that the command line names, or all."""
    announce()
    for name in sys.argv[1:] or [part.__name__ for part in parts]:
        {part.__name__: part for part in parts}[name]()
