"""Using several cores within one process. numpy, zlib and onnxruntime all release the interpreter's lock."""

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from napari_causaug.errors import Cancelled, Progress, silent

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 2
"""Each holds a scan in memory, and gets its share of the cores."""
_REPORTING_SECONDS = 0.1
_own = threading.local()


def cores() -> int:
    """Those that this thread's work may use, which on a cluster or in a job of several are not all of the host's."""
    if hasattr(_own, "cores"):
        return int(_own.cores)
    if (share := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(share):
        return int(share)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def overlapped(
    work: Callable[[T, Progress], R], items: Sequence[T], progress: Progress = silent
) -> Iterator[Future[R]]:
    """The finished `work` on each item, in order, while that on the next ones goes on.

    `progress` is called on the caller's thread only.
    """
    from threadpoolctl import threadpool_limits

    said, is_over = dict[int, tuple[float, str]](), False

    def one(number: int) -> R:
        def tell(share: float, activity: str) -> None:
            if is_over:
                raise Cancelled
            said[number] = share, activity

        return work(items[number], tell)

    count = max(1, min(_AT_ONCE, cores(), len(items)))
    pool = ThreadPoolExecutor(count, initializer=setattr, initargs=(_own, "cores", cores() // count))
    # Matrix products that start threads of their own spin while they wait for each other. And the readers' filters for
    # warnings, which quote headers, would undo each other.
    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore", category=UserWarning), pool:
        starts, running = (pool.submit(one, number) for number in range(len(items))), deque[Future[R]]()
        try:
            for number in range(len(items)):
                running.extend(islice(starts, count + 1 - len(running)))
                is_done = False
                while not is_done:
                    is_done = bool(wait([running[0]], _REPORTING_SECONDS).done)
                    share, activity = said.get(number, (0, "Reading"))
                    progress((number + share) / len(items), activity)
                yield running.popleft()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            is_over = True
