"""Where long pretokens are broken into *windows*, which are short enough to have their paths listed.

A window holds the edges that start in it. A path enters it at the head of an edge of the window before, so the breaks
cost the flow LP nothing. What is lost is the cuts on tokens that lie on different sides of a break.
"""

import numpy as np

from tokenizer_models.cuts.point import FRACTIONAL
from tokenizer_models.kernels import kernel
from tokenizer_models.lattice import Edges

LONGEST_IN_PATHS = 40  # bytes; with cuts, the search for a cheapest path is exponential at worst
_LONGEST_UNBROKEN = LONGEST_IN_PATHS
_COST_OF_A_BREAK = 0.05  # on top of the flow across it
_MANY_FRACTIONAL = 8  # a window with so many fractional edges costs as much as a break
_PER_BYTE = 0.3  # each byte counts as so many fractional edges
_LONGEST_TRIED, _FEWEST_TRIED = 32, 8


def chosen_breaks(edges: Edges, flow: np.ndarray) -> np.ndarray:
    """Positions among the bytes of all pretokens, where little of the `flow` crosses. No edge crosses two."""
    found, starts = [np.zeros(0, np.int64)], np.cumsum(edges.length) - edges.length
    for w in np.flatnonzero(edges.length > _LONGEST_UNBROKEN).tolist():
        its, nodes = slice(edges.first[w], edges.first[w + 1]), edges.length[w] + 1
        tail, head, values = edges.tail[its], edges.head[its], flow[its]
        across = np.cumsum(np.bincount(tail + 1, values, nodes) - np.bincount(head, values, nodes))
        fractional = np.bincount(tail + 1, (values > FRACTIONAL) & (values < 1 - FRACTIONAL), nodes)
        reach = np.arange(nodes)
        np.maximum.at(reach, tail + 1, head)
        size = np.cumsum(fractional + _PER_BYTE) / _MANY_FRACTIONAL
        found.append(starts[w] + _cheapest_breaks(across + _COST_OF_A_BREAK, size, np.maximum.accumulate(reach)))
    return np.concatenate(found)


def in_windows(edges: Edges, breaks: np.ndarray) -> tuple[Edges, np.ndarray]:
    """The same edges with windows in place of pretokens, and the pretoken of each window.

    A head beyond the length of its window lies in the next.
    """
    if not len(breaks):
        return edges, np.arange(len(edges.counts))
    ends, position = np.cumsum(edges.length), edges.position
    bounds = np.union1d(np.append(0, ends), breaks)
    pretoken, first = np.searchsorted(ends, bounds[:-1], side="right"), np.searchsorted(position, bounds)
    tail = (position - np.repeat(bounds[:-1], np.diff(first))).astype(np.int32)
    head = tail + edges.head - edges.tail
    return Edges(edges.counts[pretoken], np.diff(bounds), first, tail, head, edges.token), pretoken


@kernel
def _cheapest_breaks(cost: np.ndarray, size: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Each break has its `cost`, and each window one that rises steeply with the difference in `size` of its ends.

    `reach` is the furthest head of the edges that start before each node.
    """
    end = len(cost) - 1
    best, before = np.full(end + 1, np.inf), np.zeros(end + 1, np.int64)
    best[0] = 0
    for low in range(end):
        last = min(max(low + _LONGEST_TRIED, reach[low] + _FEWEST_TRIED), end - 1)
        for k in range(reach[low] + 1, max(last, reach[low]) + 2 if reach[low] < end else 0):
            high = k if k <= last else end
            total = best[low] + cost[high] + _COST_OF_A_BREAK * (size[high] - size[low]) ** 4
            if total < best[high]:
                best[high], before[high] = total, low
    is_break = np.zeros(end + 1, np.bool_)
    while end:
        end = before[end]
        is_break[end] = end > 0
    return np.flatnonzero(is_break)
