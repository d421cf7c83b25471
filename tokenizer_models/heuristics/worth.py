"""What many tokens are worth to a vocabulary, from one backward and one forward pass over the text.

A token's worth is what the text saves by it, with every other token left as it is. Each occurrence is judged alone,
so the figure is exact unless occurrences lie close together.
"""

from typing import NamedTuple

import numpy as np

from tokenizer_models.kernels import kernel, unsigned
from tokenizer_models.lattice import Lattice
from tokenizer_models.lattice.edges import SHORTER, SIZE, TOKEN, Chains
from tokenizer_models.threads import Stop, batches, in_threads, never, ranges

_WINDOW = 1 << 15  # longer pretokens are cut, which misses one token in thousands but keeps the work in the cache
_FAR = 1 << 24


class _Links(NamedTuple):
    cost: np.ndarray  # for each link of the chains: 1 if its token is selected, and otherwise _FAR
    longest: int
    window: int  # edges may leave a stretch of this length by its end


def token_worths(lattice: Lattice, selected: np.ndarray, threads: int = 1, stop: Stop = never) -> np.ndarray:
    """The worth of every candidate, beside the `selected` ones. After a `stop`, the rest of the text is left out."""
    long = np.flatnonzero(lattice.lengths > _WINDOW)
    cuts = [np.arange(lattice.starts[w] + _WINDOW, lattice.starts[w + 1], _WINDOW) for w in long]
    starts = np.sort(np.concatenate([lattice.starts, *cuts]), kind="stable")
    counts = lattice.counts[np.searchsorted(lattice.starts, starts[:-1], side="right") - 1]
    chains = lattice.chains._replace(counts=counts, starts=starts)
    cost = np.where(np.append(selected, True), np.int32(1), np.int32(_FAR))[chains.links[:, TOKEN]]
    links = _Links(cost, int(chains.links[:, SIZE].max()), _WINDOW)
    add_worths = _greedy_worth if lattice.excludes_longer else _shortest_worth

    def part(span: tuple[int, int]) -> np.ndarray:
        worth, free_from = np.zeros((2, lattice.candidates), np.int64)
        nodes = np.empty((2, _WINDOW + links.longest + 1), np.int32)
        for low, high in batches(starts, *span):
            if not stop():
                some = chains._replace(counts=counts[low:high], starts=starts[low : high + 1])
                add_worths(some, links, worth, free_from, *nodes)
        return worth

    return np.sum(in_threads(part, ranges(starts, threads), threads), axis=0)


@kernel(allocates=False)
def _shortest_worth(
    chains: Chains, by_link: _Links, worth: np.ndarray, free_from: np.ndarray, before: np.ndarray, after: np.ndarray
) -> None:
    """An absent token saves what the best path through it does; a present one, the slack of the best way round it."""
    links, cost = chains.links, by_link.cost
    for w in range(len(chains.counts)):
        start, length = chains.starts[w], chains.starts[w + 1] - chains.starts[w]
        longest = chains.longest[start : start + length]
        for i in range(length, length + by_link.longest * (length == by_link.window) + 1):
            after[i] = _FAR * (i > length)
        for i in range(length - 1, -1, -1):
            link, best, before[unsigned(i + 1)] = unsigned(longest[i]), after[unsigned(i + 1)] + 1, _FAR
            while link:
                best = min(best, cost[link] + after[unsigned(i + links[link, SIZE])])
                link = unsigned(links[link, SHORTER])
            after[unsigned(i)] = best
        before[0] = 0
        for i in range(length):
            link, here = unsigned(longest[i]), before[i]
            before[i + 1] = min(before[i + 1], here + 1)
            while link:
                head, t = unsigned(i + links[link, SIZE]), links[link, TOKEN]
                before[head] = min(before[head], here + cost[link])
                if here + 1 + after[head] + (cost[link] > 1) <= after[0] and start + i >= free_from[t]:
                    other = (
                        after[0] if cost[link] > 1 else _best_without(links, longest, by_link, link, i, before, after)
                    )
                    saved = other - (here + 1 + after[head])
                    worth[t] += chains.counts[w] * saved
                    free_from[t] = start + i + links[link, SIZE] * (saved > 0)
                link = unsigned(links[link, SHORTER])


@kernel(allocates=False)
def _best_without(
    links: np.ndarray, longest: np.ndarray, by_link: _Links, avoided: int, i: int, before: np.ndarray, after: np.ndarray
) -> int:
    """The length of the best path that crosses byte i by another token than that of the `avoided` link."""
    best = before[i] + 1 + after[i + 1]
    for tail in range(i, max(-1, i - by_link.longest), -1):
        link = unsigned(longest[unsigned(tail)])
        while link and tail + links[link, SIZE] > i:
            if link != avoided:
                best = min(
                    best, before[unsigned(tail)] + by_link.cost[link] + after[unsigned(tail + links[link, SIZE])]
                )
            link = unsigned(links[link, SHORTER])
        if best == after[0]:
            break
    return best


@kernel(allocates=False)
def _greedy_worth(
    chains: Chains, by_link: _Links, worth: np.ndarray, free_from: np.ndarray, taken: np.ndarray, after: np.ndarray
) -> None:
    """Only the nodes of the greedy path matter: a longer token would be taken there, or else the next shorter."""
    links, cost = chains.links, by_link.cost
    for w in range(len(chains.counts)):
        start, length = chains.starts[w], chains.starts[w + 1] - chains.starts[w]
        after[length] = 0
        for i in range(length - 1, -1, -1):
            link = unsigned(chains.longest[unsigned(start + i)])
            while (cost[link] > 1) | (i + links[link, SIZE] > length):
                link = unsigned(links[link, SHORTER])
            taken[unsigned(i)], after[unsigned(i)] = link, after[unsigned(i + links[link, SIZE])] + 1
        i = 0
        while i < length:
            link, chosen = np.int64(chains.longest[start + i]), np.int64(taken[i])
            while link != chosen:
                t, head = links[link, TOKEN], i + links[link, SIZE]
                if head <= length and start + i >= free_from[t]:
                    worth[t] += chains.counts[w] * (after[i] - 1 - after[head])
                    free_from[t] = start + head
                link = links[link, SHORTER]
            if chosen:
                link = links[chosen, SHORTER]
                while cost[link] > 1:
                    link = links[link, SHORTER]
                worth[links[chosen, TOKEN]] += chains.counts[w] * (after[i + links[link, SIZE]] + 1 - after[i])
            i += links[chosen, SIZE]
