"""Annealing single flips. Each token's gain is kept up to date, so that a refused flip costs nothing."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from tokenizer_models.search.fragments import Fragments, fragment_cost


class Chain(NamedTuple):
    """A vocabulary over the movable tokens, and what flipping each would do."""

    selected: np.ndarray  # with one more entry, true, for the tokens that are on
    change: np.ndarray  # in tokens of the corpus, for each token
    link_change: np.ndarray  # the same in one occurrence of one fragment
    state: np.ndarray  # each fragment's selected tokens, as bits
    cost: np.ndarray  # each fragment's tokens
    memo: np.ndarray
    scratch: np.ndarray


def new_chain(pieces: Fragments, selected: np.ndarray, memo: np.ndarray) -> Chain:
    count = len(pieces.edges.count)
    sizes = (len(selected), len(pieces.link_token), count, count)
    scratch = np.zeros(pieces.edges.length.max(initial=0) + 1, np.int64)
    chain = Chain(np.append(selected, True), *(np.zeros(size, np.int64) for size in sizes), memo, scratch)
    _fill(pieces, chain)
    return chain


@njit(cache=True, nogil=True)
def anneal(
    pieces: Fragments, chain: Chain, excess: int, price: float, temperatures: np.ndarray, seed: int
) -> tuple[float, int]:
    """One pass over the tokens at each temperature. Return the price that held the size, and the work done.

    A slot costs `price`, and a soft quadratic pulls the `excess` over the budget to zero.
    """
    random = np.uint64(seed)
    selected, change = chain.selected, chain.change
    work = 0
    for temperature in temperatures:
        pull = temperature / 16
        for t in range(len(change)):
            more = -1 if selected[t] else 1
            rise = change[t] + more * max(0.0, price + pull * (2 * excess + more))
            if rise < 12 * temperature:
                random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                if (random >> np.uint64(11)) * (1 + math.exp(rise / temperature)) < 2.0**53:
                    work += flip(pieces, chain, t)
                    excess += more
        price = max(0.0, price + pull * excess / 4)
        work += len(change) // 8
    return price, work


def settle(pieces: Fragments, chain: Chain, slots: int) -> None:
    """Meet the budget at the least loss, drop tokens that save nothing, and swap while that helps."""
    selected, improved = chain.selected[:-1], True
    while improved:
        order = np.argsort(chain.change, kind="stable")
        drops, adds = order[selected[order]], order[~selected[order]]
        improved = _descend(pieces, chain, drops, adds, len(drops) - slots)


@njit(cache=True, nogil=True)
def _descend(pieces: Fragments, chain: Chain, drops: np.ndarray, adds: np.ndarray, excess: int) -> bool:
    """Work down the cheapest drops and best additions, passing over those that earlier flips have spoilt."""
    change, before, improved = chain.change, chain.change.copy(), False
    wanted = max(abs(excess), 1)
    dearest = before[drops[min(wanted, len(drops)) - 1]] if len(drops) else 0
    for t in drops:
        if change[t] <= 0 or (excess > 0 and change[t] <= dearest):
            flip(pieces, chain, t)
            excess, improved = excess - 1, True
    poorest = before[adds[min(wanted, len(adds)) - 1]] if len(adds) else 0
    for t in adds:
        if excess < 0 and change[t] <= min(poorest, -1):
            flip(pieces, chain, t)
            excess, improved = excess + 1, True
    if improved:
        return True
    d = 0
    for t in adds:
        if d == len(drops) or before[drops[d]] + before[t] >= 0:
            break
        loss = change[drops[d]]
        flip(pieces, chain, drops[d])
        helps = loss + change[t] < 0
        flip(pieces, chain, t if helps else drops[d])
        d, improved = d + helps, improved or helps
    return improved


@njit(cache=True, nogil=True)
def flip(pieces: Fragments, chain: Chain, t: int) -> int:
    """Select or drop token t; return the work done."""
    chain.selected[t] = not chain.selected[t]
    work = 0
    for k in range(pieces.first_of_token[t], pieces.first_of_token[t + 1]):
        link = pieces.by_token[k]
        f = pieces.link_fragment[link]
        chain.state[f] ^= 1 << ((link - pieces.first_link[f]) & 31)
        chain.cost[f] += chain.link_change[link]
        work += _refresh(pieces, chain, f)
    return work


@njit(cache=True, nogil=True)
def _fill(pieces: Fragments, chain: Chain) -> None:
    for f in range(len(chain.cost)):
        for bit, link in enumerate(range(pieces.first_link[f], pieces.first_link[f + 1])):
            chain.state[f] |= np.int64(chain.selected[pieces.link_token[link]]) << (bit & 31)
        chain.cost[f] = fragment_cost(pieces.edges, f, pieces.greedy, chain.selected, chain.scratch)
        _refresh(pieces, chain, f)


@njit(cache=True, nogil=True, inline="always")
def _refresh(pieces: Fragments, chain: Chain, f: int) -> int:
    """Re-cost fragment f with each of its tokens flipped."""
    first, memo, selected = pieces.first_link[f], pieces.first_memo[f], chain.selected
    links, remembers = pieces.first_link[f + 1] - first, pieces.first_memo[f + 1] > memo
    for bit in range(links):
        t, at = pieces.link_token[first + bit], memo + (chain.state[f] ^ 1 << (bit & 31))
        cost = np.int64(chain.memo[at]) if remembers else 0
        if cost == 0:
            selected[t] = not selected[t]
            cost = fragment_cost(pieces.edges, f, pieces.greedy, selected, chain.scratch)
            selected[t] = not selected[t]
            if remembers:
                chain.memo[at] = cost
        change = cost - chain.cost[f]
        chain.change[t] += pieces.edges.count[f] * (change - chain.link_change[first + bit])
        chain.link_change[first + bit] = change
    return links if remembers else links * links
