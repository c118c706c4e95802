"""Python's cycle collector, set for a process that keeps many tasks in memory."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 50_000
"""More than one batch allocates, so that most objects are gone before the collector has looked at them once."""


@contextmanager
def collecting_less_often() -> Iterator[None]:
    """A program that has turned the collector off, or slowed it further, keeps its choice."""
    young, *older = before = gc.get_threshold()
    if not 0 < young < _ALLOCATIONS:
        yield
        return
    gc.set_threshold(_ALLOCATIONS, *older)
    try:
        yield
    finally:
        gc.set_threshold(*before)
