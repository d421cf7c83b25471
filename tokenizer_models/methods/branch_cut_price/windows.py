"""Where long pretokens are broken into *windows*, which are short enough to have their paths listed.

A window holds the edges that start in it. A path enters it at the head of an edge of the window before, so the breaks
cost the flow LP nothing. What is lost is the cuts on tokens that lie on different sides of a break.
"""

import math

import numpy as np

from tokenizer_models.cuts.point import FRACTIONAL
from tokenizer_models.kernels import kernel
from tokenizer_models.lattice import Edges

LONGEST_IN_PATHS = 40  # bytes; with cuts, the search for a cheapest path is exponential at worst
_COST_OF_A_BREAK = 0.05  # on top of the flow across it, which counts as often as its pretoken occurs
_MANY_FRACTIONAL = 8, 20  # a window with so many fractional edges costs as much as a break: at least, and at most
_LARGE_MASTER = 160_000  # fractional edges, from which even a proof of optimality gets the shortest windows
_PER_BYTE = 0.3  # each byte counts as so many fractional edges
_MANY_BYTES = 14  # in a long pretoken, a window of so many costs as much as a break: other tokens may join the core
_LONGEST_TRIED, _FEWEST_TRIED = 32, 8


def chosen_breaks(edges: Edges, flow: np.ndarray, for_optimality: bool = False) -> np.ndarray:
    """Positions among the bytes of all pretokens, where little of the `flow` crosses. No edge crosses two.

    Short windows make a smaller master, and long ones leave less to branching. So a small proof breaks no word.
    """
    is_fractional = (flow > FRACTIONAL) & (flow < 1 - FRACTIONAL)
    fractional = np.bincount(edges.pretoken[is_fractional], minlength=len(edges.counts))
    room = math.sqrt(_LARGE_MASTER / max(fractional.sum(), 1)) if for_optimality else 1
    many = float(np.clip(room * _MANY_FRACTIONAL[0], *_MANY_FRACTIONAL))
    is_large = edges.length > LONGEST_IN_PATHS
    is_small_proof = for_optimality and fractional.sum() < _LARGE_MASTER / 2
    if not is_small_proof:
        is_large |= fractional > many / 2
    starts, is_break = np.cumsum(edges.length) - edges.length, np.zeros(edges.length.sum(), np.bool_)
    _mark_breaks(edges, flow, is_fractional, many, np.flatnonzero(is_large), starts, is_break)
    return np.flatnonzero(is_break)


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
def _mark_breaks(
    edges: Edges,
    flow: np.ndarray,
    is_fractional: np.ndarray,
    many: float,
    large: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    for w in large:
        end = edges.length[w]
        cost, size, reach = np.full(end + 1, _COST_OF_A_BREAK), np.zeros(end + 1), np.zeros(end + 1, np.int64)
        for e in range(edges.first[w], edges.first[w + 1]):
            size[edges.tail[e] + 1] += is_fractional[e] / many
            reach[edges.tail[e] + 1] = edges.head[e]
            for node in range(edges.tail[e] + 1, edges.head[e] if flow[e] > 0 else 0):
                cost[node] += flow[e] * edges.counts[w]
        per_byte = 1 / _MANY_BYTES if end > LONGEST_IN_PATHS else _PER_BYTE / many
        for node in range(1, end + 1):
            size[node] += size[node - 1] + per_byte
            reach[node] = max(reach[node], reach[node - 1], node)
        before = _cheapest_breaks(cost, size, reach)
        while before[end]:
            end = before[end]
            out[starts[w] + end] = True


@kernel
def _cheapest_breaks(cost: np.ndarray, size: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """For each node, the break before it. A window's cost rises steeply with the difference in `size` of its ends.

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
    return before
