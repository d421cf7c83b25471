"""Finds out which kernels some work calls, and with which types, without compiling any.

Python runs the kernels, on a tiny input. Numba widens each integer that it reads from an array to 64 bits, and NumPy
does not, so the kernels are given arrays that do. Nothing rests on their answers: a wrong one only makes a worse list.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from tokenizer_models.kernels import Kernel, run_by


class Call(NamedTuple):
    kernel: Kernel
    signature: tuple[Any, ...]  # numba's types


def rehearse(work: Callable[[], object]) -> list[Call]:
    """The calls that `work` makes from Python in this thread, each where it first occurs."""
    from numba import typeof

    calls: dict[Call, None] = {}

    def from_python(kernel: Kernel, *arguments: Any) -> Any:
        calls.setdefault(Call(kernel, tuple(map(typeof, arguments))))
        with run_by(from_kernel):
            return _for_python(from_kernel(kernel, *_for_kernel(arguments)))

    def from_kernel(kernel: Kernel, *arguments: Any, **keywords: Any) -> Any:
        return _with_widening_numpy(kernel.py_func)(*arguments, **keywords)

    with run_by(from_python), np.errstate(all="ignore"):
        work()
    return list(calls)


def _for_kernel(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_for_kernel, value))
    if isinstance(value, np.ndarray):
        return value.view(_Array)
    if isinstance(value, np.void):
        return _Record(value)
    return np.int64(value) if isinstance(value, np.integer) and value.itemsize < 8 else value


def _for_python(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_for_python, value))
    if isinstance(value, np.ndarray):
        return value.view(np.ndarray)
    return value.item() if isinstance(value, np.generic) else value


class _Array(np.ndarray):
    def __getitem__(self, place: Any) -> Any:
        return _for_kernel(super().__getitem__(place))

    def __setitem__(self, place: Any, value: Any) -> None:
        super().__setitem__(place, vars(value)["record"] if isinstance(value, _Record) else value)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))


class _Record:
    """An item of a structured array. Kernels read its fields as attributes too."""

    def __init__(self, record: np.void) -> None:
        vars(self)["record"] = record

    def __getattr__(self, field: str) -> Any:
        return _for_kernel(vars(self)["record"][field])

    def __setattr__(self, field: str, value: Any) -> None:
        vars(self)["record"][field] = value

    __getitem__, __setitem__ = __getattr__, __setattr__


class _Numpy:
    """Stands for `np`, so that the arrays that a kernel makes widen too."""

    def __getattr__(self, name: str) -> Any:
        member = getattr(np, name)
        if isinstance(member, type) or not callable(member):
            return member
        return lambda *arguments, **keywords: _for_kernel(member(*arguments, **keywords))


@cache
def _with_widening_numpy(function: FunctionType) -> FunctionType:
    names = function.__globals__ | {"np": _Numpy()}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
