"""Side rows with their multipliers: the model's own, followed by the cuts that other families have returned.

Both are linear in `select` and the flows, so their multipliers only shift the costs of tokens and edges.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from solvers import Program
from solvers.bound import clipped_duals
from solvers.cut_pool import fingerprints
from tokenizer_models.lattice.ragged import runs
from tokenizer_models.lattice.side_rows import SideRows
from tokenizer_models.methods.branch_cut_price.data import ProofData, span_keys, spans_of

_FEW_PRETOKENS = 20  # a row on the `tokens_in` of no more than these gets all their near-cheapest paths
_MOST_COST = 2.0**58


class EdgeCosts(NamedTuple):
    """An objective in whole units of 1 / scale. Both constants belong to it."""

    token: np.ndarray  # of selecting each candidate
    edge: np.ndarray  # of each token edge, on top of `piece`; empty if all are zero
    piece: np.ndarray  # of each token or byte in each pretoken
    of_bytes: int  # a byte edge's flow is 1 less that of the edges across it: the constant from these ones
    of_rows: float


def plain_costs(data: ProofData) -> EdgeCosts:
    zeros = np.zeros(data.lattice.candidates, np.int64)
    return EdgeCosts(
        data.token_costs.each if data.token_costs else zeros, zeros[:0], data.edges.counts * data.scale, 0, 0
    )


class NewRows(NamedTuple):
    """Rows over columns of their own. Each column has one of a token, a span and a number, and -1 for the others."""

    rows: Program
    token: np.ndarray
    span: np.ndarray  # as `span_keys`
    own: np.ndarray  # among the users' own variables
    own_bounds: np.ndarray  # (lower, upper) for all of those


@dataclass(frozen=True, eq=False)
class PricedRows:
    data: ProofData
    side: SideRows
    multipliers: np.ndarray
    ages: np.ndarray  # for how many cores each row has had no multiplier

    @classmethod
    def of_model(cls, data: ProofData, multipliers: np.ndarray | None = None) -> "PricedRows":
        """The model's own rows. Where it has none, the objective is the count of tokens."""
        side = data.side or SideRows.none(data.lattice)
        zeros = np.zeros(side.program.rows)
        return cls(
            data,
            side,
            zeros if multipliers is None else clipped_duals(side.program, multipliers),
            zeros.astype(np.int64),
        )

    @cached_property
    def costs(self) -> EdgeCosts:
        data, side = self.data, self.side
        if data.side is None and not self.multipliers.any():
            return plain_costs(data)
        reduced, lengths = np.abs(side.reduced_costs(self.multipliers)) * data.scale, data.lattice.lengths
        most = reduced[: side.flow.stop].sum() * lengths.max() + reduced[side.tokens_in] @ lengths
        if most > _MOST_COST:
            raise OverflowError("the costs or the multipliers of the side rows are too large for 64 bits")
        costs, (crossing, is_byte) = side.costs(self.multipliers, data.scale), self.span_flows
        edge = crossing.T @ costs.span if len(costs.span) else costs.span
        piece = costs.pretoken[data.pretoken_of]
        return EdgeCosts(costs.token, edge, piece, int(costs.span[is_byte].sum()), costs.constant)

    @cached_property
    def span_flows(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The flows on the spans are this matrix times those on the token edges, plus 1 where this mask is set."""
        data, (position, length) = self.data, self.side.spans.T
        is_byte, pieces = length == 1, np.flatnonzero(length > 1)
        windows = data.window_at(position[is_byte])
        near = data.edges_in(np.union1d(windows, np.maximum(windows - 1, 0)))  # an edge may come from the one before
        tail, size = spans_of(data.span[near])
        low, high = np.searchsorted(position[is_byte], [tail, tail + size])
        rows = np.append(pieces, np.flatnonzero(is_byte)[runs(low, high - low)])
        own_edges = np.searchsorted(data.span, span_keys(position[pieces], length[pieces]))
        entries = np.where(is_byte[rows], -1, 1), (rows, np.append(own_edges, np.repeat(near, high - low)))
        return sparse.csr_array(entries, shape=(len(length), len(data.span))), is_byte

    @cached_property
    def in_rows(self) -> np.ndarray:
        """For each column, whether some row holds it."""
        program = self.side.program
        return np.bincount(program.matrix.indices, minlength=program.columns) > 0

    def watched_edges(self) -> np.ndarray:
        """The edges on which two paths must agree before one can stand for the other."""
        counted = self.side.program.matrix[:, self.side.tokens_in]
        pretokens = counted[np.diff(counted.indptr) <= _FEW_PRETOKENS].indices
        windows = np.flatnonzero(np.isin(self.data.pretoken_of, pretokens))
        return np.append(self.span_flows[0][self.in_rows[self.side.flow]].indices, self.data.edges_in(windows))

    def only(self, kept: np.ndarray) -> "PricedRows":
        side = replace(self.side, program=self.side.program.only_rows(kept))
        return PricedRows(self.data, side, self.multipliers[kept], self.ages[kept])

    def moved_to_objective(self, which: np.ndarray) -> "PricedRows":
        """The Lagrangian relaxation of the rows marked in `which`."""
        program, y = self.side.program, self.multipliers * which
        sides = np.where(y > 0, program.row_lower, np.where(y < 0, program.row_upper, 0))
        program = replace(program, cost=self.side.reduced_costs(y), offset=program.offset + y @ sides)
        side = SideRows(program, self.side.candidates, self.side.spans, self.side.pretokens)
        return replace(self, side=side).only(~which)

    def extended(self, new: NewRows) -> "PricedRows":
        """With those of the `new` rows that are not yet among these."""
        side, program = self.side, self.side.program
        before = span_keys(*side.spans.T)
        spans = np.union1d(before, new.span[new.span >= 0])
        counted, own = side.candidates + len(spans), side.candidates + len(spans) + side.pretokens
        moved = np.arange(program.columns)
        moved[side.flow] = side.candidates + np.searchsorted(spans, before)
        moved[side.flow.stop :] += counted - side.flow.stop
        on_spans = side.candidates + np.searchsorted(spans, new.span)
        placed = np.select([new.token >= 0, new.span >= 0], [new.token, on_spans], own + new.own)
        columns = own + len(new.own_bounds)
        cost, lower, upper, integer = np.zeros(columns), np.zeros(columns), np.ones(columns), np.zeros(columns, bool)
        lower[own:], upper[own:] = new.own_bounds.T
        for name, array in {"cost": cost, "lower": lower, "upper": upper, "integer": integer}.items():
            array[moved] = getattr(program, name)
        parts = [
            sparse.csr_array((part.matrix.data, place[part.matrix.indices], part.matrix.indptr), (part.rows, columns))
            for part, place in ((program, moved), (new.rows, placed))
        ]
        program = Program(
            cost=cost,
            lower=lower,
            upper=upper,
            integer=integer,
            matrix=sparse.vstack(parts, format="csr"),
            row_lower=np.append(program.row_lower, new.rows.row_lower),
            row_upper=np.append(program.row_upper, new.rows.row_upper),
            offset=program.offset,
        )
        kept = np.arange(program.rows) < side.program.rows
        kept[np.unique(fingerprints(program), return_index=True)[1]] = True
        side = SideRows(program, side.candidates, np.column_stack(spans_of(spans)), side.pretokens)
        multipliers, ages = (np.pad(array, (0, new.rows.rows)) for array in (self.multipliers, self.ages))
        return PricedRows(self.data, side, multipliers, ages).only(kept)
