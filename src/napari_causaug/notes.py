"""Hearing what the product logs. Its notes for the user have the level INFO."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def listening(hear: Callable[[str], object]) -> Iterator[None]:
    """Pass each note to `hear`, for as long as the block runs."""
    handler, logger = logging.Handler(), logging.getLogger("napari_causaug")
    handler.emit = lambda record: hear(record.getMessage())  # type: ignore[method-assign,assignment]
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
