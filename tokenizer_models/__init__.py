"""Tokenizer vocabularies with the fewest tokens, and a proof of how near the optimum they are.

Names load on first use, so that loading a tokenizer imports no solver and no Pyomo.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Corpus": "tokenizer_models.corpus",
    "InputError": "tokenizer_models.errors",
    "Problem": "tokenizer_models.lattice",
    "Tokenizer": "tokenizer_models.tokenizer",
    "load": "tokenizer_models.tokenizer",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
