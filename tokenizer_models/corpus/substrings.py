"""The substrings of a corpus as a trie, grown a byte at a time so that useless ones never appear."""

from typing import NamedTuple

import numpy as np
from numba import njit

from tokenizer_models.corpus.packed import Packed

SHARED = -1
_END = 256


class SubstringTrie(NamedTuple):
    """Substrings in lexicographic order; node 0 is the empty string."""

    parent: np.ndarray
    length: np.ndarray
    offset: np.ndarray  # of one occurrence in the packed text
    occurrences: np.ndarray  # count-weighted, overlaps included
    owner: np.ndarray  # the only pretoken that holds it, or SHARED
    deepest: np.ndarray  # for each offset of the text, the longest substring in the trie that starts there


def substring_trie(
    packed: Packed,
    counts: np.ndarray,
    min_count: int = 1,
    max_bytes: int | None = None,
    skip_private: np.ndarray | None = None,
) -> SubstringTrie:
    """All substrings that pass both filters, less those held only by one pretoken marked in `skip_private`.

    A pretoken with a count of zero is a pin: it and its prefixes are in the trie whatever the filters say.
    """
    if skip_private is None:
        skip_private = np.zeros(len(counts), np.bool_)
    text, starts, counts = (np.array(array) for array in (*packed, counts))  # one compiled signature
    nodes, deepest = _grow(text, starts, counts, min_count, max_bytes or len(text), skip_private)
    parent, length, offset, occurrences, owner = (np.ascontiguousarray(column) for column in nodes.T)
    return SubstringTrie(parent, length, offset, occurrences, owner, deepest)


def frequent_substrings(packed: Packed, counts: np.ndarray, min_count: int) -> tuple[Packed, np.ndarray]:
    """`aab` once, at least 2 -> `a`, [2]. In lexicographic order."""
    trie = substring_trie(packed, counts, min_count)
    return gather(packed.text, trie.offset[1:], trie.length[1:]), trie.occurrences[1:]


def gather(text: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> Packed:
    """The slices `text[offset : offset + length]`, packed."""
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return Packed(text[np.repeat(offsets - starts[:-1], lengths) + np.arange(starts[-1])], starts)


@njit(cache=True, nogil=True)
def _grow(
    text: np.ndarray, starts: np.ndarray, counts: np.ndarray, min_count: int, max_bytes: int, skip_private: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the suffixes from their first byte on; each group with a common prefix is a node."""
    suffixes = np.empty(len(text), np.int64)  # offset << 32 | pretoken
    size = 0
    for w in range(len(counts)):
        for at in range(starts[w], starts[w + 1] if counts[w] else starts[w] + 1):
            suffixes[size] = at << 32 | w
            size += 1
    spare = np.empty(size, np.int64)
    keys = np.empty(size, np.int64)
    tally = np.empty(_END + 2, np.int64)
    deepest = np.zeros(len(text), np.int32)
    nodes = np.empty((1024, 5), np.int64)
    found = 0
    stack = [(0, size, 0, 0)]
    while stack:
        low, high, depth, parent = stack.pop()
        weight, owner, pinned = 0, SHARED, depth == 0
        for i in range(low, high):
            at, w = suffixes[i] >> 32, suffixes[i] & 0xFFFFFFFF
            keys[i] = text[at + depth] if at + depth < starts[w + 1] else _END
            if counts[w] == 0:
                pinned = True
            else:
                owner = w if weight == 0 or owner == w else SHARED
                weight += counts[w]
        if not pinned and (weight < min_count or depth > max_bytes or (owner >= 0 and skip_private[owner])):
            for i in range(low, high):
                deepest[suffixes[i] >> 32] = parent
            continue
        if found == len(nodes):
            nodes = np.concatenate((nodes, np.empty_like(nodes)))
        offset = suffixes[low] >> 32 if depth else 0
        for column, value in enumerate((parent, depth, offset, weight, owner)):
            nodes[found, column] = value
        _sort_by_key(suffixes, keys, low, high, spare, tally)
        while high > low:
            first = high - 1
            while first > low and keys[first - 1] == keys[first]:
                first -= 1
            if keys[first] == _END:
                for i in range(first, high):
                    deepest[suffixes[i] >> 32] = found
            else:
                stack.append((first, high, depth + 1, found))
            high = first
        found += 1
    return nodes[:found], deepest


@njit(cache=True, nogil=True)
def _sort_by_key(
    values: np.ndarray, keys: np.ndarray, low: int, high: int, spare: np.ndarray, tally: np.ndarray
) -> None:
    if high - low < 40:
        for i in range(low + 1, high):
            key, value, j = keys[i], values[i], i
            while j > low and keys[j - 1] > key:
                keys[j], values[j] = keys[j - 1], values[j - 1]
                j -= 1
            keys[j], values[j] = key, value
        return
    tally[:] = 0
    for i in range(low, high):
        tally[keys[i] + 1] += 1
    for key in range(_END + 1):
        tally[key + 1] += tally[key]
    for i in range(low, high):
        spare[low + tally[keys[i]]] = values[i]
        tally[keys[i]] += 1
    key = 0
    for i in range(low, high):
        while i - low >= tally[key]:
            key += 1
        keys[i], values[i] = key, spare[i]
