"""What a leaf's terms and cycles refund and charge, in Python's exact integers."""

from collections import defaultdict
from functools import cache
from heapq import heappop, heappush
from itertools import accumulate, pairwise
from operator import index

from tokenizer_models.proof.certificate import NO_WINDOW, Leaf, Term, require

Charged = list[list[tuple[int, bytes, int]]]  # for each tail: (head, token, cost), longest first; a byte's is b""


def polynomial(leaf: Leaf, windows: int) -> dict[frozenset[bytes], int]:
    """What terms and cycles add to Q. A monomial is a set of tokens, since x * x = x."""
    events: defaultdict[tuple[tuple[bytes, ...], int], int] = defaultdict(int)
    for window, tokens, cells, weight in leaf.terms:
        require(weight >= 0, "a term's weight is negative")
        require(1 <= len(tokens) <= 6 and NO_WINDOW <= window < windows, "a term is malformed")
        events[tokens, index(cells)] += index(weight)
    q: defaultdict[frozenset[bytes], int] = defaultdict(int)
    for tokens, differ, weight in leaf.cycles:
        require(weight >= 0, "a cycle's weight is negative")
        require(len(tokens) == len(differ) and sum(map(bool, differ)) % 2, "a cycle is not odd")
        q[frozenset()] -= index(weight)
        for link, marked in zip(pairwise((*tokens, tokens[0])), differ, strict=True):
            events[link, 0b1001 if marked else 0b0110] += index(weight)  # the link is not as marked
    for (tokens, cells), weight in events.items():
        for members, coefficient in _expansion(len(tokens), cells):
            q[frozenset(map(tokens.__getitem__, members))] += weight * coefficient
    return q


@cache
def _expansion(size: int, cells: int) -> list[tuple[list[int], int]]:
    """An event's indicator, by Möbius inversion. For "a or b": 0b1110 -> ([0], 1), ([1], 1), ([0, 1], -1)."""
    values = [cells >> cell & 1 for cell in range(1 << size)]
    for j in range(size):
        values = [value - values[cell ^ 1 << j] * (cell >> j & 1) for cell, value in enumerate(values)]
    return [([j for j in range(size) if cell >> j & 1], value) for cell, value in enumerate(values) if value]


def cheapest_with_terms(charged: Charged, starts: list[int], terms: list[list[Term]], greedy: bool) -> int:
    """The cheapest path of a pretoken whose windows have these `starts` and `terms`, from the last window back."""
    rest, ends = [0] * (len(charged) + 1), [*starts[1:], len(charged)]
    reach = list(accumulate((edges[0][0] for edges in charged), max, initial=0))  # of the edges before each node
    for start, end, its_terms in reversed(list(zip(starts, ends, terms, strict=True))):
        for tail in reversed(range(start, end)):
            rest[tail] = min([cost + rest[head] for head, _, cost in charged[tail]])
        if its_terms:
            entries = range(start, min(reach[start] + 1, end))
            rest[start : entries.stop] = _from_entries(charged, entries, end, rest, its_terms, greedy)
    return rest[0]


def _from_entries(
    charged: Charged, entries: range, end: int, rest: list[int], terms: list[Term], greedy: bool
) -> list[int]:
    """Best first. Charges only grow along a path, so the first path to reach the window's `end` is the cheapest.

    The terms' cells lie side by side in one integer. `alive` marks those where the event fails and that the
    path has not ruled out; a term with none left is charged.
    """
    failing, offset, segments = 0, 0, []
    has: defaultdict[bytes, int] = defaultdict(int)  # the cells in which a token is selected
    lacks: defaultdict[bytes, int] = defaultdict(int)
    for _, tokens, cells, weight in terms:
        every = (1 << (1 << len(tokens))) - 1
        for j, token in enumerate(tokens):
            has[token] |= (every & _SELECTED[j]) << offset
            lacks[token] |= (every & ~_SELECTED[j]) << offset
        segments.append(((every & ~index(cells)) << offset, index(weight)))
        failing, offset = failing | segments[-1][0], offset + (1 << len(tokens))
    bit = {token: 1 << n for n, token in enumerate(has) if token}
    charge = cache(lambda alive: sum([weight for segment, weight in segments if not alive & segment]))

    def cheapest_from(entry: int) -> int:
        heap, seen = [(rest[entry] + charge(failing), -entry, 0, 0, 0, failing)], set()
        while True:
            estimate, ahead, needed, excluded, spent, alive = heappop(heap)
            if -ahead >= end:  # positions are negated, so that ties go to the furthest
                return estimate
            if (ahead, needed, excluded) in seen:
                continue
            seen.add((ahead, needed, excluded))
            for head, token, cost in charged[-ahead]:
                mark = bit.get(token, 0)
                if not (needed | mark) & excluded:
                    left = alive & ~lacks[token] if mark else alive
                    state = (-head, needed | mark, excluded, spent + cost, left)
                    heappush(heap, (spent + cost + rest[head] + charge(left), *state))
                if greedy and mark:  # each shorter edge passes this one over
                    excluded, alive = excluded | mark, alive & ~has[token]

    return [cheapest_from(entry) for entry in entries]


_SELECTED = [sum(1 << cell for cell in range(64) if cell >> j & 1) for j in range(6)]
