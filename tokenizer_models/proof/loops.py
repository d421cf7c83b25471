"""The checker's inner loops, compiled. They share nothing with the kernels that search and encode.

A *place* is an offset in the pretokens laid end to end. A *node* is a substring's number in the trie.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tokenizer_models.kernels import kernel

LIMIT = 2**61  # three integers below this can be added without overflow
NOBODY, SEVERAL = -1, -2
_END = 256


class Strings(NamedTuple):
    """The pretokens, and after them the strings that need a node whether or not they occur, with counts of zero."""

    text: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    string: np.ndarray  # of each place
    word: np.ndarray  # the word that holds place i is word[i + 1]; empty if words do not matter
    pinned: np.ndarray  # the strings that get a node whatever the filters say


class Edges(NamedTuple):
    """The edges from a place are `longest[place]`, then `shorter[that node]` and so on, to node 0: the byte."""

    starts: np.ndarray
    longest: np.ndarray
    shorter: np.ndarray
    length: np.ndarray
    tree: np.ndarray  # from `split_trees`, if edges must be nodes of those; else empty


@kernel
def grow_trie(
    strings: Strings, places: np.ndarray, least: int, longest: int, max_words: int, room: int, deepest: np.ndarray
) -> np.ndarray:
    """Each node's parent, length, occurrences and sole holder, as four rows. Fills in each place's `deepest` node.

    The places that start with a substring are dealt out by their next byte, from one row of `places` to the other.
    A substring is left out if no extension of it can pass the filters, or if only one pinned pretoken holds it.
    It gives up at more nodes than `room`.
    """
    text, starts, counts, string, word, pinned = strings
    keys, seen = np.empty(places.shape[1], np.int16), np.empty(_END + 1, np.int64)
    size, counted, open_ended, holder, pins, child, cursor = np.zeros((7, _END + 1), np.int64)
    nodes, stack = [(0, 0, 0, SEVERAL)], [(0, 0, 0, places.shape[1])]
    while stack and len(nodes) <= room:
        node, depth, low, high = stack.pop()
        kinds = 0
        for i in range(low, high):
            at = places[depth & 1, i]
            s = string[at]
            keys[i] = key = text[at + depth] if at + depth < starts[s + 1] else _END
            if size[key] == 0:
                counted[key], open_ended[key], holder[key], pins[key] = 0, 0, NOBODY, 0
                seen[kinds], kinds = key, kinds + 1
            size[key] += 1
            if key == _END:
                continue
            pins[key] += pinned[s] and at == starts[s]
            if counts[s]:
                holder[key] = s if holder[key] == NOBODY or holder[key] == s else SEVERAL
                crossed = word[at + depth + 1] - word[at + 1] if len(word) else 0
                if crossed == 0 or (crossed < max_words and word[at] != word[at + 1]):
                    open_ended[key] += counts[s]
                    if crossed == 0 or word[at + depth + 1] != word[at + depth + 2]:
                        counted[key] += counts[s]
        free = low
        for key in seen[:kinds]:
            private = holder[key] >= 0 and pinned[holder[key]]
            child[key] = pins[key] > 0 or (open_ended[key] >= least and depth < longest and not private)
            if child[key]:
                stack.append((len(nodes), depth + 1, free, free + size[key]))
                nodes.append((node, depth + 1, counted[key], holder[key]))
                cursor[key], free = free, free + size[key]
            size[key] = 0
        for i in range(low, high):
            at, key = places[depth & 1, i], keys[i]
            if child[key]:
                places[~depth & 1, cursor[key]] = at
                cursor[key] += 1
            else:
                deepest[at] = node
    table = np.empty((4, len(nodes)), np.int64)
    for node in range(len(nodes)):
        table[0, node], table[1, node], table[2, node], table[3, node] = nodes[node]
    return table


@kernel
def nearest_marked(parent: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """For each node, the longest of its prefixes that is marked, itself included; 0 if there is none."""
    nearest = np.zeros(len(parent), np.int32)
    for node in range(1, len(parent)):
        nearest[node] = node if marked[node] else nearest[parent[node]]
    return nearest


@kernel
def cheapest_paths(
    edges: Edges,
    which: np.ndarray,
    prices: np.ndarray,
    steps: np.ndarray,
    rows: np.ndarray,
    listed: np.ndarray,
    only_longest: bool,
    load: np.ndarray,
    paths: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, int, list[tuple[int, int, int, int, int]]]:
    """Put the cheapest charged path of each pretoken `which` in `paths`, and add each refund to its node's `load`.

    `which`, and `rows` of (place, length, use, block), are sorted. Returns the number of rows that met no edge, the
    largest integer that arose, and the edges of the `listed` pretokens as (pretoken, tail, head, node, cost). If the
    inputs and that integer are below LIMIT, nothing has overflowed.
    """
    starts, longest, shorter, length, tree = edges
    potential, rest = scratch[0], scratch[1]
    row, largest, found = len(rows), 0, []
    for w in which[::-1]:
        size = starts[w + 1] - starts[w]
        potential[size] = rest[size] = 0
        for tail in range(size - 1, -1, -1):
            place = starts[w] + tail
            potential[tail] = potential[tail + 1] - (steps[place] if len(steps) else 0)
            plain, best, node = prices[w], -1, longest[place]  # `plain` gathers the blocks of the longer edges
            while True:
                span = length[node] if node else 1
                if not (node and len(tree)) or tree[place, 1] == place + span or tree[place + span, 0] == place:
                    cost = plain
                    if node and potential[tail + span] - potential[tail] > plain:
                        cost = potential[tail + span] - potential[tail]
                        load[node] += cost - plain
                        largest = max(largest, cost, abs(load[node]))
                    while node and row and rows[row - 1, 0] == place and rows[row - 1, 1] == span:
                        row -= 1
                        cost, plain = cost + rows[row, 2], plain + rows[row, 3]
                        load[node] += rows[row, 2] - rows[row, 3]
                        largest = max(largest, cost, plain, abs(load[node]))
                    if listed[w]:
                        found.append((w, tail, tail + span, int(node), cost))
                    if best < 0 or cost + rest[tail + span] < best:
                        best = cost + rest[tail + span]
                    if only_longest or not node:
                        break
                node = shorter[node]
            rest[tail], largest = best, max(largest, best, abs(potential[tail]))
        paths[w] = rest[0]
    return row, largest, found


@kernel
def _node_of(edges: Edges, tail: int, head: int) -> int:
    """The node of the edge between two places, or 0."""
    node = edges.longest[tail]
    while edges.length[node] > head - tail:
        node = edges.shorter[node]
    return node if edges.length[node] == head - tail else 0


@kernel
def split_trees(ngrams: Edges, frequency: np.ndarray) -> np.ndarray:
    """For each place, the tail and head of the span that is cut there. A pretoken's own ends name each other.

    A span is cut where its rarer half is most frequent. So a span is in the tree if one of its ends names the other.
    """
    tree = np.full((ngrams.starts[-1] + 1, 2), -1, np.int64)
    for w in range(len(ngrams.starts) - 1):
        stack = [(ngrams.starts[w], ngrams.starts[w + 1])]
        tree[ngrams.starts[w], 1] = ngrams.starts[w + 1]
        while stack:
            tail, head = stack.pop()
            if head - tail > 1:
                best, most = tail + 1, 0
                for cut in range(tail + 1, head):
                    left = frequency[_node_of(ngrams, tail, cut)]
                    if left == 0:
                        break
                    rarer = min(left, frequency[_node_of(ngrams, cut, head)])
                    if rarer > most or most == 0:
                        best, most = cut, rarer
                tree[best, 0], tree[best, 1] = tail, head
                stack.append((tail, best))
                stack.append((best, head))
    return tree


@kernel
def merged_lengths(tokens: Edges, first: np.ndarray, merges: np.ndarray, takes_whole: bool) -> np.ndarray:
    """The pieces left in each pretoken after joining neighbours, lowest rank first and then leftmost.

    The rows first[node]:first[node + 1] of `merges` are the ways to make that node: (rank, the length of the left
    half, or 0 for any). With `takes_whole`, a pretoken that is a token is one piece.
    """
    starts = tokens.starts
    pieces = starts[1:] - starts[:-1]
    before, after = np.empty((2, pieces.max() + 1), np.int64)  # these link the ends of the pieces
    heap, fresh = [(0, 0, 0, 0)][:0], [0][:0]
    for w in range(len(pieces)):
        size = pieces[w]
        if takes_whole and _node_of(tokens, starts[w], starts[w + 1]):
            pieces[w] = 1
            continue
        for cut in range(size + 1):
            before[cut], after[cut] = cut - 1, cut + 1
            fresh.append(cut)
        while fresh or heap:
            if fresh:
                cut = fresh.pop()
                if 0 < cut < size:
                    node = _node_of(tokens, starts[w] + before[cut], starts[w] + after[cut])
                    for m in range(first[node], first[node + 1]):
                        if merges[m, 1] == 0 or merges[m, 1] == cut - before[cut]:
                            heappush(heap, (merges[m, 0], before[cut], cut, after[cut]))
                continue
            _, tail, cut, head = heappop(heap)
            if after[tail] == cut and after[cut] == head:
                after[tail], after[cut], before[head] = head, -1, tail
                pieces[w] -= 1
                fresh.append(tail)
                fresh.append(head)
    return pieces
