"""The pricing of tokens.

For one token at a time, find what it is worth to each window that holds it, given all other charges. The
distance of that total from the price of a slot is its *margin*: the bound rises by so much if the token is fixed
the wrong way. The token's charges are then reset, never lowering the bound, so as to share the margin among its
windows. That leaves room for the core's next duals without the token having to enter the core.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from solvers import Stop
from tokenizer_models.kernels import kernel
from tokenizer_models.lattice import Edges
from tokenizer_models.lattice.ragged import runs
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.paths import (
    AVOIDING,
    FAR,
    PASSING,
    USING,
    Prices,
    Walk,
    cheapest,
    cheapest_of_each_kind,
    new_walk,
)

_KEPT_FROM_PRICE = 0.1  # the most of its margin that a load keeps for itself, in worths of a slot
_REACH = 1.5  # the most room given to one window, in its steps
_WORK_BETWEEN_POLLS = 10_000_000  # each edge takes a pass over the edges of its window
_UNKNOWN = FAR


class _Tokens(NamedTuple):
    fixed: np.ndarray
    margin: np.ndarray
    shared: np.ndarray  # the part of the margin that lies in the charges


class _Windows(NamedTuple):
    of_edge: np.ndarray
    reach: np.ndarray
    cheapest: np.ndarray  # or _UNKNOWN, where a new charge may have changed it


class Pricing:
    """Working copies of a node's charges, and of the part of each that is `shared` margin."""

    def __init__(self, duals: Duals, price: float, shared: np.ndarray | None = None) -> None:
        data = duals.data
        self._duals, self._prices = duals, duals.own_prices()._replace(charge=duals.charge.copy())
        self.shared = np.zeros(len(duals.charge), np.float32) if shared is None else shared.copy()
        in_all = np.bincount(data.edges.token, self.shared, len(duals.load)).astype(float)
        self._tokens = _Tokens(duals.fixed, price * data.scale - duals.load + in_all, in_all)
        self._windows = _Windows(data.window, (_REACH * duals.step).astype(np.int64), duals.cheapest.copy())
        self._walk = new_walk(data.edges, self._prices)

    @property
    def margin(self) -> np.ndarray:
        """Each token's, in tokens. It is positive for those left out."""
        return self._tokens.margin / self._duals.data.scale

    def crowded(self, worth: float) -> np.ndarray:
        """The free tokens whose load lies much nearer to the price than sharing leaves it, or beyond it."""
        fixed, margin, shared = self._tokens
        due = np.minimum(np.abs(margin) / 2, _KEPT_FROM_PRICE * worth * self._duals.data.scale)
        return ((margin - shared) * np.sign(margin) < due / 2) & (fixed == 0)

    def duals(self) -> Duals:
        """The result. Its cheapest paths are searched for afresh, so its bound rests on the charges alone."""
        return self._duals.recharged(self._prices.charge)

    def edges_of(self, tokens: np.ndarray) -> np.ndarray:
        """The edges of the candidates marked in `tokens`, token by token."""
        (first, order), numbers = self._duals.data.by_token, np.flatnonzero(tokens)
        return order[runs(first[numbers], first[numbers + 1] - first[numbers])]

    def reset(self, edges: np.ndarray, worth: float | None, stop: Stop = lambda: False) -> None:
        """Reset the charges of `edges`, in which those of one token lie together.

        `worth` is what a selected token saves at the least. Without it, no margin is shared.
        """
        data = self._duals.data
        first = np.flatnonzero(np.diff(data.edges.token[edges], prepend=-1, append=-1))
        limits = np.empty((np.diff(first).max(initial=0), 3))
        kept = -1.0 if worth is None else _KEPT_FROM_PRICE * worth * data.scale
        work = np.cumsum(np.append(0, np.diff(data.edges.first)[data.window[edges]]))[first]
        polls = np.unique(np.searchsorted(work, np.arange(0, work.max(initial=0), _WORK_BETWEEN_POLLS)))
        for low, high in pairwise([*polls.tolist(), len(first)]):
            if not stop():
                state = self._prices, self._walk, self._tokens, self._windows, self.shared
                _reset(data.edges, *state, first[low : high + 1], edges, kept, limits)


@kernel(allocates=False)
def _reset(
    edges: Edges,
    prices: Prices,
    walk: Walk,
    tokens: _Tokens,
    windows: _Windows,
    shared: np.ndarray,
    first: np.ndarray,
    order: np.ndarray,
    kept: float,
    limits: np.ndarray,
) -> None:
    """The edges `order[first[n] : first[n + 1]]` spell one token. Its other edges keep their charges."""
    for n in range(len(first) - 1):
        size, t, worth = first[n + 1] - first[n], edges.token[order[first[n]]], 0.0
        for k in range(size):
            e = order[first[n] + k]
            w, before = windows.of_edge[e], prices.charge[e]
            low, high = _indifference(edges, w, e, prices, walk, windows.cheapest, windows.reach[w])
            limits[k, 0], limits[k, 1], limits[k, 2] = low, high, windows.reach[w]
            worth += prices.charge[e]
            tokens.margin[t] += before - prices.charge[e] - shared[e]
            tokens.shared[t] -= shared[e]
            shared[e] = 0
        margin = tokens.margin[t]
        share = np.sign(margin) * max(abs(margin) / 2, abs(margin) - kept) - tokens.shared[t]
        if kept < 0 or (share * margin <= 0 and not tokens.fixed[t]):
            continue
        level = -float(tokens.fixed[t]) if tokens.fixed[t] else _level(limits, size, worth + share, share)
        for k in range(size):
            e, charge = order[first[n] + k], np.int64(_charge(limits, k, level))
            if charge != prices.charge[e]:
                shared[e] = charge - prices.charge[e]
                tokens.shared[t] += shared[e]
                prices.charge[e], windows.cheapest[windows.of_edge[e]] = charge, _UNKNOWN


@kernel(allocates=False)
def _indifference(
    edges: Edges, w: int, e: int, prices: Prices, walk: Walk, values: np.ndarray, reach: int
) -> tuple[int, int]:
    """Give edge e the charge at which its window is indifferent to the token, and return its limits.

    Below the first limit a path that uses the edge would win; above the second, one that passes it over.
    """
    if prices.first_touch[edges.first[w]] == prices.first_touch[edges.first[w + 1]]:
        using, passing, avoiding = cheapest_of_each_kind(edges, w, prices, walk, e)
    else:
        use, block, known = max(prices.charge[e], 0), max(-prices.charge[e], 0), values[w]
        limit = known + reach + block if known != _UNKNOWN else np.int64(FAR)
        using = cheapest(edges, w, prices, walk, e, np.int64(USING), limit)
        passing = cheapest(edges, w, prices, walk, e, np.int64(PASSING), limit) if prices.excludes_longer else FAR
        avoiding = known
        if known == _UNKNOWN or min(using + use, passing + block) <= known:
            avoiding = cheapest(edges, w, prices, walk, e, np.int64(AVOIDING), np.int64(FAR))
    low, high = min(passing, avoiding) - using, passing - min(using, avoiding)
    charge = prices.charge[e] = min(max(0, low), high)
    values[w] = min(using + max(charge, 0), passing + max(-charge, 0), avoiding)
    return low, high


@kernel(allocates=False)
def _charge(limits: np.ndarray, k: int, level: float) -> float:
    return min(max(0.0, limits[k, 0] + level * limits[k, 2]), limits[k, 1] + level * limits[k, 2])


@kernel(allocates=False)
def _level(limits: np.ndarray, size: int, load: float, direction: float) -> float:
    """The level, from 0 towards `direction`, at which the charges add up to `load` and go no further."""
    near, far = 0.0, np.sign(direction)
    for step in range(16):
        level, total = (near + far) / 2 if step else far, 0.0
        for k in range(size):
            total += _charge(limits, k, level)
        if (load - total) * direction >= 0:
            near = level
        else:
            far = level
        if near == far:
            break
    return near
