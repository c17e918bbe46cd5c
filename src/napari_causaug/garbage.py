"""Python's garbage collector, in the processes that are our own."""

import gc


def collect_seldom() -> None:
    """Put off full collections, which take a seventh of the time of importing torch. Young cycles go as before."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
