"""Cut families. A family is a function from a solved model to a Block, a list of inequalities or None."""

from collections.abc import Callable, Iterable
from typing import Any

from tokenizer_models.cuts.conflict_cycles import ConflictCycles
from tokenizer_models.cuts.hulls import Hulls
from tokenizer_models.errors import InputError

Family = Callable[[Any], Any]
FAMILIES: dict[str, Callable[[], Family]] = {"conflict-cycles": ConflictCycles, "hulls": Hulls}
__all__ = ["FAMILIES", "ConflictCycles", "Hulls", "families"]


def families(cuts: str | Family | Iterable[str | Family] | None) -> list[Family]:
    """A fresh family for each name; a user's own is passed through."""
    listed = [cuts] if isinstance(cuts, str) or callable(cuts) else list(cuts or ())
    for cut in listed:
        if not (cut in FAMILIES if isinstance(cut, str) else callable(cut)):
            raise InputError(f"Unknown cut family {cut!r}: give one of {', '.join(FAMILIES)}, or a function.")
    return [FAMILIES[cut]() if isinstance(cut, str) else cut for cut in listed]
