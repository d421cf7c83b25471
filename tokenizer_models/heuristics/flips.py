"""A vocabulary on fragments, with what flipping each token would change, kept up to date at every flip."""

from typing import NamedTuple

import numpy as np

from tokenizer_models.heuristics.fragments import ALONE, TOGETHER, Fragments
from tokenizer_models.heuristics.token_rows import RowState, TokenRows, move_rows, row_state
from tokenizer_models.kernels import kernel, signed, unsigned

_CLOSED = 1 << 20  # the cost of an edge whose token is not selected


class Chain(NamedTuple):
    """A vocabulary over the movable tokens, and what flipping each would do."""

    selected: np.ndarray
    edge_cost: np.ndarray  # for each kind of edge
    change: np.ndarray  # in the objective, for each token; then some entries that stay 0
    edge_change: np.ndarray  # the same in one occurrence of one fragment
    cost: np.ndarray  # each fragment's tokens
    scratch: np.ndarray
    rows: TokenRows
    state: RowState


def new_chain(pieces: Fragments, selected: np.ndarray, rows: TokenRows) -> Chain:
    always_open = np.arange(1, int(pieces.edges["kind"].max(initial=len(selected))) - len(selected) + 2)
    chain = Chain(
        selected=selected.copy(),
        edge_cost=np.append(np.where(selected, 1, _CLOSED), always_open).astype(np.int32),
        change=np.append(np.where(selected, -rows.cost, rows.cost), 0 * always_open),
        edge_change=np.zeros(len(pieces.edges), np.int16),
        cost=np.zeros(len(pieces.fragments), np.int32),
        scratch=np.empty((4, pieces.fragments["size"].max(initial=0) + 2), np.int32),
        rows=rows,
        state=row_state(rows, selected),
    )
    _refresh(pieces, chain, np.arange(len(chain.cost), dtype=np.uint32))
    return chain


@kernel(allocates=False)
def flip(pieces: Fragments, chain: Chain, t: int) -> int:
    """Select or drop token t; return the work done."""
    rows, more = chain.rows, -1 if chain.selected[t] else 1
    chain.selected[t], chain.edge_cost[t] = more > 0, _CLOSED + 1 - chain.edge_cost[t]
    chain.change[t] -= 2 * more * rows.cost[t]
    move_rows(rows, chain.state, t, more, 0.0)
    return _refresh(pieces, chain, pieces.holders[pieces.first_holder[t] : pieces.first_holder[t + 1]])


@kernel(allocates=False)
def _refresh(pieces: Fragments, chain: Chain, fragments: np.ndarray) -> int:
    """Re-cost fragments, and what flipping each of their tokens would change.

    For a token with one edge there, that is read off the distances. Only the few others need a pass of their own.
    """
    edge_cost, greedy, work, ahead = chain.edge_cost, pieces.greedy, 0, 0
    after, before, through, changes = chain.scratch[0], chain.scratch[1], chain.scratch[2], chain.scratch[3]
    for f in fragments:  # these loads do not wait for each other, so they fill the cache sooner than the work would
        first, last = pieces.fragments[f].first, pieces.fragments[f].first + pieces.fragments[f].size - 1
        ahead += pieces.edges[first].judged + pieces.edges[unsigned(first + last >> 1)].judged
        ahead += pieces.edges[unsigned(last)].judged + chain.edge_change[first]
    after[0] = ahead
    for f in fragments:
        piece = pieces.fragments[f]
        edges = pieces.edges[piece.first : piece.first + piece.size]
        old = chain.edge_change[piece.first : piece.first + piece.size]
        cost = chain.cost[f] = _distances(edges, piece.end, greedy, edge_cost, after)
        if greedy:
            _greedy_changes(edges, edge_cost, after, changes)
        else:
            _shortest_changes(edges, piece.end, edge_cost, after, before, through, changes)
        for e in range(len(edges)):
            edge = edges[e]
            change = changes[e] * (edge.judged == ALONE)
            if edge.judged == TOGETHER:
                edge_cost[edge.kind] = _CLOSED + 1 - edge_cost[edge.kind]
                change = _distances(edges, piece.end, greedy, edge_cost, after) - cost
                edge_cost[edge.kind] = _CLOSED + 1 - edge_cost[edge.kind]
                work += len(edges) // 4
            chain.change[edge.kind] += piece.count * (change - old[e])
            old[e] = change
        work += len(edges)
    return work


@kernel(allocates=False, inline="always")
def _distances(edges: np.ndarray, end: int, greedy: bool, edge_cost: np.ndarray, after: np.ndarray) -> int:
    """The tokens from each node to the end, under the real rule."""
    after[end], node, best = 0, signed(end), 0
    for k in range(len(edges)):
        edge = edges[unsigned(len(edges) - 1 - k)]
        best, node = best if edge.tail == node else _CLOSED, signed(edge.tail)
        best = min(best, edge_cost[edge.kind] + after[edge.head] + _CLOSED * (greedy & (best < _CLOSED)))
        after[edge.tail] = best
    return after[0]


@kernel(allocates=False, inline="always")
def _shortest_changes(
    edges: np.ndarray,
    end: int,
    edge_cost: np.ndarray,
    after: np.ndarray,
    before: np.ndarray,
    through: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Opening an edge saves what the best path through it does. Closing one costs the slack of the best way round."""
    for i in range(end):
        before[i + 1] = _CLOSED
    before[0], total = 0, after[0]
    for e in range(len(edges)):
        edge = edges[e]
        here, cost, rest = before[edge.tail], edge_cost[edge.kind], after[edge.head] - total
        before[edge.head] = min(before[edge.head], here + cost)
        through[e], changes[e] = here + cost + rest, min(0, here + 1 + rest)
    first = 0
    for e in range(len(edges)):
        if (through[e] == 0) & (edges[e].judged == ALONE):
            tail, least = edges[e].tail, _CLOSED
            while edges[unsigned(first)].head <= tail:
                first += 1
            k, through[e] = first, _CLOSED
            while k < len(edges) and edges[unsigned(k)].tail <= tail:
                least = min(least, through[unsigned(k)] + _CLOSED * (edges[unsigned(k)].head <= tail))
                k += 1
            through[e], changes[e] = 0, least


@kernel(allocates=False, inline="always")
def _greedy_changes(edges: np.ndarray, edge_cost: np.ndarray, after: np.ndarray, changes: np.ndarray) -> None:
    """Only the nodes of the greedy path matter: a longer token would be taken there, or else the next shorter."""
    e, on_path = 0, 0
    while e < len(edges):
        first, tail = e, edges[e].tail
        taken = shorter = first
        while e < len(edges) and edges[e].tail == tail:
            changes[e] = 0
            if edge_cost[edges[e].kind] < _CLOSED:
                shorter, taken = taken, e
            e += 1
        if tail == on_path:
            for longer in range(taken + 1, e):
                changes[longer] = 1 + after[edges[longer].head] - after[tail]
            changes[taken] = edge_cost[edges[shorter].kind] + after[edges[shorter].head] - after[tail]
            on_path = signed(edges[taken].head)
