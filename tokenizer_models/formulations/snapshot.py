"""Telling whether a model is still as its formulation built it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter, is_
from typing import Any

import pyomo.core as pyo

_DECLARATION = attrgetter("_domain", "_lb", "_ub", "_fixed")  # far quicker than the properties


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """References to a model's parts. Pyomo's expressions are immutable, so an edit replaces one of them."""

    rows: list[Any]
    rest: list[Any]
    fixed: list[float]

    @classmethod
    def of(cls, model: Any) -> "Snapshot":
        rows = [row.expr for row in _members(model, pyo.Constraint) if row.active]
        variables = list(_members(model, pyo.Var))
        rest = [model.problem, model.rule, *variables, *chain.from_iterable(map(_DECLARATION, variables))]
        rest += [named.expr for named in _members(model, pyo.Expression)]
        for objective in _members(model, pyo.Objective):
            rest += [objective.expr, objective.sense, objective.active]
        return cls(rows, rest, [variable.value for variable in variables if variable.fixed])

    def matches(self, other: "Snapshot") -> bool:
        ours, theirs = self.rows + self.rest, other.rows + other.rest
        return len(ours) == len(theirs) and all(map(is_, ours, theirs)) and self.fixed == other.fixed

    def rows_kept_in(self, other: "Snapshot") -> bool:
        """Whether every row is still active and unedited there."""
        return set(map(id, self.rows)) <= set(map(id, other.rows))


def _members(model: Any, kind: type) -> Iterator[Any]:
    return chain.from_iterable(part.values() for part in model.component_objects(kind, active=True))
