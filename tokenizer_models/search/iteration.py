"""One step of the sweep: a reflected Halpern primal-dual iteration on the flow model, with no matrix.

Everything in pretoken w is divided by its weight m_w, which is what makes the steps large.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64, njit, uint64

GREEDY_WEIGHT = 0.3


class Graph(NamedTuple):
    """The awake edges, on nodes numbered through all pretokens, cut into blocks that fit the cache."""

    first_edge: np.ndarray  # of each block
    first_node: np.ndarray
    tail: np.ndarray
    head: np.ndarray
    token: np.ndarray
    flow_step: np.ndarray  # for each edge, under the greedy rule only
    block_step: np.ndarray
    cost: np.ndarray  # for each node, of a token that starts there
    weight: np.ndarray  # m_w, in the fixed-point units of the loads
    supply: np.ndarray
    byte_step: np.ndarray  # zero at a pretoken's last node, which has no byte edge
    potential_step: np.ndarray


class Point(NamedTuple):
    flow: np.ndarray
    use: np.ndarray
    block: np.ndarray
    byte_flow: np.ndarray
    potential: np.ndarray


class Selection(NamedTuple):
    """The awake tokens' values, with what a step needs of them."""

    x: np.ndarray
    anchor: np.ndarray
    reflected: np.ndarray
    step: np.ndarray
    least: np.ndarray  # 1 for a forced token
    loads: np.ndarray  # one row for each thread, in fixed point


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _mix(new: float, old: float, anchor: float, pull: float, reflect: float) -> float:
    moved = new + reflect * (new - old)
    return moved + pull * (anchor - moved)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def step_selection(s: Selection, slots: int, price: float, pull: float, reflect: float) -> float:
    """Move x along the loads, at the price of a slot that keeps the budget; return that price."""
    x, step, least, target = s.x, s.step, s.least, s.reflected
    load = s.loads[0]
    for row in range(1, len(s.loads)):
        load += s.loads[row]
    for t in range(len(x)):
        target[t] = x[t] + step[t] * load[t]
    s.loads[:] = 0
    low, high = -1.0, np.float64(2**62)
    for _ in range(80):
        used, slope = 0.0, 0.0
        for t in range(len(x)):
            value = target[t] - step[t] * price
            used += min(1.0, max(least[t], value))
            slope += step[t] if (least[t] < value) & (value < 1.0) else 0.0
        if abs(used - slots) < 1e-4 or (price == 0 and used < slots):
            break
        low, high = (price, high) if used > slots else (low, price)
        newton = max(0.0, price + (used - slots) / slope) if slope > 0 else -1.0
        price = newton if low < newton < high else max(0.0, min((low + high) / 2, 2 * price + 1))
    for t in range(len(x)):
        new = min(1.0, max(least[t], target[t] - step[t] * price))
        target[t] = 2 * new - x[t]
        x[t] = _mix(new, x[t], s.anchor[t], pull, reflect)
    return price


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def step_pretokens(
    graph: Graph,
    z: Point,
    anchor: Point,
    reflected: np.ndarray,
    load: np.ndarray,
    span: tuple[int, int],
    steps: tuple[float, float, float],
) -> None:
    """Move flows, multipliers and potentials in a range of blocks, and add up the new loads."""
    omega, pull, reflect = float32(steps[0]), float32(steps[1]), float32(steps[2])
    zero, one, two, flow_step, use_step = float32(0), float32(1), float32(2), float32(1 / 3), omega / float32(2)
    primal, greedy = one / omega, len(z.block) > 0
    most = np.diff(graph.first_node).max() + 1
    inflow, blocks, byte_bar = np.empty(most, np.float32), np.empty(most, np.float32), np.zeros(most, np.float32)
    flow_bar = np.empty(np.diff(graph.first_edge).max(), np.float32)
    for b in range(*span):
        e0, e1, n0, n1 = graph.first_edge[b], graph.first_edge[b + 1], graph.first_node[b], graph.first_node[b + 1]
        tail, head, token = graph.tail[e0:e1], graph.head[e0:e1], graph.token[e0:e1]
        flow, use, flow0, use0 = z.flow[e0:e1], z.use[e0:e1], anchor.flow[e0:e1], anchor.use[e0:e1]
        block, block0, own_step = z.block[e0:e1], anchor.block[e0:e1], graph.flow_step[e0:e1]
        p, cost, weight = z.potential[n0 : n1 + 1], graph.cost[n0:n1], graph.weight[n0:n1]
        inflow[: n1 - n0], blocks[: n1 - n0] = graph.supply[n0:n1], zero
        for k in range(e1 - e0):
            e = uint64(e1 - e0 - 1 - k)
            i, j, t, f, u = tail[e], head[e], token[e], flow[e], use[e]
            reduced = cost[i] + u + (p[i] - p[j])
            if greedy:
                new_f = max(zero, f - primal * own_step[e] * (reduced + blocks[i]))
                blocks[i] += block[e]
                flow_bar[e] = two * new_f - f
            else:
                new_f = max(zero, f - primal * flow_step * reduced)
            bar = two * new_f - f
            inflow[i] -= bar
            inflow[j] += bar
            u = _mix(max(zero, u + use_step * (bar - float32(reflected[t]))), u, use0[e], pull, reflect)
            flow[e], use[e] = _mix(new_f, f, flow0[e], pull, reflect), u
            load[t] += int64(u * weight[i])
        g, g0, byte_step, bars = z.byte_flow[n0:n1], anchor.byte_flow[n0:n1], graph.byte_step[n0:n1], byte_bar[1:]
        for n in range(n1 - n0):
            new_g = max(zero, g[n] - primal * byte_step[n] * (cost[n] + blocks[n] + (p[n] - p[n + 1])))
            bars[n] = two * new_g - g[n]
            g[n] = _mix(new_g, g[n], g0[n], pull, reflect)
        p0, potential_step = anchor.potential[n0:n1], graph.potential_step[n0:n1]
        for n in range(n1 - n0):
            new_p = p[n] - omega * potential_step[n] * (inflow[n] + byte_bar[n] - bars[n])
            p[n] = _mix(new_p, p[n], p0[n], pull, reflect)
        if greedy:
            blocks[: n1 - n0], block_step = bars[: n1 - n0], graph.block_step[e0:e1]  # now the shorter flow
            for e in range(e1 - e0):
                i, t, v = tail[e], token[e], block[e]
                new_v = max(zero, v + omega * block_step[e] * (float32(reflected[t]) + blocks[i] - one))
                blocks[i] += flow_bar[e]
                block[e] = _mix(new_v, v, block0[e], pull, reflect)
                load[t] -= int64(block[e] * weight[i])
