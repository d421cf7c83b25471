"""What is left of a lattice once most tokens are decided: small pieces, with equal ones merged."""

from typing import NamedTuple

import numpy as np

from tokenizer_models.kernels import kernel
from tokenizer_models.lattice import Edges, Lattice
from tokenizer_models.threads import Stop, batches, in_threads, never, poll

OFF, ON = -2, -1
_LONGEST_FRAGMENT = 256  # in bytes, near enough; a longer one is broken, at the cost of the edges across the break
_MOST_NODES = 2**15  # a fragment that cannot be broken into fewer is left out of the search

_SMALL_FRAGMENT = 64  # edges

# How an edge adds to what flipping its token would change. Where a token has several edges in a fragment, the last
# stands for all TOGETHER. That takes a pass of its own, so in a large fragment, edges that lie apart are judged ALONE.
NEVER, ALONE, TOGETHER = 0, 1, 2

# An edge's `kind` is the number of a movable token. One that is always open, and stands for c tokens, has the kind
# c - 1 + the number of movable tokens.
EDGE = np.dtype([("tail", "u2"), ("head", "u2"), ("kind", "u4"), ("judged", "u1")])
_RAW = f"V{EDGE.itemsize}"  # numpy copies records much sooner as plain bytes
FRAGMENT = np.dtype([("count", "i8"), ("first", "u4"), ("size", "u4"), ("end", "u4")], align=True)


class Fragments(NamedTuple):
    """Small graphs whose nodes, from 0 to `end`, are only the ends of tokens. One edge stands for the bytes between."""

    fragments: np.ndarray  # each has `size` edges from `first`
    edges: np.ndarray  # sorted by tail and head, with bytes before tokens
    greedy: bool
    first_holder: np.ndarray  # token t is in the fragments holders[first_holder[t] : first_holder[t + 1]]
    holders: np.ndarray


def fragment(lattice: Lattice, role: np.ndarray, greedy: bool, threads: int = 1, stop: Stop = never) -> Fragments:
    """Cut pretokens where no useful edge crosses. `role` is OFF, ON or the number of each movable token.

    Raises `Stopped` once `stop()` is true.
    """
    chains, tokens = lattice.chains.only(role != OFF), int(role.max(initial=ON)) + 1

    def cut(span: tuple[int, int]) -> list[np.ndarray]:
        poll(stop)
        edges = chains.part(*span).listed()
        pieces, spans = np.empty((len(edges.token), 4), np.int64), np.empty(3 * len(edges.token), EDGE)
        nodes = edges.scratch(4)
        live, useful = np.empty((nodes.shape[1], 3), np.int32), np.empty(nodes.shape[1], np.bool_)
        piece, span_count = _cut(edges, role, tokens, greedy, nodes, live, useful, pieces, spans)
        return [pieces[:piece].copy(), spans[:span_count].view(_RAW).copy()]

    parts = in_threads(cut, batches(chains.starts), threads)
    key, count, end, size = np.concatenate([pieces for pieces, _ in parts]).T
    # Equal hashes are taken for equal fragments: a collision could mislead the search, but no bound or count.
    _, sample, same = np.unique(key, return_index=True, return_inverse=True)
    total, is_sample = np.zeros(len(key), np.int64), np.zeros(len(key), np.bool_)
    np.add.at(total, sample[same], count)
    is_sample[sample] = True
    fragments = np.empty(len(sample), FRAGMENT)
    fragments["count"], fragments["size"], fragments["end"] = total[is_sample], size[is_sample], end[is_sample]
    fragments["first"] = np.cumsum(size[is_sample]) - size[is_sample]
    kept = np.split(np.repeat(is_sample, size), np.cumsum([len(spans) for _, spans in parts[:-1]]))
    edges = np.concatenate([parts.pop(0)[1][mask] for mask in kept]).view(EDGE)
    return Fragments(fragments, edges, greedy, *_holders(fragments, edges, tokens))


def _holders(fragments: np.ndarray, edges: np.ndarray, tokens: int) -> tuple[np.ndarray, np.ndarray]:
    """Each token's fragments. It also sets how each edge is `judged`."""
    first_holder, latest = np.zeros(tokens + 2, np.int64), np.zeros(tokens, np.int64)
    _judge_edges(fragments, edges, latest, first_holder[2:])
    np.cumsum(first_holder, out=first_holder)
    holders = np.empty(first_holder[-1], np.uint32)
    _list_holders(fragments, edges, np.full(tokens, -1), first_holder[1:], holders)
    return first_holder[:-1], holders


@kernel(allocates=False)
def _judge_edges(fragments: np.ndarray, edges: np.ndarray, latest: np.ndarray, holders: np.ndarray) -> None:
    """Count each token's `holders` too. `latest` is scratch, for the number after that of its last edge."""
    for piece in fragments:
        for e in range(piece.first, piece.first + piece.size):
            edge = edges[e]
            edge.judged = ALONE if edge.kind < len(latest) else NEVER
            if edge.judged == NEVER:
                continue
            earlier = edges[latest[edge.kind] - 1]
            if latest[edge.kind] <= piece.first:
                holders[edge.kind] += 1
            elif piece.size <= _SMALL_FRAGMENT or edge.tail < earlier.head or earlier.judged == TOGETHER:
                edge.judged = TOGETHER
            latest[edge.kind] = e + 1
        for e in range(piece.first + piece.size - 1, piece.first - 1, -1):
            edge = edges[e]
            if edge.judged and latest[edge.kind] > e + 1 and edges[latest[edge.kind] - 1].judged == TOGETHER:
                edge.judged = NEVER


@kernel(allocates=False)
def _list_holders(
    fragments: np.ndarray, edges: np.ndarray, latest: np.ndarray, free: np.ndarray, holders: np.ndarray
) -> None:
    """`free` has each token's next place in `holders`, and `latest` is scratch for its last fragment."""
    for f in range(len(fragments)):
        for e in range(fragments[f].first, fragments[f].first + fragments[f].size):
            t = edges[e].kind
            if t < len(latest) and latest[t] != f:
                holders[free[t]], latest[t] = f, f
                free[t] += 1


@kernel(allocates=False)
def _cut(
    edges: Edges,
    role: np.ndarray,
    tokens: int,
    greedy: bool,
    nodes: np.ndarray,
    live: np.ndarray,
    useful: np.ndarray,
    pieces: np.ndarray,
    spans: np.ndarray,
) -> tuple[int, int]:
    """Fill `pieces` with rows (hash, count, end, size), and `spans` with their edges. Returns how many of each."""
    piece, span = 0, 0
    for w in range(len(edges.counts)):
        size, movable = 0, False
        for e in range(edges.first[w], edges.first[w + 1]):
            kind = role[edges.token[e]]
            live[size, 0], live[size, 1], live[size, 2] = edges.tail[e], edges.head[e], kind
            size += 1
            movable |= kind >= 0
        if not movable:
            continue
        if greedy:
            _mark_reachable(live, size, edges.length[w], nodes[0], useful)
        else:
            _mark_improving(live, size, edges.length[w], nodes, useful)
        if edges.length[w] > _LONGEST_FRAGMENT:
            _break_long(live, size, nodes[0 if greedy else 2], useful)
        k = 0
        while k < size:
            first, kept, end, movable = k, k, live[k, 0] + 1, False
            while k < size and live[k, 0] < end:
                if useful[k]:
                    live[kept, 0], live[kept, 1], live[kept, 2] = live[k, 0], live[k, 1], live[k, 2]
                    end, movable, kept = max(end, live[k, 1]), movable or live[k, 2] >= 0, kept + 1
                k += 1
            if movable and end - live[first, 0] < _MOST_NODES:
                written, key = _write_fragment(live[first:kept], end, tokens, nodes[0], nodes[1], spans[span:])
                pieces[piece, 0], pieces[piece, 1] = key, edges.counts[w]
                pieces[piece, 2], pieces[piece, 3] = nodes[0, end], written
                piece, span = piece + 1, span + written
    return piece, span


@kernel(allocates=False)
def _write_fragment(
    live: np.ndarray, end: int, tokens: int, node: np.ndarray, offset: np.ndarray, spans: np.ndarray
) -> tuple[int, int]:
    """Number the ends of the `live` edges, and write those with the bytes between. Returns the size, and a hash."""
    for i in range(live[0, 0], end + 1):
        node[i] = 0
    for k in range(len(live)):
        node[live[k, 0]] = node[live[k, 1]] = 1
    nodes = 0
    for i in range(live[0, 0], end + 1):
        offset[nodes], node[i], nodes = i, nodes, nodes + node[i]
    size, key, k = 0, 0, 0
    for tail in range(nodes - 1):
        is_spelt = k < len(live) and live[k, 0] == offset[tail] and live[k, 1] == offset[tail + 1] and live[k, 2] == ON
        if not is_spelt:
            spans[size].tail, spans[size].head = tail, tail + 1
            spans[size].kind, size = tokens + offset[tail + 1] - offset[tail] - 1, size + 1
        while k < len(live) and live[k, 0] == offset[tail]:
            spans[size].tail, spans[size].head = tail, node[live[k, 1]]
            spans[size].kind, size, k = tokens if live[k, 2] == ON else live[k, 2], size + 1, k + 1
    for e in range(size):
        key = (key ^ key >> 29) * 0x2545F4914F6CDD1D + (spans[e].tail * 2**48 + spans[e].head * 2**32 + spans[e].kind)
    return size, key


@kernel(allocates=False)
def _break_long(live: np.ndarray, size: int, on_path: np.ndarray, useful: np.ndarray) -> None:
    """Where a fragment grows too long, give up the edges across the next node that is positive in `on_path`."""
    first, end = 0, 0
    for k in range(size):
        tail = live[k, 0]
        if tail < end and tail - live[first, 0] >= _LONGEST_FRAGMENT and on_path[tail] > 0 and live[k - 1, 0] < tail:
            for j in range(first, k):
                useful[j] &= live[j, 1] <= tail
            end = tail
        first = k if tail >= end else first
        end = max(end, live[k, 1] * useful[k])


@kernel(allocates=False)
def _mark_improving(live: np.ndarray, size: int, length: int, nodes: np.ndarray, useful: np.ndarray) -> None:
    """Keep one best path of the ON tokens, and each edge of a detour that could be shorter than what it replaces.

    A detour ends where it next meets that path, so gains far apart do not add up and long pretokens fall to pieces.
    """
    before, after, sure, chosen = nodes[0], nodes[1], nodes[2], nodes[3]
    sure[length], k = 0, size - 1
    for i in range(length - 1, -1, -1):
        sure[i], chosen[i], before[i + 1] = sure[i + 1] + 1, -1, i + 1
        while k >= 0 and live[k, 0] == i:
            if live[k, 2] == ON and sure[live[k, 1]] + 1 < sure[i]:
                sure[i], chosen[i] = sure[live[k, 1]] + 1, k
            k -= 1
    total, on_path, k = sure[0], 0, 0
    for i in range(length):
        if i == on_path:
            before[i], on_path = total - sure[i], live[chosen[i], 1] if chosen[i] >= 0 else i + 1
        else:
            sure[i], chosen[i] = -1, -1
        before[i + 1] = min(before[i + 1], before[i] + 1)
        while k < size and live[k, 0] == i:
            before[live[k, 1]] = min(before[live[k, 1]], before[i] + 1)
            k += 1
    after[length], k = 0, size - 1
    for i in range(length - 1, -1, -1):
        best = after[i + 1] + 1
        while k >= 0 and live[k, 0] == i:
            best = min(best, after[live[k, 1]] + 1)
            useful[k] = (k == chosen[i]) | (before[i] + 1 + after[live[k, 1]] < total)
            k -= 1
        after[i] = sure[i] if sure[i] >= 0 else best


@kernel(allocates=False)
def _mark_reachable(live: np.ndarray, size: int, length: int, reached: np.ndarray, useful: np.ndarray) -> None:
    """Keep each edge that longest-match can take: its tail is reached, and no longer ON token starts there."""
    for i in range(length + 1):
        reached[i] = 0
    reached[0], k = 1, 0
    for i in range(length):
        first = k
        while k < size and live[k, 0] == i:
            k += 1
        possible = reached[i] > 0
        for j in range(k - 1, first - 1, -1):
            useful[j] = possible
            reached[live[j, 1]] |= possible
            possible &= live[j, 2] != ON
        reached[i + 1] |= possible
