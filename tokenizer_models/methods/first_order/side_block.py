"""Side rows in the sweep: one more sparse block of the primal-dual step.

Its multipliers shift the costs of tokens, edges and pretokens. It reads the flows that the sweep has moved, and moves
the user's own variables itself. Steps follow Pock and Chambolle, with a weight for each row.
"""

import numpy as np
import scipy

from tokenizer_models.lattice import Lattice
from tokenizer_models.lattice.side_rows import SideRows

_WEIGHT = 0.2  # of a row, against what it must outweigh: a typical load, or a pretoken's cost
_LARGEST = 1000  # no multiplier charges more than this many times the corpus's tokens
_LEAST_SIZE = 0.1  # of a pretoken, against its count
_SHARE_MOVING = 0.35  # of a pretoken's detours, since most stay empty whatever its cost. At 0.1 the iteration diverges
_TINY = 1e-30


class SideBlock:
    """The multipliers and the user's own variables. `restart` lays the block out for the tokens then active."""

    def __init__(self, side: SideRows, lattice: Lattice) -> None:
        program = side.program
        self.side, self._counts = side, lattice.counts
        self.multipliers, self.own = _first_multipliers(side), np.clip(0.0, program.lower, program.upper)[side.own]
        self.detours = np.ones(side.pretokens)  # for each pretoken, how far its active edges can move its tokens
        self.moves_counts = bool(side.rows_holding(side.tokens_in).any())
        self._span_pretoken = np.searchsorted(lattice.starts, side.spans[:, 0], side="right") - 1
        self._largest_entry = np.maximum(_row_max(abs(program.matrix)), _TINY)
        self._largest = _LARGEST * float(lattice.counts.sum()) / self._largest_entry

    def pretoken_costs(self) -> np.ndarray:
        """The cost of a token in each pretoken, at the present multipliers."""
        return self.side.reduced_costs(self.multipliers)[self.side.tokens_in]

    def pretoken_sizes(self) -> np.ndarray:
        """What stands for the counts where the sweep weighs pretokens: their costs, kept away from zero."""
        size = np.abs(self.pretoken_costs())
        share = size.sum() / self._counts.sum() or 1.0
        return np.maximum(size, _LEAST_SIZE * share * self._counts)

    def restart(
        self, tokens: np.ndarray, weights: np.ndarray, typical_load: float, flow: np.ndarray, tokens_in: np.ndarray
    ) -> np.ndarray:
        """Anchor the iteration where it stands. Returns the weight that the rows add to each of the active `tokens`."""
        side, program = self.side, self.side.program
        columns = np.append(tokens, np.arange(side.select.stop, program.columns))
        self._matrix, self._cost = program.matrix[:, columns], program.cost[columns]
        self._transposed = self._matrix.T.tocsr()
        ends = np.cumsum([len(tokens), len(side.spans), side.pretokens]).tolist()
        self._select, self._flow, self._tokens_in, self._own = map(slice, [0, *ends], [*ends, None])
        self._flows = np.append(flow, tokens_in)
        self._anchors = self._flows, self.own.copy(), self.multipliers.copy()
        return self._choose_steps(weights, typical_load)

    def _choose_steps(self, weights: np.ndarray, typical_load: float) -> np.ndarray:
        """A column's `reach` is how far it is likely to move, and its `worth` the cost that would move it."""
        side, size, own = self.side, abs(self._matrix), self._own
        typical_load = max(typical_load, float(weights.min()))
        reach, worth = np.ones(len(self._cost)), np.full(len(self._cost), typical_load)
        worth[self._flow] = weights[self._span_pretoken]
        worth[self._tokens_in] = np.maximum(self.pretoken_sizes(), weights)
        movable = weights / worth[self._tokens_in]  # a dear pretoken's path hardly moves
        reach[self._tokens_in] = _SHARE_MOVING * np.maximum(self.detours, movable)
        reach[own] = 0
        entries, implied = size[:, own].tocoo(), np.ones(len(self.own))
        np.maximum.at(implied, entries.col, (size @ reach)[entries.row] / entries.data)
        reach[own] = np.minimum((side.program.upper - side.program.lower)[side.own], implied)
        worth[own] = np.maximum(np.abs(self._cost[own]), typical_load / np.maximum(reach[own], 1e-9))

        inverse = _row_max(size @ scipy.sparse.diags_array(1 / worth))
        weight = _WEIGHT / np.where(inverse > 0, inverse, self._largest_entry / typical_load)
        spread = size @ reach
        self._row_step = weight / np.where(spread > 0, spread, self._largest_entry)
        mass = size.T @ weight
        self._own_step = reach[own] / np.where(mass[own] > 0, mass[own], _WEIGHT * worth[own])
        self.span_mass, self.pretoken_mass = mass[self._flow], mass[self._tokens_in]
        return mass[self._select]

    def costs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Before a step: the costs of the active tokens, of the spans and of the pretokens."""
        self._reduced = reduced = self._cost - self._transposed @ self.multipliers
        return reduced[self._select], reduced[self._flow], reduced[self._tokens_in]

    def step(self, x: np.ndarray, flow: np.ndarray, tokens_in: np.ndarray, pull: float, reflect: float) -> None:
        """After a step: move the user's variables and the multipliers. `x` is reflected, and the flows are mixed."""
        program, own, y = self.side.program, self.side.own, self.multipliers
        old, self._flows = self._flows, np.append(flow, tokens_in)
        flows = ((self._flows - pull * self._anchors[0]) / (1 - pull) + reflect * old) / (1 + reflect)  # before mixing
        moved = np.clip(self.own - self._own_step * self._reduced[self._own], program.lower[own], program.upper[own])
        activity = self._matrix @ np.concatenate([x, 2 * flows - old, 2 * moved - self.own])
        priced = np.clip(y + self._row_step * (program.row_lower - activity), 0, self._largest)
        priced += np.clip(y + self._row_step * (program.row_upper - activity), -self._largest, 0)
        for point, new, anchor in zip((self.own, y), (moved, priced), self._anchors[1:], strict=True):
            point[:] = (1 - pull) * (new + reflect * (new - point)) + pull * anchor


def _first_multipliers(side: SideRows) -> np.ndarray:
    """Zero, unless tokens cost nothing then, as in a minimax. There each variable's cost is shared among its rows."""
    program = side.program
    if program.cost[side.tokens_in].any():
        return np.zeros(program.rows)
    entries = program.matrix[:, side.own].tocoo()
    share = program.cost[side.own][entries.col] / entries.data * side.rows_holding(side.tokens_in)[entries.row]
    share *= np.isfinite(np.where(share > 0, program.row_lower[entries.row], program.row_upper[entries.row]))
    rows_of = np.bincount(entries.col, share != 0, entries.shape[1])
    return np.bincount(entries.row, share / np.maximum(rows_of[entries.col], 1), program.rows).astype(float)


def _row_max(size: "scipy.sparse.csr_array") -> np.ndarray:
    return size.max(axis=1).toarray().ravel() if size.nnz else np.zeros(size.shape[0])
