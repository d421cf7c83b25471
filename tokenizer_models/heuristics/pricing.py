"""Side rows as annealing sees them: rows on tokens and on their products are kept, and the others are priced.

A user's variable u in [0, 1] that has no cost, and rows `u <= select[t]`, is taken to be the product of those tokens.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy

from tokenizer_models.heuristics.token_rows import TokenRows

if TYPE_CHECKING:
    from tokenizer_models.lattice.side_rows import SideRows

UNIT = 64  # annealing's whole numbers are in this fraction of the objective's unit
_LONG_ROW = 100  # a row on fewer terms gets a stiffer penalty, since few flips can mend it


@dataclass(frozen=True, eq=False)
class PricedSide:
    side: "SideRows"
    multipliers: np.ndarray

    @property
    def sees_all(self) -> bool:
        """Whether annealing can be expected to meet the rows. It sees no single flows, and no free variables."""
        side = self.side
        return not len(side.spans) and not (side.rows_holding(side.select) & self._priced).any()

    @property
    def has_products(self) -> bool:
        return bool(self._is_product.any())

    def costs(self) -> np.ndarray:
        """Each column's cost in whole units, once the rows that are not kept have been priced."""
        return np.round(UNIT * self.side.reduced_costs(self.multipliers * self._priced)).astype(np.int64)

    def token_rows(self, movable: np.ndarray, fixed_on: np.ndarray) -> TokenRows:
        """The costs and rows of the tokens numbered in `movable`, where those marked in `fixed_on` are selected."""
        side, program, (defining, factors) = self.side, self.side.program, self._factors
        is_off = ~fixed_on
        is_off[movable] = False
        can_hold, moving = self._is_product & (factors @ is_off == 0), factors[:, movable]
        products = np.flatnonzero(can_hold & (np.diff(moving.indptr) > 0))
        constant = np.zeros(program.columns)
        constant[side.select], constant[side.own] = fixed_on, can_hold & (np.diff(moving.indptr) == 0)

        kept = ~self._priced & ~defining
        matrix, y = (
            scipy.sparse.vstack([program.matrix[kept], -program.matrix[kept]], format="csr"),
            self.multipliers[kept],
        )
        limit = np.append(program.row_upper[kept], -program.row_lower[kept]) - matrix @ constant
        matrix = matrix[:, np.append(movable, side.own.start + products)]
        live = np.isfinite(limit) & (np.diff(matrix.indptr) > 0)
        matrix, multiplier = matrix[live], np.maximum(np.append(-y, y), 0)[live]
        size = np.maximum.reduceat(np.abs(matrix.data), matrix.indptr[:-1]) if live.any() else np.zeros(0)
        by_term, by_factor = matrix.tocsc(), moving[products].tocsc()
        return TokenRows(
            cost=self.costs()[movable],
            first=by_term.indptr.astype(np.int64),
            row=by_term.indices.astype(np.int64),
            coefficient=by_term.data / size[by_term.indices],
            first_product=by_factor.indptr.astype(np.int64),
            product=len(movable) + by_factor.indices.astype(np.int64),
            limit=limit[live] / size,
            multiplier=UNIT * multiplier * size,
            stiffness=np.maximum(_LONG_ROW / np.diff(matrix.indptr), 1.0),
        )

    @cached_property
    def _factors(self) -> "tuple[np.ndarray, scipy.sparse.csr_array]":
        """A mask of the rows `u <= select[t]`, and a matrix with an entry (u, t) for each."""
        side, program, matrix = self.side, self.side.program, self.side.program.matrix
        pairs = np.flatnonzero(np.diff(matrix.indptr) == 2)
        first = matrix.indptr[pairs]
        t, u, a, b = matrix.indices[first], matrix.indices[first + 1], matrix.data[first], matrix.data[first + 1]
        lower, upper = program.row_lower[pairs], program.row_upper[pairs]
        limit, other = np.where(b > 0, upper, lower), np.where(b > 0, lower, upper)
        found = (t < side.candidates) & self._is_free_switch[u] & (a == -b) & (limit == 0) & np.isinf(other)
        defining = np.zeros(program.rows, np.bool_)
        defining[pairs[found]] = True
        shape = program.columns - side.own.start, side.candidates
        return defining, scipy.sparse.csr_array((np.ones(found.sum()), (u[found] - side.own.start, t[found])), shape)

    @cached_property
    def _is_free_switch(self) -> np.ndarray:
        """For each column, whether it is a user's variable in [0, 1] without a cost."""
        program = self.side.program
        is_own = np.arange(program.columns) >= self.side.own.start
        return is_own & (program.cost == 0) & (program.lower == 0) & (program.upper >= 1)

    @cached_property
    def _is_product(self) -> np.ndarray:
        """For each of the user's variables. One that can only help its rows is the product of no tokens, which is 1."""
        side, program = self.side, self.side.program
        entries = program.matrix[:, side.own].tocoo()
        limited = np.isfinite(
            np.where(entries.data > 0, program.row_upper[entries.row], program.row_lower[entries.row])
        )
        only_helps = (np.bincount(entries.col, limited, entries.shape[1]) == 0) & (program.upper[side.own] == 1)
        return (np.diff(self._factors[1].indptr) > 0) | (only_helps & self._is_free_switch[side.own])

    @cached_property
    def _priced(self) -> np.ndarray:
        """A mask of the rows that hold anything but tokens and their products."""
        side = self.side
        others = np.ones(side.program.columns)
        others[side.select], others[side.own] = 0, ~self._is_product
        return abs(side.program.matrix) @ others > 0
