"""Giving up on a model while it is being built. The index sets poll, so the rules need not."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from pyomo.core.base.set import OrderedSetOf

_Item = TypeVar("_Item")
_stop: ContextVar[Callable[[], bool] | None] = ContextVar("stop", default=None)


class _Stopped(Exception):
    pass


def unless_stopped(build: Callable[[], Any], stop: Callable[[], bool]) -> Any:
    """What `build` returns, or None if `stop` turns true while it walks through anything `polled`."""

    def worth_logging(_: logging.LogRecord) -> bool:
        return not stop()  # Pyomo logs every exception that passes through it

    logger, before = logging.getLogger("pyomo.core"), _stop.set(stop)
    logger.addFilter(worth_logging)
    try:
        return None if stop() else build()
    except _Stopped:
        return None
    finally:
        logger.removeFilter(worth_logging)
        _stop.reset(before)


def polled(items: Iterable[_Item]) -> Iterator[_Item]:
    stop = _stop.get()
    return iter(items) if stop is None else _polling(items, stop)


def _polling(items: Iterable[_Item], stop: Callable[[], bool]) -> Iterator[_Item]:
    for number, item in enumerate(items):
        if number % 64 == 0 and stop():
            raise _Stopped
        yield item


class Numbers(OrderedSetOf):
    """The index set 0, 1, ..., size - 1."""

    dimen = 1

    def __init__(self, size: int) -> None:
        super().__init__(range(size))

    def __new__(cls, *_: Any) -> "Numbers":
        return object.__new__(cls)

    def __iter__(self) -> Iterator[int]:
        return polled(range(len(self)))
