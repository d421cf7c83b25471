"""The inference rules that need only a vocabulary: shortest path, greedy match and ranked merges.

Each kernel cuts packed pretokens into `ids`, and marks in `first` where each pretoken's ids begin.
"""

import numpy as np
from numba import njit

from tokenizer_models.tokenizer.trie import ABSENT, ROOT, child, find_slot

RULES = ("shortest", "greedy", "split-tree", "merges")
LOW = (1 << 32) - 1
NEVER = 1 << 62


@njit(cache=True, nogil=True)
def shortest(
    trie: np.ndarray,
    text: np.ndarray,
    starts: np.ndarray,
    ids: np.ndarray,
    first: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fewest tokens. Ties go to the longest last token, and so on backwards: abc -> a, bc."""
    cost, last, before = work[0], work[1], work[2]
    for pretoken in range(len(starts) - 1):
        start = starts[pretoken]
        length = starts[pretoken + 1] - start
        for position in range(length + 1):
            cost[position] = position and NEVER
        for tail in range(length):
            node = ROOT
            for head in range(tail + 1, length + 1):
                node = child(trie, node, text[start + head - 1])
                if trie[node, 0] == 0:
                    break
                if trie[node, 1] != ABSENT and cost[tail] + 1 < cost[head]:
                    cost[head], last[head], before[head] = cost[tail] + 1, trie[node, 1], tail
            if cost[length] <= 1:
                break
        first[pretoken + 1] = first[pretoken] + cost[length]
        while length:
            ids[first[pretoken] + cost[length] - 1] = last[length]
            length = before[length]


@njit(cache=True, nogil=True)
def greedy(
    trie: np.ndarray,
    text: np.ndarray,
    starts: np.ndarray,
    ids: np.ndarray,
    first: np.ndarray,
    work: np.ndarray,
) -> None:
    """The longest token at each position, left to right: abc -> ab, c."""
    count = 0
    for pretoken in range(len(starts) - 1):
        tail, end = starts[pretoken], starts[pretoken + 1]
        while tail < end:
            node = ROOT
            for position in range(tail, end):
                node = child(trie, node, text[position])
                if trie[node, 0] == 0:
                    break
                if trie[node, 1] != ABSENT:
                    ids[count], tail = trie[node, 1], position + 1
            count += 1
        first[pretoken + 1] = count


@njit(cache=True, nogil=True)
def fill_merge_table(table: np.ndarray, merges: np.ndarray) -> None:
    """Map the pair of each row (left, right, merged) to its rank and merged id."""
    for rank in range(len(merges)):
        key = (merges[rank, 0] + 1) << 32 | merges[rank, 1]
        slot = find_slot(table, key)
        table[slot, 0], table[slot, 1] = key, rank << 32 | merges[rank, 2]


@njit(cache=True, nogil=True)
def _merge_of(table: np.ndarray, left: int, right: int) -> int:
    return table[find_slot(table, (left + 1) << 32 | right), 1]


@njit(cache=True, nogil=True)
def _enter(tournament: np.ndarray, length: int, position: int, merge: int) -> None:
    """Set the merge on offer at `position`, and replay its matches up to the root."""
    node = length + position
    tournament[node] = NEVER if merge == ABSENT else (merge & ~LOW) | position
    while node > 1:
        winner = min(tournament[node], tournament[node ^ 1])
        node >>= 1
        if tournament[node] == winner:
            break
        tournament[node] = winner


@njit(cache=True, nogil=True)
def ranked_merges(
    table: np.ndarray,
    text: np.ndarray,
    starts: np.ndarray,
    ids: np.ndarray,
    first: np.ndarray,
    work: np.ndarray,
) -> None:
    """Apply the merge of lowest rank, leftmost first, until none is left. Time is n log n."""
    token, after, before, tournament = work[0], work[1], work[2], work[3]
    count = 0
    for pretoken in range(len(starts) - 1):
        start = starts[pretoken]
        length = starts[pretoken + 1] - start
        for at in range(length):
            token[at], after[at], before[at] = text[start + at], at + 1, at - 1
            tournament[at] = tournament[length + at] = NEVER
        for at in range(length - 1):
            _enter(tournament, length, at, _merge_of(table, token[at], token[at + 1]))
        while length > 1 and tournament[1] != NEVER:
            at = tournament[1] & LOW
            gone = after[at]
            token[at], after[at] = _merge_of(table, token[at], token[gone]) & LOW, after[gone]
            offer = ABSENT
            _enter(tournament, length, gone, offer)
            if after[at] < length:
                before[after[at]] = at
                offer = _merge_of(table, token[at], token[after[at]])
            _enter(tournament, length, at, offer)
            if at:
                _enter(tournament, length, before[at], _merge_of(table, token[before[at]], token[at]))
        at = 0
        while at < length:
            ids[count], at = token[at], after[at]
            count += 1
        first[pretoken + 1] = count
