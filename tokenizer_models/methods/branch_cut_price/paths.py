"""The search for a window's cheapest paths, when charges fall on its edges and on events."""

from typing import NamedTuple

import numpy as np

from tokenizer_models.kernels import kernel
from tokenizer_models.lattice import Edges

FAR = 1 << 60
_CACHE = 1 << 15
USING, PASSING, AVOIDING, ANY = range(4)  # paths, by what they do about one edge
NO_EDGE = -1
_WITH_TOKEN = np.array([0xAAAAAAAA, 0xCCCCCCCC, 0xF0F0F0F0, 0xFF00FF00, 0xFFFF0000], np.int64)


class Prices(NamedTuple):
    """Integer charges, laid out for the search."""

    excludes_longer: bool
    piece: np.ndarray  # the cost of each token or byte in each window
    edge_cost: np.ndarray  # on top of that, or empty
    charge: np.ndarray  # on using an edge if positive, on passing it over if negative
    first_touch: np.ndarray  # edge e spells token `place[k]` of term `term[k]`, for k from first_touch[e]
    term: np.ndarray
    place: np.ndarray
    failing: np.ndarray  # for each term, the cells outside its event that the path so far leaves possible
    weight: np.ndarray
    salt: np.ndarray  # empty, or not zero for an edge that sets apart two paths that imply the same events
    first_entry: np.ndarray  # entering window w at node u costs `toll[first_entry[w] + u]`,
    toll: np.ndarray  # and the window before is refunded as much for an edge that ends there


class Walk(NamedTuple):
    """Working space. Options are numbered within the window: a node's byte, then its edges, shortest first.

    A path ends at the last node, wherever its last edge does. It starts with one of that node's options: the entries.
    """

    first: np.ndarray  # of each node's options
    edge: np.ndarray  # of each option, or -1
    head: np.ndarray
    cost: np.ndarray
    after: np.ndarray  # from each node to the end, events aside
    taken: np.ndarray  # the option at each depth
    tail: np.ndarray
    spent: np.ndarray
    mark: np.ndarray  # the length of `undo` at each depth
    state: np.ndarray  # at each depth, a hash of what the path so far implies
    undo: np.ndarray
    seen: np.ndarray  # a cache from node and state to the least spent on the way there; row 0 counts searches


def new_walk(edges: Edges, prices: Prices) -> Walk:
    touches = np.diff(prices.first_touch[edges.first]).max(initial=0)
    tables = np.empty((touches + 1, 2), np.int64), np.zeros((_CACHE + 1, 2), np.int64)
    return Walk._make([*np.tile(edges.scratch(10), 4), *tables])


@kernel(allocates=False)
def lay_out(edges: Edges, w: int, prices: Prices, walk: Walk, focus: int, kind: int) -> int:
    """List and cost the options of window w, and return the least cost of a path, events aside.

    The `focus` edge, if any, is free of charge.
    """
    length, count, e = edges.length[w], prices.piece[w], edges.first[w + 1] - 1
    entries, exits = prices.first_entry[w], prices.first_entry[w + 1]
    k = walk.first[length] = edges.first[w + 1] - edges.first[w] + length
    at = edges.tail[focus] if kind != ANY else -1
    walk.after[length] = 0
    for i in range(length - 1, -1, -1):
        best, plain, more = FAR, count, True
        while more:
            more = e >= edges.first[w] and edges.tail[e] == i
            edge, head = (e, np.int64(edges.head[e])) if more else (-1, i + 1)
            charge = prices.charge[e] if more and e != focus else 0
            cost = plain + max(charge, 0) + (prices.edge_cost[e] if more and len(prices.edge_cost) else 0)
            if head >= length:
                cost, head = cost - prices.toll[exits + head - length], length
            if i <= at < head and kind != _kind(prices, edge, focus, i == at):
                cost = FAR
            k, e, plain = k - 1, e - more, plain + max(-charge, 0)
            walk.edge[k], walk.head[k], walk.cost[k] = edge, head, cost
            best = min(best, cost + walk.after[head])
        walk.first[i], walk.after[i] = k, best
    best, k = FAR, walk.first[length]
    for u in range(exits - entries):
        cost = FAR if 0 <= at < u and kind != AVOIDING else prices.toll[entries + u]
        walk.edge[k + u], walk.head[k + u], walk.cost[k + u] = -1, u, cost
        best = min(best, cost + walk.after[u])
    walk.first[length + 1] = k + exits - entries
    return best


@kernel(allocates=False, inline="always")
def _kind(prices: Prices, edge: int, focus: int, same_tail: bool) -> int:
    """What a path does about `focus`, if it crosses the first byte of that edge on `edge`."""
    return USING if edge == focus else PASSING if prices.excludes_longer and same_tail and edge < focus else AVOIDING


@kernel(allocates=False)
def cheapest_of_each_kind(edges: Edges, w: int, prices: Prices, walk: Walk, focus: int) -> tuple[int, int, int]:
    """The costs of the cheapest paths that use, pass over and avoid the `focus` edge, events aside."""
    lay_out(edges, w, prices, walk, focus, np.int64(ANY))
    at, before, using, passing, avoiding = edges.tail[focus], walk.spent, FAR, FAR, FAR
    for i in range(at + 1):
        before[i] = FAR
    for k in range(walk.first[edges.length[w]], walk.first[edges.length[w] + 1]):
        before[walk.head[k]] = walk.cost[k]
        if walk.head[k] > at:
            avoiding = min(avoiding, walk.cost[k] + walk.after[walk.head[k]])
    for i in range(at + 1):
        for k in range(walk.first[i], walk.first[i + 1]):
            head, spent = walk.head[k], before[i] + walk.cost[k]
            if head <= at:
                before[head] = min(before[head], spent)
                continue
            kind, spent = _kind(prices, walk.edge[k], focus, i == at), spent + walk.after[head]
            using = spent if kind == USING else using
            passing = min(passing, spent) if kind == PASSING else passing
            avoiding = min(avoiding, spent) if kind == AVOIDING else avoiding
    return using, passing, avoiding


@kernel(allocates=False)
def cheapest(edges: Edges, w: int, prices: Prices, walk: Walk, focus: int, kind: int, limit: int) -> int:
    """The cost of window w's cheapest path of this kind, or `limit` if that is less."""
    least = lay_out(edges, w, prices, walk, focus, kind)
    if prices.first_touch[edges.first[w]] == prices.first_touch[edges.first[w + 1]]:
        return min(limit, least)
    depth = next_path(edges.length[w], prices, walk, 0, limit)
    while depth:
        limit = walk.spent[depth]
        depth = next_path(edges.length[w], prices, walk, depth, limit)
    return limit


@kernel(allocates=False)
def next_path(length: int, prices: Prices, walk: Walk, depth: int, limit: int) -> int:
    """Go on from the path of `depth` options, or start at 0, to one that costs under `limit`.

    Return its depth, or 0 when there is none left. Its options are in `taken`, and its cost in `spent`.
    """
    if depth:
        depth -= 1
    else:
        walk.tail[0], walk.taken[0] = length, walk.first[length + 1]
        walk.spent[0], walk.mark[0], walk.mark[1] = 0, 0, 0
        walk.seen[0, 0] += 1
        walk.state[0] = mixed_bits(-walk.seen[0, 0])
    while depth >= 0:
        for entry in range(walk.mark[depth + 1] - 1, walk.mark[depth] - 1, -1):
            prices.failing[walk.undo[entry, 0]] = walk.undo[entry, 1]
        i, k, size = walk.tail[depth], walk.taken[depth] - 1, walk.mark[depth]
        while k >= walk.first[i] and walk.spent[depth] + walk.cost[k] + walk.after[walk.head[k]] >= limit:
            k -= 1
        if k < walk.first[i]:
            depth -= 1
            continue
        spent, head, state = walk.spent[depth] + walk.cost[k], walk.head[k], walk.state[depth]
        if depth == 0 and len(prices.salt):
            state += mixed_bits(head << 40)  # paths from different entries cannot stand for each other
        for option in range(k + (walk.edge[k] < 0), walk.first[i + 1] if prices.excludes_longer and depth else k + 1):
            e = walk.edge[option]
            if len(prices.salt):
                state += mixed_bits(prices.salt[e] * (1 if option == k else -1))
            for touch in range(prices.first_touch[e], prices.first_touch[e + 1]):
                term, cells = prices.term[touch], _WITH_TOKEN[prices.place[touch]]
                failing = prices.failing[term]
                if failing:
                    walk.undo[size, 0], walk.undo[size, 1] = term, failing
                    state -= mixed_bits(term + 1 << 32 | failing)
                    prices.failing[term] = failing = failing & (cells if option == k else ~cells)
                    state += mixed_bits(term + 1 << 32 | failing)
                    size, spent = size + 1, spent + (0 if failing else prices.weight[term])
        walk.taken[depth], walk.mark[depth + 1], walk.spent[depth + 1] = k, size, spent
        key = mixed_bits(state + head)
        slot = 1 + (key & _CACHE - 1)
        is_new = head == length or walk.seen[slot, 0] != key or spent < walk.seen[slot, 1]
        if spent + walk.after[head] < limit and is_new:
            depth += 1
            walk.seen[slot, 0], walk.seen[slot, 1], walk.state[depth] = key, spent, state
            if head == length:
                return depth
            walk.tail[depth], walk.taken[depth], walk.mark[depth + 1] = head, walk.first[head + 1], size
    return 0


@kernel(allocates=False)
def mixed_bits(number: int) -> np.int64:
    """The finaliser of SplitMix64, which leaves 0 as it is."""
    bits = np.uint64(number)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ bits >> np.uint64(31))


@kernel(allocates=False)
def cheapest_of_each(edges: Edges, prices: Prices, walk: Walk, out: np.ndarray) -> None:
    for w in range(len(out)):
        out[w] = cheapest(edges, w, prices, walk, np.int64(NO_EDGE), np.int64(ANY), np.int64(FAR))


@kernel(allocates=False)
def distances_across_breaks(
    edges: Edges, prices: Prices, walk: Walk, windows: np.ndarray, before: np.ndarray, after: np.ndarray
) -> None:
    """For each entry of these linked `windows`, the cost from its pretoken's start and to its end.

    Both are less those of the window's first node. The tolls serve as working space.
    """
    first, toll = prices.first_entry, prices.toll
    for w in windows:
        for v in range(first[w + 1], first[w + 2]):
            for u in range(first[w], first[w + 1]):
                toll[u] = before[u]
            for u in range(first[w + 1], first[w + 2]):
                toll[u] = 0 if u == v else -FAR
            before[v] = cheapest(edges, w, prices, walk, np.int64(NO_EDGE), np.int64(ANY), np.int64(FAR))
        for v in range(first[w + 2] - 1, first[w + 1] - 1, -1):
            before[v] = min(before[v] - before[first[w + 1]], FAR // 2)
    for w in windows[::-1]:
        for u in range(first[w], first[w + 1]):
            for v in range(first[w], first[w + 1]):
                toll[v] = 0 if u == v else FAR
            for v in range(first[w + 1], first[w + 2]):
                toll[v] = -after[v]
            after[u] = cheapest(edges, w, prices, walk, np.int64(NO_EDGE), np.int64(ANY), np.int64(FAR))
        for u in range(first[w + 1] - 1, first[w] - 1, -1):
            after[u] -= after[first[w]]


@kernel(allocates=False)
def cheapest_flows(edges: Edges, prices: Prices, walk: Walk, used: np.ndarray) -> None:
    """Mark the edges of each window's cheapest path from its first node, events aside. Ties go to the longer piece."""
    for w in range(len(edges.counts)):
        lay_out(edges, w, prices, walk, np.int64(NO_EDGE), np.int64(ANY))
        i = 0
        while i < edges.length[w]:
            k = walk.first[i + 1] - 1
            while walk.cost[k] + walk.after[walk.head[k]] > walk.after[i]:
                k -= 1
            if walk.edge[k] >= 0:
                used[walk.edge[k]] = True
            i = walk.head[k]
