"""Numba's side of a kernel: compiling it, and keeping it on disk under a hash of all that its code depends on.

Numba's own cache looks only at a kernel's file. So it compiles again after any edit there, runs stale code after
a change in a kernel or named tuple of another file, and fails where no folder can be written.
"""

import logging
import pickle
import sys
from collections.abc import Iterator
from functools import cache as once
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize, types
from numba.core.runtime import rtsys

from solvers.garbage import paused_gc
from tokenizer_models import cache


def for_python(kernel: Any) -> Any:
    """The dispatcher for calls from Python."""
    dispatcher: Any = numba.njit(**kernel.targetoptions)(kernel.py_func)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return dispatcher
    dispatcher._cache, dispatcher.compile = _Cache(kernel), paused_gc()(dispatcher.compile)
    return dispatcher


def for_kernels(kernel: Any) -> Any:
    """The dispatcher for calls from kernels. It needs no code to unpack Python objects, so it compiles sooner."""
    dispatcher: Any = numba.njit(no_cpython_wrapper=True, **kernel.targetoptions)(kernel.py_func)  # type: ignore[call-overload]
    template = dispatcher.get_call_template

    def compiled_once(arguments: Any, keywords: Any) -> Any:
        """Numba would compile it again for each constant that it is passed, and if Python has called it too."""
        general = tuple(map(types.unliteral, arguments))
        if general in kernel.compiled.overloads and general not in dispatcher.overloads:
            dispatcher.add_overload(kernel.compiled.overloads[general])
        return template(general, keywords)

    dispatcher.get_call_template = compiled_once
    return dispatcher


@once
def _say_why_we_wait() -> None:
    """On a terminal and in a notebook; elsewhere only where logging is set to show it, as on the command line."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    later = "Later runs skip this." if cache.can_keep() else "Set NUMBA_CACHE_DIR to a writable folder to keep them."
    logging.getLogger(__package__).log(
        logging.WARNING if is_watched else logging.INFO,
        f"Compiling kernels for this machine, which takes some seconds. {later}",
    )


class _Cache(caching.NullCache):
    """What a dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    @property
    def cache_path(self) -> str:
        return str(next(cache.cache_folders()))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        pickled = cache.recall(self._kernel.__name__, self._key(sig, target_context.codegen()))
        if pickled is None:
            _say_why_we_wait()
            return None
        rtsys.initialize(target_context)  # numba would also import all that it can compile, for a third of a second
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(pickled))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:  # addresses, which hold in this process only
            cache.keep(self._kernel.__name__, self._key(sig, cres.codegen), serialize.dumps(cres._reduce()))

    def _key(self, signature: Any, codegen: Any) -> list[object]:
        settings = numba.config.BOUNDSCHECK, str(numba.config.OPT)  # type: ignore[attr-defined]
        platform = sys.version, numba.__version__, np.__version__, codegen.magic_tuple(), settings
        return [repr(platform), *_described((self._kernel, signature), set())]


def _described(value: Any, seen: set[FunctionType]) -> Iterator[object]:
    """Plain values that change whenever `value` would compile differently, and not with comments or line numbers."""
    if isinstance(value, tuple | list | types.BaseTuple):
        yield len(value)
        yield from _described(getattr(value, "instance_class", None), seen)
        for item in value if isinstance(value, tuple | list) else tuple(value.types):  # type: ignore[attr-defined]
            yield from _described(item, seen)
    elif isinstance(value, type):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", None)
        yield from _described(list(getattr(value, "_field_defaults", {}).values()), seen)
    elif isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__
        if value not in seen and not value.__module__.startswith(("numpy", "numba")):
            seen.add(value)
            yield from _described(_function_parts(value), seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _described(value.co_consts, seen)
    elif isinstance(value, np.ndarray):
        yield str(value.dtype), value.shape, value.tobytes()
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif hasattr(value, "__wrapped__"):  # a kernel, or one of numba's intrinsics
        yield repr(getattr(value, "targetoptions", None))
        yield from _described(value.__wrapped__, seen)
    else:
        yield repr(value)


def _function_parts(function: FunctionType) -> list[Any]:
    """Its code and defaults, and the globals that it reads, whether by name or as attributes of our modules."""
    code, names = function.__code__, _names(function.__code__)
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    ours = [value for value in used if isinstance(value, ModuleType) and value.__name__.startswith(__package__)]
    used += [vars(module)[name] for module in ours for name in names if name in vars(module)]
    if function.__doc__ is not None:
        code = code.replace(co_consts=code.co_consts[1:])
    return [code, function.__defaults__, used, [cell.cell_contents for cell in function.__closure__ or ()]]


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *inner]
