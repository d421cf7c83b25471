"""Pausing the garbage collector, whose scans take half the time of building a large Pyomo model."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused_gc() -> Iterator[None]:
    """Use as `with paused_gc():` or as the decorator `@paused_gc()`. It may be nested."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def postpone_collection() -> None:
    """Put all objects in the oldest generation unscanned, so that a dropped model is freed later and not now."""
    gc.freeze()
    gc.unfreeze()
