"""Side rows: what a model has beyond the flow block and the budget, as arrays.

A side row is linear in `select`, edge flows, `tokens_in` and the user's own variables. Its multiplier only shifts
the costs of tokens and edges, so shortest paths stay shortest paths.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from solvers.bound import EPSILON, clipped_duals, safe_bound
from solvers.program import Program
from tokenizer_models.lattice.lattice import Lattice
from tokenizer_models.proof.certificate import Certificate


class Costs(NamedTuple):
    """An objective without side rows, in whole units of 1 / scale, that is nowhere above the model's own."""

    token: np.ndarray  # of selecting each candidate
    span: np.ndarray  # of the flow on each of `SideRows.spans`, on top of its pretoken's cost
    pretoken: np.ndarray  # of each token in each pretoken, in place of the count; it may be negative
    constant: float  # a whole number, or minus infinity where one of the user's variables lacks a bound


@dataclass(frozen=True, eq=False)
class SideRows:
    """The objective and the side rows, as a minimisation scaled to about the size of a token count.

    The columns of `program` are `select` for every candidate of the lattice, the flow on each of `spans`,
    `tokens_in` for every pretoken, and the user's own variables. The bounds of `select` say which tokens are fixed.
    """

    program: Program
    candidates: int
    spans: np.ndarray  # sorted rows of (position among the bytes of all pretokens, length); length 1 is a byte edge
    pretokens: int
    factor: float = 1.0  # this objective over the user's own; negative for a maximisation

    @classmethod
    def none(cls, lattice: Lattice) -> "SideRows":
        """No rows, and the token count as the objective."""
        counts, candidates = lattice.counts, lattice.candidates
        columns = candidates + len(counts)
        program = Program(
            cost=np.append(np.zeros(candidates), counts),
            lower=np.append(lattice.forced, np.ones(len(counts))),
            upper=np.append(np.ones(candidates), lattice.lengths),
            integer=np.ones(columns, np.bool_),
            matrix=scipy.sparse.csr_array((0, columns)),
            row_lower=np.zeros(0),
            row_upper=np.zeros(0),
        )
        return cls(program, candidates, np.zeros((0, 2), np.int64), len(counts))

    @property
    def select(self) -> slice:
        return slice(0, self.candidates)

    @property
    def flow(self) -> slice:
        return slice(self.select.stop, self.select.stop + len(self.spans))

    @property
    def tokens_in(self) -> slice:
        return slice(self.flow.stop, self.flow.stop + self.pretokens)

    @property
    def own(self) -> slice:
        return slice(self.tokens_in.stop, self.program.columns)

    @property
    def fixed(self) -> np.ndarray:
        """For each candidate, 1 if it must be selected, -1 if it must not, and otherwise 0."""
        return (self.program.lower[self.select] > 0).astype(np.int8) - (self.program.upper[self.select] < 1)

    @cached_property
    def ceiling(self) -> float:
        """No point's objective is above this, so a higher bound shows that there is none."""
        priced = self.program.cost != 0
        cost, lower, upper = (values[priced] for values in (self.program.cost, self.program.lower, self.program.upper))
        most = np.maximum(cost * lower, cost * upper)
        return float(most.sum() + self.program.offset + 1e-9 * (np.abs(most).sum() + abs(self.program.offset)) + 1e-6)

    def certificate(self, under_costs: Certificate, total: int, multipliers: np.ndarray) -> Certificate | None:
        """A certificate that covers these rows too. There is none for rows that are not saved with a result."""
        return None

    def rows_holding(self, columns: slice) -> np.ndarray:
        """A mask of the rows that have an entry in these columns."""
        return np.diff(self.program.matrix[:, columns].indptr) > 0

    def lattice_values(self, selected: np.ndarray, piece_size: np.ndarray, tokens_in: np.ndarray) -> np.ndarray:
        """The columns before `own`, given the length of the token that starts at each byte, or 0."""
        return np.concatenate([selected, piece_size[self.spans[:, 0]] == self.spans[:, 1], tokens_in]).astype(float)

    def reduced_costs(self, multipliers: np.ndarray) -> np.ndarray:
        """Each column's cost once the rows are priced. A `>=` row has a multiplier >= 0, as in `solvers`."""
        return self.program.cost - self.program.matrix.T @ clipped_duals(self.program, multipliers)

    def costs(self, multipliers: np.ndarray, scale: int) -> Costs:
        """Move the rows into the objective. Whatever the multipliers, a bound under these costs holds for the model."""
        program, on_lattice = self.program, slice(0, self.own.start)
        priced = program.cost.copy()
        priced[on_lattice] = (program.matrix.T @ clipped_duals(program, multipliers))[on_lattice]
        constant = safe_bound(replace(program, cost=priced), multipliers) * scale
        # The lattice's columns are never negative, so rounding their costs down keeps the bound valid.
        rest = (program.cost - priced) * scale
        rest = np.floor(rest - 2 * EPSILON * np.abs(rest) * (priced != 0)).astype(np.int64)
        constant = math.floor(constant) if math.isfinite(constant) else -math.inf
        return Costs(rest[self.select], rest[self.flow], rest[self.tokens_in], constant)
