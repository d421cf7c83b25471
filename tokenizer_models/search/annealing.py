"""Annealing single flips. Each token's gain is kept up to date, so that a refused flip costs nothing."""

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
    pieces: Fragments, chain: Chain, slots: int, price: float, temperatures: np.ndarray, seed: int
) -> tuple[float, int]:
    """One pass over the tokens at each temperature. Return the price that held the size, and the work done.

    A slot costs `price`, and a soft quadratic pulls the size to `slots`.
    """
    np.random.seed(seed)
    selected, change = chain.selected, chain.change
    excess, work = selected.sum() - 1 - slots, 0
    for temperature in temperatures:
        pull = temperature / 16
        for t in range(len(change)):
            more = -1 if selected[t] else 1
            rise = change[t] + more * max(0.0, price + pull * (2 * excess + more))
            if rise < 12 * temperature and np.random.random() * (1 + np.exp(rise / temperature)) < 1:
                work += flip(pieces, chain, t)
                excess += more
        price = max(0.0, price + pull * excess / 4)
        work += len(change) // 8
    return price, work


@njit(cache=True, nogil=True)
def settle(pieces: Fragments, chain: Chain, slots: int) -> None:
    """Meet the budget at the least loss, drop tokens that save nothing, and swap while that helps."""
    selected, change = chain.selected[:-1], chain.change
    size, improved = selected.sum(), True
    while improved:
        improved = False
        order = np.argsort(np.where(selected, change, -change), kind="mergesort")
        drops, adds = order[selected[order]], order[~selected[order]][::-1]
        d = a = 0
        while d < len(drops) and (size > slots or change[drops[d]] <= 0):
            if d and change[drops[d]] > max(0, change[drops[min(d + 1, len(drops) - 1)]]):
                break  # the order is stale
            flip(pieces, chain, drops[d])
            size, d, improved = size - 1, d + 1, True
        while a < len(adds) and size < slots and change[adds[a]] < 0:
            if a and change[adds[a]] > change[adds[min(a + 1, len(adds) - 1)]]:
                break
            flip(pieces, chain, adds[a])
            size, a, improved = size + 1, a + 1, True
        while not (improved and size != slots) and d < len(drops) and a < len(adds):
            out, into = drops[d], adds[a]
            loss = change[out]
            if loss + change[into] >= 0:
                break
            flip(pieces, chain, out)
            helps = loss + change[into] < 0
            flip(pieces, chain, into if helps else out)
            d, a, improved = d + helps, a + 1, improved or helps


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
