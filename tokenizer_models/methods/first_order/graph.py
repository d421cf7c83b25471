"""The active set as a graph, laid out for the iteration's kernel.

Its nodes are the ends of active edges, numbered through all pretokens. Each node but the first has a row. At some it
is flow conservation. At the others it is a *cover* row: the flow across the byte before the node is 1. Its multiplier
is the cost of the text since the cover before, so no multiplier has to travel along a long pretoken.
"""

from typing import NamedTuple

import numpy as np

from tokenizer_models.kernels import kernel, signed
from tokenizer_models.lattice.edges import BYTE
from tokenizer_models.methods.first_order.active_set import NO_FLOW, ActiveSet
from tokenizer_models.threads import in_threads, ranges

_EDGES_IN_A_BLOCK = 2048  # at least
_NODES_FOR_A_COVER = 4  # at most
_GREEDY_WEIGHT = 0.3  # of a greedy row, against the other rows of its pretoken


class Graph(NamedTuple):
    """Blocks are stretches of text that no edge leaves. Within one, its nodes are numbered from 0."""

    first_edge: np.ndarray  # of each block
    first_node: np.ndarray
    tail: np.ndarray  # for each edge
    head: np.ndarray
    token: np.ndarray  # among the active tokens; a byte edge has the number after theirs
    cost: np.ndarray
    flow_step: np.ndarray
    block_step: np.ndarray  # empty except under the greedy rule
    weight: np.ndarray  # for each node, that of the pretoken after it, in the fixed-point units of the loads
    is_cover: np.ndarray  # for each node, of the next node's row
    row_step: np.ndarray


def lay_out(
    active: ActiveSet, starts: np.ndarray, tokens: np.ndarray, unit: int, threads: int = 1
) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The graph; for each of the active `tokens`, the weight of its rows; and their loads, with the bytes' last."""
    node = np.zeros(starts[-1] + 1, np.int32)
    first_edge = _find_blocks(active, node)
    np.cumsum(node, out=node)
    edges, nodes = len(active.position), node[-1]
    first_node = np.append(node[active.position[first_edge[:-1]]], nodes)
    graph = Graph(
        first_edge,
        first_node,
        tail=np.empty(edges, np.uint32),
        head=np.empty(edges, np.uint32),
        token=np.empty(edges, np.uint32),
        cost=active.cost,
        flow_step=np.empty(edges, np.float32),
        block_step=np.empty(len(active.block), np.float32),
        weight=np.repeat((active.weight * unit).astype(np.float32), np.diff(node[starts])),
        is_cover=np.empty(nodes, np.uint8),
        row_step=np.empty(nodes, np.float32),
    )
    number = np.cumsum(np.append(tokens, True), dtype=np.int32) - 1

    def part(span: tuple[int, int]) -> np.ndarray:
        sums = np.zeros((2, number[BYTE] + 1), np.int64)
        _lay_out(active, node, number, graph, span, *sums, np.empty((4, np.diff(first_node).max() + 1), np.int32))
        return sums

    mass, load = np.sum(in_threads(part, ranges(first_edge, threads), threads), axis=0)
    return graph, mass[:-1].astype(float), load


@kernel
def _find_blocks(active: ActiveSet, is_node: np.ndarray) -> np.ndarray:
    """Mark the nodes after the first; return each block's first edge, and last the number of edges."""
    first = np.zeros(len(active.position) // _EDGES_IN_A_BLOCK + 2, np.int64)
    blocks, reached = 0, 0
    for e in range(len(active.position)):
        tail = active.position[e]
        head = tail + active.size[e] * (active.cost[e] < NO_FLOW)
        if e - first[blocks] >= _EDGES_IN_A_BLOCK and tail >= reached and tail > active.position[e - 1]:
            blocks += 1
            first[blocks] = e
        is_node[tail], is_node[head], reached = 1, 1, max(reached, head)
    is_node[0], first[blocks + 1] = 0, len(active.position)
    return first[: blocks + 2]


@kernel(allocates=False)
def _lay_out(
    active: ActiveSet,
    node: np.ndarray,
    number: np.ndarray,
    graph: Graph,
    span: tuple[int, int],
    mass: np.ndarray,
    load: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """In a range of blocks, choose the covers, and make each step the inverse of the weight of its row or column."""
    greedy = _GREEDY_WEIGHT if active.greedy else 0.0
    leaving, entering, covers, conserved = scratch[0], scratch[1], scratch[2], scratch[3]
    for b in range(*span):
        first, last, base = graph.first_edge[b], graph.first_edge[b + 1], graph.first_node[b]
        nodes = graph.first_node[b + 1] - base
        for n in range(nodes + 1):
            leaving[n], entering[n] = 0, 0
        for e in range(np.uint64(first), np.uint64(last)):
            is_open, at = active.cost[e] < NO_FLOW, np.uint32(active.position[e])
            i, j = np.uint32(node[at] - base), np.uint32(node[np.uint32(at + active.size[e] * is_open)] - base)
            t, weight, charge = np.uint32(number[active.token[e]]), graph.weight[base + i], active.use[e]
            graph.tail[e], graph.head[e], graph.token[e] = i, j, t
            if greedy:
                graph.block_step[e] = greedy * (active.token[e] != BYTE) / (leaving[i] + 1)
                charge -= active.block[e]
            mass[t] += np.int64(weight * (is_open + greedy)) + 1
            load[t] += np.int64(charge * weight)
            leaving[i] += is_open
            entering[j] += is_open
        crossing, since, covers[0], conserved[0] = 0, 0, 0, 0
        for n in range(1, nodes + 1):
            crossing += leaving[n - 1] - entering[n - 1]
            is_cover = signed((crossing == entering[n]) | (since + 1 >= _NODES_FOR_A_COVER))
            covers[n], conserved[n], since = covers[n - 1] + is_cover, 1 - is_cover, (since + 1) * (1 - is_cover)
            entries = is_cover * crossing + conserved[n] * (leaving[n] + entering[n])
            graph.is_cover[base + n - 1], graph.row_step[base + n - 1] = is_cover, np.float32(1) / max(1, entries)
            leaving[n - 1] = 0  # from here on, it counts the longer edges
        for k in range(last - first):
            back = np.uint64(last - 1 - k)
            i, j = graph.tail[back], graph.head[back]
            entries = covers[j] - covers[i] + conserved[i] + conserved[j] + (active.token[back] != BYTE)
            graph.flow_step[back] = 1 / max(1, entries + greedy * leaving[i])
            leaving[i] += 1
