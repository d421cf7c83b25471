"""The pricing of paths: which of them the core should hold, given the charges."""

from typing import NamedTuple

import numpy as np
from numba import njit

from tokenizer_models.core.duals import Duals
from tokenizer_models.core.paths import ANY, Prices, Walk, lay_out, new_walk, next_path
from tokenizer_models.lattice import Edges
from tokenizer_models.search.kernels import lean

_MOST_PATHS = 80  # of a pretoken
_MOST_VISITS = 3000
_LANES = 8  # a path's demands on core edges are bits in this many integers: two bits an edge


class Columns(NamedTuple):
    """Paths of small reduced cost, each standing for all that ask no less of the core and cost no less."""

    pretoken: np.ndarray
    cost: np.ndarray  # in tokens, with the charges of edges outside the core
    reduced_cost: np.ndarray
    first: np.ndarray  # path p has the entries first[p]:first[p + 1]
    edge: np.ndarray
    passes: np.ndarray  # whether the entry passes its edge over, rather than uses it


def cheap_paths(duals: Duals, in_core: np.ndarray, width: np.ndarray) -> Columns:
    """The paths within `width` tokens of each pretoken's cheapest, as they bear on the edges `in_core`."""
    setting, edges, prices = duals.setting, duals.setting.lattice.edges, duals.prices
    held = np.bincount(setting.pretoken, in_core, len(edges.count))
    words = np.flatnonzero((held > 0) & (held <= _LANES * 32))
    core_edges = np.flatnonzero(in_core)
    first = np.searchsorted(core_edges, edges.first)
    bit = np.where(in_core, 2 * (np.cumsum(in_core) - 1 - first[setting.pretoken]), -1)
    limits = np.column_stack([duals.cheapest, np.ceil(width * setting.scale)]).astype(np.int64)
    rows = _list_paths(edges, prices, new_walk(edges, prices), words, bit, limits)
    pretoken, cost, charged = rows[:, _LANES:].T
    path, position = np.nonzero(np.unpackbits(rows[:, :_LANES].copy().view(np.uint8), axis=1, bitorder="little"))
    return Columns(
        pretoken,
        cost / setting.scale,
        (charged - duals.cheapest[pretoken]) / setting.scale,
        np.searchsorted(path, np.arange(len(rows) + 1)),
        core_edges[first[pretoken[path]] + position // 2],
        position % 2 == 1,
    )


@njit(cache=True, nogil=True)
def _list_paths(
    edges: Edges, prices: Prices, walk: Walk, words: np.ndarray, bit: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Rows of bits, pretoken, cost outside the core and charged cost. Where paths abound, the dearer go."""
    rows, size = np.empty((len(words) * _MOST_PATHS + 1, _LANES + 3), np.int64), 0
    for w in words:
        lay_out(edges, w, prices, walk, np.int64(0), np.int64(ANY))
        kept, width = 0, limits[w, 1]
        while True:
            depth, visits = next_path(edges.length[w], prices, walk, np.int64(0), limits[w, 0] + width + 1), 0
            while depth:
                _describe(w, prices, walk, depth, bit, rows[size + kept])
                kept, visits = _admit(rows[size:], kept), visits + 1
                limit = limits[w, 0] + width + 1 if visits < _MOST_VISITS else 0
                depth = next_path(edges.length[w], prices, walk, depth, limit)
            if visits < _MOST_VISITS or width == 0:
                break
            width //= 8
        size += kept
    return rows[:size]


@lean
def _describe(w: int, prices: Prices, walk: Walk, depth: int, bit: np.ndarray, row: np.ndarray) -> None:
    for lane in range(_LANES):
        row[lane] = 0
    cost = 0
    for d in range(depth):
        k = walk.taken[d]
        cost += walk.cost[k]
        for option in range(k + (walk.edge[k] < 0), walk.first[walk.tail[d] + 1] if prices.greedy else k + 1):
            e = walk.edge[option]
            if bit[e] >= 0:
                row[bit[e] >> 6] |= 1 << (bit[e] & 63) + (option > k)
                cost -= max(prices.charge[e] if option == k else -prices.charge[e], 0)
    row[_LANES], row[_LANES + 1], row[_LANES + 2] = w, cost, walk.spent[depth]


@lean
def _admit(rows: np.ndarray, kept: int) -> int:
    """Keep the path in row `kept` unless one before it beats it, drop those that it beats, and count the rest."""
    new, size, dearest = rows[kept], 0, 0
    for r in range(kept):
        if _beats(rows[r], new):
            return kept
    for r in range(kept + 1):
        if r == kept or not _beats(new, rows[r]):
            for column in range(_LANES + 3):
                rows[size, column] = rows[r, column]
            dearest = size if rows[size, _LANES + 2] > rows[dearest, _LANES + 2] else dearest
            size += 1
    if size > _MOST_PATHS:
        size -= 1
        for column in range(_LANES + 3):
            rows[dearest, column] = rows[size, column]
    return size


@lean
def _beats(path: np.ndarray, other: np.ndarray) -> bool:
    more = 0
    for lane in range(_LANES):
        more |= path[lane] & ~other[lane]
    return more == 0 and path[_LANES + 1] <= other[_LANES + 1]
