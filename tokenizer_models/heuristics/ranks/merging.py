"""BPE on the lattice of a pool of candidates, with a record of what each pretoken's merges depended on.

Each selected candidate has a priority, and the neighbours whose union has the highest are merged first. An edge is
*offered* if at some step it was the union of two neighbours, and *taken* if they were then merged. A change to some
candidates can only alter the pretokens in which one of their edges is offered.

Merges that always come first are made once, beforehand. The pieces that they leave are the *units*, and all offsets
and lengths are in those.
"""

from typing import NamedTuple

import numpy as np

from tokenizer_models.kernels import kernel, unsigned

ABSENT = 0  # the priority of a candidate that is not selected; the others are positive
NO_EDGE = -1
OFFERED, TAKEN = 1, 2
LONGEST = 255  # a length or an offset takes the low byte of a number, which halves the memory that a merge reads

PRETOKEN = np.dtype([("start", "i4"), ("whole", "i4"), ("length", "i2"), ("tokens", "i2"), ("count", "i8")], align=True)
PLACE = np.dtype([("pretoken", "i4"), ("tail", "u1"), ("head", "u1")], align=True)


class Merging(NamedTuple):
    """The lattice, the priorities, and the state of every pretoken under them."""

    pretokens: np.ndarray  # `whole` is the edge that skips the merges, if any
    is_start: np.ndarray  # for each unit, whether a token starts there
    first_edge: np.ndarray  # of each unit; the edges from one unit are sorted by length
    edges: np.ndarray  # candidate << 8 | length
    place_of: np.ndarray  # each edge
    first_place: np.ndarray  # of each candidate
    places: np.ndarray  # the edges again, by candidate, in the most frequent pretokens first
    marks: np.ndarray  # of each place: 0, OFFERED or TAKEN
    edge_marks: np.ndarray  # the same, of each edge
    priority: np.ndarray
    demand: np.ndarray  # of each candidate: about how many tokens its offered edges could save
    after: np.ndarray  # scratch: the next piece
    before: np.ndarray  # scratch: the piece before
    joins: np.ndarray  # scratch: the edge that joins each piece to the next
    bids: np.ndarray  # scratch: that edge's priority << 8, and then a byte that favours the leftmost piece
    fresh: np.ndarray  # scratch: the marks that the last merging left, from the pretoken's first edge

    def for_a_thread(self) -> "Merging":
        """The same state with priorities and scratch of its own, on which moves can be judged."""
        own = "priority", "after", "before", "joins", "bids", "fresh"
        return self._replace(**{name: getattr(self, name).copy() for name in own})


@kernel(allocates=False, inline="always")
def _offer(state: Merging, start: int, piece: int, length: int, first: int) -> None:
    """Look up the union of a piece and the next, which is `length` bytes long."""
    shortest, end = state.first_edge[unsigned(start + piece)], state.first_edge[unsigned(start + piece + 1)]
    edge, bid = min(shortest + length - 2, end - 1), ABSENT  # where it is if every shorter one is a candidate too
    while edge >= shortest and state.edges[unsigned(edge)] & LONGEST > length:
        edge -= 1
    if edge >= shortest and state.edges[unsigned(edge)] & LONGEST == length:
        bid = state.priority[unsigned(state.edges[unsigned(edge)] >> 8)]
        state.joins[unsigned(piece)], state.fresh[unsigned(edge - first)] = edge - first, OFFERED
    state.bids[unsigned(piece)] = bid << 8 | (LONGEST - piece)


@kernel(allocates=False)
def merged_length(state: Merging, w: int, low: int, high: int) -> int:
    """The tokens in a stretch of pretoken w under the present priorities. A piece is known by its offset there."""
    pretoken, after, before, bids = state.pretokens[w], state.after, state.before, state.bids
    start, length = pretoken.start + low, high - low
    first = state.first_edge[start] + 0
    if pretoken.whole != NO_EDGE and length == pretoken.length:
        is_selected = state.priority[state.edges[pretoken.whole] >> 8] != ABSENT
        state.fresh[pretoken.whole - first], after[0] = TAKEN if is_selected else OFFERED, length
        if is_selected:
            return 1
    for piece in range(length - 1):
        after[unsigned(piece)], before[unsigned(piece + 1)] = piece + 1, piece
        _offer(state, start, piece, 2, first)
    after[length - 1], pieces = length, length
    while True:
        highest = np.int32(0)
        for piece in range(length - 1):
            highest = max(highest, bids[unsigned(piece)])
        if highest <= LONGEST:
            return pieces
        best = LONGEST - (highest & LONGEST)
        state.fresh[unsigned(state.joins[unsigned(best)])] = TAKEN
        pieces -= 1
        gone = unsigned(after[unsigned(best)])
        end = after[unsigned(best)] = after[gone]
        bids[gone] = bids[unsigned(best)] = ABSENT
        if best > 0:
            _offer(state, start, before[unsigned(best)], end - before[unsigned(best)], first)
        if end < length:
            before[unsigned(end)] = best
            _offer(state, start, best, after[unsigned(end)] - best, first)


@kernel(allocates=False)
def remerge(state: Merging, w: int) -> None:
    """Bring pretoken w's count, marks and share of the demand up to date."""
    pretoken = state.pretokens[w]
    first, end = state.first_edge[pretoken.start], state.first_edge[pretoken.start + pretoken.length]
    for edge in range(end - first):
        state.fresh[unsigned(edge)] = 0
    if pretoken.whole != NO_EDGE and state.edge_marks[pretoken.whole]:
        state.demand[state.edges[pretoken.whole] >> 8] -= stake(state, w, pretoken.length)
    pretoken.tokens, following = merged_length(state, w, 0, pretoken.length), 0
    for unit in range(pretoken.length):
        state.is_start[unsigned(pretoken.start + unit)] = unit == following
        following = state.after[unit] if unit == following else following
    if pretoken.whole != NO_EDGE:
        state.demand[state.edges[pretoken.whole] >> 8] += stake(state, w, pretoken.length)
    for edge in range(first, end):
        was, mark = state.edge_marks[unsigned(edge)], state.fresh[unsigned(edge - first)]
        if mark != was:
            state.marks[state.place_of[edge]] = state.edge_marks[edge] = mark
            if edge != pretoken.whole and not (was and mark):
                state.demand[state.edges[edge] >> 8] += pretoken.count if mark else -pretoken.count


@kernel(allocates=False, inline="always")
def stake(state: Merging, w: int, length: int) -> int:
    """What an offered edge of this length would save: one token each time, or all but one of a whole pretoken."""
    pretoken = state.pretokens[w]
    is_whole = (length == pretoken.length) & (pretoken.whole != NO_EDGE)
    return pretoken.count * (max(1, pretoken.tokens - 1) if is_whole else 1)


@kernel(allocates=False)
def remerge_all(state: Merging) -> None:
    for w in range(len(state.pretokens)):
        remerge(state, w)


@kernel(allocates=False, inline="always")
def merging_work(length: int) -> int:
    return 2 + length + length * length // 32
