"""Cut families. A family is a function from a solved model to a Block, a list of inequalities or None."""

from collections.abc import Callable, Iterable
from typing import Any

from tokenizer_models.cuts.conflict_cycles import ConflictCycles
from tokenizer_models.cuts.cycles import Cycles
from tokenizer_models.cuts.hulls import Hulls
from tokenizer_models.cuts.joints import Joints
from tokenizer_models.cuts.lifting import Lifting
from tokenizer_models.errors import InputError

Family = Callable[[Any], Any]
Cuts = str | Family | Iterable[str | Family] | None
LIFTED: dict[str, Callable[[Lifting], Family]] = {
    "pairs": lambda lifting: Joints("pairs", 2, lifting, most_new=3000),
    "cycles": Cycles,
    "triples": lambda lifting: Joints("triples", 3, lifting, most_new=1000, least_violation=0.02),
}
FAMILIES: dict[str, Callable[[Lifting], Family]] = LIFTED | {
    "conflict-cycles": lambda _: ConflictCycles(),
    "hulls": lambda _: Hulls(),
}
__all__ = ["FAMILIES", "ConflictCycles", "Hulls", "families"]


def listed_families(cuts: Cuts) -> list[str | Family]:
    """`cuts` as a list, or an error if one of them is neither a known name nor a function.

    `triples` builds on `pairs`, so it brings that with it.
    """
    listed = [cuts] if isinstance(cuts, str) or callable(cuts) else list(cuts or ())
    for cut in listed:
        if not (cut in FAMILIES if isinstance(cut, str) else callable(cut)):
            raise InputError(f"Unknown cut family {cut!r}: give one of {', '.join(FAMILIES)}, or a function.")
    return ["pairs", *listed] if "triples" in listed and "pairs" not in listed else listed


def families(cuts: Cuts, lifting: Lifting | None = None) -> list[Family]:
    """A fresh family for each name, to serve one model; a user's own is passed through."""
    lifting = lifting or Lifting()
    return [FAMILIES[cut](lifting) if isinstance(cut, str) else cut for cut in listed_families(cuts)]


def is_lifted(cuts: Cuts) -> bool:
    """Whether the core can price these families and a certificate can hold them."""
    return all(isinstance(cut, str) and cut in LIFTED for cut in listed_families(cuts))
