"""Variables for "these tokens are all selected", and the rows that tie paths to them.

The families `pairs`, `triples` and `cycles` share one Lifting, which remembers what each row says, so that its
dual can go into a certificate and the row can be declared again on the next core.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pyomo.core as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from tokenizer_models.cuts.events import EXCLUDED, NEEDED, implicants, polynomial
from tokenizer_models.proof.certificate import Cycle, Term

Tokens = tuple[bytes, ...]


class Group:
    """Variables of one pretoken that sum to at most 1, each with the tokens that it needs and excludes."""

    def __init__(self, pretoken: int, choices: Sequence[tuple[Any, Tokens, Tokens]], weight: float = 1.0) -> None:
        self.pretoken, self.choices, self.weight = pretoken, choices, weight
        self._having: dict[tuple[int, bytes], int] = {}

    def implying(self, tokens: Tokens, cells: int) -> list[Any]:
        """The variables that imply an event."""
        if not self._having:
            for number, (_, needs, excludes) in enumerate(self.choices):
                for key in [(NEEDED, token) for token in needs] + [(EXCLUDED, token) for token in excludes]:
                    self._having[key] = self._having.get(key, 0) | 1 << number
        found = 0
        for state in implicants(len(tokens), cells):
            having = -1
            for key in zip(state, tokens, strict=True):
                having &= self._having.get(key, 0) if key[0] else -1
            found |= having
        return [choice[0] for number, choice in enumerate(self.choices) if found >> number & 1]


class Lifting:
    """The joint variables of one model, and its lifted rows beside their meaning."""

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight  # the likely size of the dual of a row that holds no paths
        self.joint: dict[Tokens, Any] = {}
        self.rows: dict[Any, tuple[Any, Term | Cycle]] = {}
        self._seen_by: set[object] = set()
        self._survey: Any = None

    def survey(self, family: object, make: Callable[[], Any]) -> Any:
        """One survey of a solution serves every family; a family that calls again has a new solution."""
        if family in self._seen_by or self._survey is None:
            self._survey, self._seen_by = make(), set()
        self._seen_by.add(family)
        return self._survey

    def block(self, model: Any, cuts: Sequence[tuple[Term | Cycle, Group | None]]) -> Any:
        """A Block with the rows of those `cuts` that are new, and any joint variables that they bring."""
        block = pyo.Block(concrete=True)
        block.joint = pyo.VarList(bounds=(0, 1))
        block.rows = pyo.ConstraintList()
        block.scaling_factor = pyo.Suffix()
        select = dict(model.select.items())
        for cut, group in cuts:
            paths = group.implying(cut.tokens, cut.cells) if group and isinstance(cut, Term) else []
            key = (cut[:-1], *map(id, paths))
            if key in self.rows:
                continue
            constant, terms = 0, []
            for tokens, coefficient in products(cut):
                if len(tokens) > 1 and tokens not in self.joint:
                    self.joint[tokens] = block.joint.add()
                if tokens:
                    variable = self.joint[tokens] if len(tokens) > 1 else select[tokens[0]]
                    terms.append(MonomialTermExpression((-coefficient, variable)))
                else:
                    constant += coefficient
            row = block.rows.add((None, LinearExpression(paths + terms), constant))
            self.rows[key] = row, cut
            block.scaling_factor[row] = group.weight if group else self.weight
        return block if len(block.rows) else None


def products(cut: Term | Cycle) -> list[tuple[Tokens, int]]:
    """A cut's right side as a polynomial: sorted tuples of tokens, with coefficients."""
    tokens = cut.tokens
    if isinstance(cut, Term):
        return [(tuple([tokens[j] for j in subset]), value) for subset, value in _subsets(len(tokens), cut.cells)]
    found: list[tuple[Tokens, int]] = [((), sum(cut.differ) - 1)]
    for a, b, differ in zip(tokens, (*tokens[1:], tokens[0]), cut.differ, strict=True):
        sign = -1 if differ else 1
        found += [((a,), sign), ((b,), sign), ((min(a, b), max(a, b)), -2 * sign)]
    return found


@cache
def _subsets(size: int, cells: int) -> list[tuple[list[int], int]]:
    coefficients = enumerate(polynomial(size, cells))
    return [([j for j in range(size) if corner >> j & 1], value) for corner, value in coefficients if value]
