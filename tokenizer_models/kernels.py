"""The decorator that makes a function a kernel: compiled by numba at its first call, and kept on disk.

Numba itself is imported only then, so a module of kernels costs nothing to import.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cached_property, partial, update_wrapper
from typing import Any

import numpy as np

# Casts for use in kernels. An unsigned index spares numba its test for a negative one.
signed: Any = np.int64
unsigned: Any = np.uint64

_runner: ContextVar[Callable[..., Any] | None] = ContextVar("runner", default=None)


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = True, **options: Any) -> Any:
    """`@kernel`, or `@kernel(fastmath=True)` with any of `numba.njit`'s options. Kernels release the GIL.

    With `allocates=False` a kernel can make no array. In return numba does not count references to every array of
    a named tuple at every call, which can cost more than the work, and does not test for division by zero.
    """
    if function is None:
        return partial(kernel, allocates=allocates, **options)
    return Kernel(function, options if allocates else {"error_model": "numpy", "_nrt": False, **options})


def is_numba_loaded() -> bool:
    """If it is not, the first call of any kernel takes a third of a second, and longer if it has to be compiled."""
    return "numba" in sys.modules


@contextmanager
def run_by(runner: Callable[..., Any]) -> Iterator[None]:
    """Hand each of this thread's calls of a kernel to `runner(kernel, *arguments)`."""
    before = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(before)


def interpreted() -> AbstractContextManager[None]:
    """Let Python run the kernels that this thread calls, a hundred times slower but with no compiler.

    NumPy's arithmetic keeps a narrow type where numba's widens it, so this is only for kernels that are tested so.
    """
    return run_by(lambda kernel, *arguments: kernel.py_func(*arguments))


class Kernel:
    """Python and other kernels call it like the function. `py_func` and `targetoptions` are numba's names.

    `unchecked(...)` is a call that saves a microsecond, for arguments that always have the types of its first call.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.targetoptions = {"nogil": True, "no_cfunc_wrapper": True, **options}
        self.unchecked: Callable[..., Any] = self._first_unchecked

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        runner = _runner.get()
        return self.compiled(*arguments, **keywords) if runner is None else runner(self, *arguments, **keywords)

    def bound(self, leading: tuple[Any, ...], example: tuple[Any, ...]) -> Callable[..., Any]:
        """The quickest call: `unchecked` with its `leading` arguments. It is first run on an `example` of the rest."""
        self.unchecked(*leading, *example)
        return partial(self.unchecked, *leading)

    def _first_unchecked(self, *arguments: Any) -> Any:
        dispatcher = self.compiled
        if hasattr(dispatcher, "compile"):  # unless NUMBA_DISABLE_JIT is set
            self.unchecked = dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments)))
        return dispatcher(*arguments)

    @cached_property
    def compiled(self) -> Any:
        """Numba's dispatcher for calls from Python."""
        from tokenizer_models.compiling import for_python

        return for_python(self)

    @cached_property
    def _callee(self) -> Any:
        from tokenizer_models.compiling import for_kernels

        return for_kernels(self)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_

    def __reduce__(self) -> str:
        return self.py_func.__qualname__
