"""The pricing of paths: which of them the core should hold, given the charges."""

from typing import NamedTuple

import numpy as np

from tokenizer_models.kernels import kernel
from tokenizer_models.lattice import Edges
from tokenizer_models.lattice.ragged import runs
from tokenizer_models.memory import available_memory
from tokenizer_models.methods.branch_cut_price.data import ProofData, span_keys
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.paths import (
    ANY,
    FAR,
    NO_EDGE,
    Prices,
    Walk,
    lay_out,
    mixed_bits,
    new_walk,
    next_path,
)
from tokenizer_models.methods.branch_cut_price.windows import LONGEST_IN_PATHS

_MOST_PATHS = 1200
_MOST_VISITS = 30_000
_TOO_MANY = -1
_WORK_AT_ONCE = 2e8  # comparisons of paths; a run can be stopped only between two calls of a kernel
_LEAST_WORK = 1e4  # for a window
_BYTES_PER_COLUMN = 2500  # in a master with its cuts
_LANES = 8  # a column's demands on core edges are bits in this many integers: two bits an edge
_WINDOW, _COST, _CHARGED, _NODES, _TAIL, _HEAD, _FIRST_BIT, _AFTER, _WATCHED, _WIDTH = range(_LANES, _LANES + 10)


class Columns(NamedTuple):
    """Paths of small reduced cost, each standing for all that ask no less of the core and cost no less.

    A path names a token that repeats in its window by the first edge, once. A window with too many such
    paths is in flow form instead: its columns are its single edges.
    """

    window: np.ndarray
    tail: np.ndarray
    head: np.ndarray
    whole: np.ndarray  # whether the window is in path form
    nodes: np.ndarray  # those that a whole path visits, as bits; its window's last stands for its head
    cost: np.ndarray  # in tokens, with the charges of edges outside the core and without tolls
    reduced_cost: np.ndarray
    after: np.ndarray  # the cheapest way on from the tail, in tokens
    first: np.ndarray  # column p has the entries first[p]:first[p + 1]
    edge: np.ndarray
    passes: np.ndarray  # whether the entry passes its edge over, rather than uses it

    @property
    def owner(self) -> np.ndarray:
        """The column of each entry."""
        return np.repeat(np.arange(len(self.cost)), np.diff(self.first))

    def only(self, which: np.ndarray) -> "Columns":
        """The columns that `which` lists or marks."""
        sizes = np.diff(self.first)[which]
        entries, first = runs(self.first[:-1][which], sizes), np.append(0, np.cumsum(sizes))
        return Columns._make([*(array[which] for array in self[:-3]), first, self.edge[entries], self.passes[entries]])

    def joined(self, other: "Columns") -> "Columns":
        other = other._replace(first=other.first[1:] + self.first[-1])
        return Columns._make(np.append(ours, theirs) for ours, theirs in zip(self, other, strict=True))

    def pieces(self, data: ProofData) -> "Pieces":
        bits = np.unpackbits(self.nodes.view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")
        path, node = np.nonzero(bits)
        inner, single = np.flatnonzero(path[1:] == path[:-1]), np.flatnonzero(~self.whole)
        column = np.append(path[inner], single)
        tail, head = np.append(node[inner], self.tail[single]), np.append(node[inner + 1], self.head[single])
        head = np.where(head < data.edges.length[self.window[column]], head, self.head[column])
        position = data.start[self.window[column]] + tail
        longer = np.searchsorted(data.span, span_keys(position, head - tail), side="right")
        end = np.searchsorted(data.span, span_keys(position + 1, 0))
        return Pieces(column, np.where(head - tail > 1, longer - 1, -1), longer, end - longer)


class Pieces(NamedTuple):
    """Every token and byte of some columns, in the core or not."""

    column: np.ndarray
    edge: np.ndarray  # or -1 for a byte
    first_longer: np.ndarray  # the longer edges from the same node start here,
    longer: np.ndarray  # and are so many


class _Listing(NamedTuple):
    before: np.ndarray  # for each edge, the core edges before it, which numbers the bits of flow form
    firsts_before: np.ndarray  # the same for those that stand for themselves, and for path form
    stands_for: np.ndarray  # for each edge, the first in its window with the same token
    watched: np.ndarray  # for each edge, whether a side row holds its flow
    cheapest: np.ndarray
    limits: np.ndarray  # for each window, the most that a listed path may cost
    waived: np.ndarray  # for each term on one token, its weight, which the prices leave out


def cheap_paths(
    duals: Duals, in_core: np.ndarray, width: np.ndarray | None, in_flow_form: np.ndarray | None = None
) -> Columns:
    """The paths within `width` tokens of each window's cheapest, or all, as they bear on the edges `in_core`.

    Given `in_flow_form`, only those windows are listed, and in that form.
    """
    data, edges, prices = duals.data, duals.data.edges, duals.own_prices()
    before, own = _counted_before(in_core), np.arange(len(in_core), dtype=np.int32)
    watched = np.zeros(len(in_core), np.bool_)
    watched[duals.rows.watched_edges() if duals.rows else []] = True
    waived = prices.weight * (np.bincount(prices.term, prices.place, len(prices.weight)) == 0)
    salt = (own + 1) * (watched | (in_core & (data.first_copy < 0)))
    prices = prices._replace(weight=prices.weight - waived, salt=salt)
    stands_for = np.where(data.first_copy < 0, own, data.first_copy)
    is_wanted = data.is_linked | (np.bincount(data.window[in_core | watched], minlength=len(data.start)) > 0)
    words = np.flatnonzero(is_wanted) if in_flow_form is None else in_flow_form
    longest = LONGEST_IN_PATHS if in_flow_form is None else 0
    limits = duals.cheapest + (FAR // 8 if width is None else np.ceil(width * data.scale).astype(np.int64))
    firsts = in_core & (stands_for == own)
    listing = _Listing(before, _counted_before(firsts), stands_for, watched, duals.cheapest, limits, waived)
    parts, walk, most = [], new_walk(edges, prices), available_memory() // _BYTES_PER_COLUMN
    paths = 2.0 ** np.minimum(np.diff(before[edges.first])[words], 20)
    work = np.cumsum(np.minimum(paths, _MOST_VISITS) * np.minimum(paths, _MOST_PATHS) + _LEAST_WORK)
    for some in np.split(words, np.flatnonzero(np.diff(work // _WORK_AT_ONCE)) + 1):
        parts.append(_list_columns(edges, prices, walk, listing, some, longest))
        if sum(map(len, parts)) > most:
            raise MemoryError(f"the core has more than {most:,} paths")
    rows = np.concatenate(parts)
    lane_of, lane = np.nonzero(rows[:, :_LANES])
    bits = np.unpackbits(rows[lane_of, lane].view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")
    which, bit = np.nonzero(bits)
    column, position = lane_of[which], 64 * lane[which] + bit
    named = np.append(np.flatnonzero(in_core), np.flatnonzero(firsts))
    first_named = rows[:, _FIRST_BIT] + before[-1] * (rows[:, _NODES] != 0)
    start = data.start[rows[:, _WINDOW]]
    leaves = rows[:, _HEAD] >= edges.length[rows[:, _WINDOW]]
    tolls = (
        duals.toll_at(start + rows[:, _TAIL]) * (rows[:, _NODES] != 0) - duals.toll_at(start + rows[:, _HEAD]) * leaves
    )
    return Columns(
        rows[:, _WINDOW].copy(),
        rows[:, _TAIL].copy(),
        rows[:, _HEAD].copy(),
        rows[:, _NODES] != 0,
        rows[:, _NODES].copy(),
        rows[:, _COST] / data.scale - tolls,
        np.abs(rows[:, _CHARGED] - rows[:, _AFTER]) / data.scale,
        rows[:, _AFTER] / data.scale,
        np.searchsorted(column, np.arange(len(rows) + 1)),
        named[first_named[column] + position // 2],
        position % 2 == 1,
    )


def _counted_before(marked: np.ndarray) -> np.ndarray:
    return np.cumsum(np.append(False, marked), dtype=np.int32)


@kernel
def _list_columns(
    edges: Edges, prices: Prices, walk: Walk, listing: _Listing, words: np.ndarray, longest: int
) -> np.ndarray:
    """Each row is bits, then the fields from _WINDOW on.

    Pricing cannot lower a term on one token, so one may be far dearer than it need be, and at first all are waived.
    Where that lets in too many paths, as in a run of spaces, they are waived one at a time.
    """
    rows, size, before = np.empty((1, _WIDTH), np.int64), 0, listing.firsts_before
    for w in words:
        length, first, last = edges.length[w], edges.first[w], edges.first[w + 1]
        lay_out(edges, w, prices, walk, np.int64(NO_EDGE), np.int64(ANY))
        while len(rows) <= size + max(_MOST_PATHS + 1, walk.first[length]):
            rows = np.concatenate((rows, rows))
        fits = length <= longest and before[last] - before[first] <= 32 * _LANES
        kept = _add_paths(edges, w, prices, walk, listing, rows[size:], np.int64(0)) if fits else _TOO_MANY
        if fits and kept == _TOO_MANY:
            terms = np.unique(prices.term[prices.first_touch[first] : prices.first_touch[last]])
            for term in terms:
                prices.weight[term] += listing.waived[term]
            for k, term in enumerate(terms[listing.waived[terms] > 0]):
                if k == 0 or kept != _TOO_MANY:
                    prices.weight[term] = 0
                    kept = _add_paths(edges, w, prices, walk, listing, rows[size:], max(kept, 0))
                    prices.weight[term] = listing.waived[term]
        size += _add_edges(edges, w, prices, walk, listing, rows[size:]) if kept == _TOO_MANY else kept
    return rows[:size].copy()


@kernel(allocates=False)
def _add_paths(edges: Edges, w: int, prices: Prices, walk: Walk, listing: _Listing, rows: np.ndarray, kept: int) -> int:
    """Add the cheap paths of window w to the `kept` rows. Return how many rows there are then, or _TOO_MANY."""
    length, visits = edges.length[w], 0
    depth = next_path(length, prices, walk, np.int64(0), listing.limits[w] + 1)
    while depth:
        row = rows[kept]
        tail, first_bit = walk.tail[1], listing.firsts_before[edges.first[w]]
        _begin(
            row, w, tail, _head(edges, walk, walk.taken[depth - 1]), first_bit, walk.spent[depth], listing.cheapest[w]
        )
        row[_COST], row[_NODES] = walk.cost[walk.taken[0]], 1 << tail
        for d in range(1, depth):
            _extend(row, prices, walk, listing.firsts_before, listing.stands_for, walk.tail[d], walk.taken[d])
            row[_NODES] |= 1 << walk.head[walk.taken[d]]
            if walk.edge[walk.taken[d]] >= 0 and listing.watched[walk.edge[walk.taken[d]]]:
                row[_WATCHED] += mixed_bits(walk.edge[walk.taken[d]] + 1)
        kept, visits = _admit(rows, kept), visits + 1
        if kept > _MOST_PATHS or visits == _MOST_VISITS:
            kept = _TOO_MANY
        depth = next_path(length, prices, walk, depth, -FAR if kept == _TOO_MANY else listing.limits[w] + 1)
    return kept


@kernel(allocates=False)
def _add_edges(edges: Edges, w: int, prices: Prices, walk: Walk, listing: _Listing, rows: np.ndarray) -> int:
    """Give window w in flow form, and return the number of rows."""
    e = edges.first[w]
    for i in range(edges.length[w]):
        for k in range(walk.first[i], walk.first[i + 1]):
            charged = walk.cost[k] + walk.after[walk.head[k]]
            _begin(rows[k], w, i, _head(edges, walk, k), listing.before[e], charged, walk.after[i])
            _extend(rows[k], prices, walk, listing.before, listing.stands_for[:0], i, k)
        e += walk.first[i + 1] - walk.first[i] - 1
    return walk.first[edges.length[w]]


@kernel(allocates=False)
def _head(edges: Edges, walk: Walk, k: int) -> int:
    """Where option k ends, which may be in the next window."""
    return walk.head[k] if walk.edge[k] < 0 else edges.head[walk.edge[k]]


@kernel(allocates=False)
def _begin(row: np.ndarray, w: int, tail: int, head: int, first_bit: int, charged: int, after: int) -> None:
    for field in range(_WIDTH):
        row[field] = 0
    row[_WINDOW], row[_TAIL], row[_HEAD], row[_FIRST_BIT] = w, tail, head, first_bit
    row[_CHARGED], row[_AFTER] = charged, after


@kernel(allocates=False)
def _extend(
    row: np.ndarray, prices: Prices, walk: Walk, before: np.ndarray, stands_for: np.ndarray, node: int, k: int
) -> None:
    """Add option k of this node to a column. A demand that has no bit stays a charge."""
    row[_COST] += walk.cost[k]
    for option in range(k + (walk.edge[k] < 0), walk.first[node + 1] if prices.excludes_longer else k + 1):
        e = walk.edge[option]
        named = stands_for[e] if len(stands_for) else e
        bit = 2 * (before[named] - row[_FIRST_BIT]) + (option > k)
        if before[named + 1] > before[named] and bit < 64 * _LANES:
            row[bit >> 6] |= 1 << (bit & 63)
            row[_COST] -= max(prices.charge[e] if option == k else -prices.charge[e], 0)


@kernel(allocates=False)
def _admit(rows: np.ndarray, kept: int) -> int:
    """Keep the path in row `kept` unless one before it beats it, drop those that it beats, and count the rest."""
    new, size = rows[kept], 0
    for r in range(kept):
        if _beats(rows[r], new):
            return kept
    for r in range(kept + 1):
        if r == kept or not _beats(new, rows[r]):
            for field in range(_WIDTH if size < r else 0):
                rows[size, field] = rows[r, field]
            size += 1
    return size


@kernel(allocates=False)
def _beats(path: np.ndarray, other: np.ndarray) -> bool:
    more = 0
    for lane in range(_LANES):
        more |= path[lane] & ~other[lane]
    is_alike = path[_TAIL] == other[_TAIL] and path[_HEAD] == other[_HEAD] and path[_WATCHED] == other[_WATCHED]
    return more == 0 and path[_COST] <= other[_COST] and is_alike
