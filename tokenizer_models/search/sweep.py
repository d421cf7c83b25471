"""The sweep: a bound and a fractional vocabulary on the whole lattice, from a first-order iteration.

Only edges that can matter are iterated. Between restarts, one exact pass over all edges gives the bound, and
wakes the tokens and edges that it has to charge for.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit

from tokenizer_models.lattice import Edges, Lattice
from tokenizer_models.proof.certificate import Certificate
from tokenizer_models.search.bound import Multipliers, appraise, safe_scale
from tokenizer_models.search.iteration import (
    GREEDY_WEIGHT,
    Graph,
    Point,
    Selection,
    step_pretokens,
    step_selection,
)
from tokenizer_models.search.workers import in_threads, ranges

P = dict(omega=1.0, cap=2.5, wake=0.8, slack=0.2, first=20, frac=0.25, warm=0,sleep=0.0, resetp=0, clip=50.0, gw=0.3)
_BLOCK_SIZE = 4096


@dataclass(frozen=True, eq=False)
class Relaxation:
    """Where the sweep stands at a restart."""

    certificate: Certificate
    x: np.ndarray  # for each candidate
    load: np.ndarray  # for each candidate, in tokens
    price: float  # of a slot
    iterations: int
    work: int  # edges and nodes visited so far


class Sweep:
    """The iteration's state. `advance` runs to the next restart."""

    def __init__(self, lattice: Lattice, greedy: bool, reduced: bool, threads: int = 1) -> None:
        self.lattice, self.greedy, self.reduced, self.threads = lattice, greedy, reduced, threads
        edges = lattice.edges
        self.flow = np.zeros(len(edges.token), np.float32)
        self.multipliers = Multipliers(np.zeros(len(edges.token)), np.zeros(len(edges.token) * greedy))
        self._first_node = np.concatenate([[0], np.cumsum(edges.length + 1)])
        self._byte_flow = np.zeros(self._first_node[-1] + 1, np.float32)
        self._potential = np.zeros(self._first_node[-1] + 1, np.float32)
        self.x = np.zeros(lattice.candidates)
        self.awake = np.zeros(lattice.candidates, np.bool_)
        self.work = 0

    def start(self, slots: int, selected: np.ndarray, price: float) -> Relaxation:
        """Begin at a vocabulary and a guess at the price of a slot; multipliers found earlier are kept."""
        fresh = not self.work
        self.slots, self.price, self.iterations = slots, price, 0
        self.awake |= selected | self.lattice.forced
        if fresh:
            self.x[:] = self.awake * P["warm"]
        relaxation = self._appraise()
        self._fresh = fresh
        return relaxation

    def advance(self, stop: Callable[[], bool] = lambda: False) -> Relaxation:
        edges, price = self.lattice.edges, max(self.price, 0.4 * self.lattice.edges.count.min())
        weight = np.minimum(edges.count, P["cap"] * price)
        cost = np.minimum(edges.count, P["clip"] * weight) / weight
        unit = safe_scale(edges)
        tokens = np.flatnonzero(self.awake)
        number = np.cumsum(self.awake, dtype=np.int32) - 1
        graph, z, chosen, mass, load = _awake_graph(
            edges, self._first_node, self._awake_edges, number, len(tokens), weight, cost, unit, self.flow,
            self.multipliers, self._byte_flow, self._potential, self._appraisal.steps, self._appraisal.scale, self._fresh, bool(P["resetp"]), P["gw"]
        )
        self._fresh = False
        anchor = Point(*(array.copy() for array in z))
        spans = ranges(graph.first_edge + graph.first_node // 3, self.threads)
        x = self.x[tokens]
        step = 1 / (P["omega"] * unit * np.maximum(mass, weight.min()))
        loads = np.zeros((len(spans), len(tokens)), np.int64)
        loads[0] = load
        s = Selection(x, x.copy(), np.empty_like(x), step, self.lattice.forced[tokens].astype(float), loads)
        length = max(P["first"], int(self.iterations * P["frac"]))
        for k in range(length):
            last = k == length - 1 or stop()
            pull, reflect = (0.0, 0.0) if last else (1 / (k + 2), 1.0)
            self.price = step_selection(s, self.slots, self.price * unit, pull, reflect) / unit
            steps = (P["omega"], pull, reflect)
            in_threads(
                lambda n: step_pretokens(graph, z, anchor, s.reflected, loads[n], spans[n], steps),
                range(len(spans)),
                self.threads,
            )
            self.iterations += 1
            self.work += len(chosen) + len(z.potential) // 3
            if last:
                break
        self.x[tokens] = x
        self.flow[chosen] = z.flow
        scale = np.repeat(weight, np.diff(np.searchsorted(chosen, edges.first)))
        self.multipliers.use[chosen] = z.use * scale
        if self.greedy:
            self.multipliers.block[chosen] = z.block * scale
        return self._appraise()

    def _appraise(self) -> Relaxation:
        certificate, found = appraise(self.lattice, self.slots, self.multipliers, self.awake, self.reduced, self.threads)
        load = found.load / found.scale
        woken = ~self.awake & (load > P["wake"] * self.price)
        self._appraisal = found
        if self.iterations and P["sleep"]:
            self.awake &= (self.x > 0) | (load > P["sleep"] * self.price)
        self._awake_edges = _wake(self.lattice.edges.token, self.awake, woken, self.flow, self.multipliers, found.use, found.slack, P["slack"])
        self.awake |= woken
        self.work += 3 * len(self.flow)
        return Relaxation(certificate, self.x.copy(), load, self.price, self.iterations, self.work)


@njit(cache=True, nogil=True)
def _wake(token, awake, woken, flow, multipliers, needed, slack, margin):
    chosen = np.empty(len(token), np.int64)
    size = 0
    greedy = len(multipliers.block) > 0
    for e in range(len(token)):
        t = token[e]
        if woken[t]:
            multipliers.use[e] = needed[e]
            keep = needed[e] > 0
        else:
            keep = awake[t] and (slack[e] < margin or flow[e] > 0 or multipliers.use[e] > 0 or (greedy and multipliers.block[e] > 0) or greedy)
        chosen[size] = e
        size += keep
    return chosen[:size]


@njit(cache=True, nogil=True)
def _awake_graph(edges, first_node, chosen, number, tokens, weight, cost, unit, flow, multipliers, byte_flow, potential, steps, scale, fresh, resetp, gw):
    size, nodes = len(chosen), first_node[-1]
    greedy = len(multipliers.block) > 0
    extra = size if greedy else 0
    g = Graph(
        np.zeros(len(weight) + 1, np.int64), np.zeros(len(weight) + 1, np.int64),
        np.empty(size, np.uint16), np.empty(size, np.uint16), np.empty(size, np.uint32),
        np.empty(extra, np.float32), np.empty(extra, np.float32),
        np.empty(nodes, np.float32), np.empty(nodes, np.float32), np.zeros(nodes, np.float32),
        np.empty(nodes, np.float32), np.empty(nodes, np.float32),
    )
    z = Point(np.empty(size, np.float32), np.empty(size, np.float32), np.empty(extra, np.float32), byte_flow, potential)
    mass, load = np.zeros(tokens), np.zeros(tokens, np.int64)
    degree, leaving = np.empty(4096, np.int64), np.empty(4096, np.int64)
    blocks, k = 0, 0
    for w in range(len(weight)):
        n0, length, m = first_node[w], edges.length[w], weight[w]
        degree[: length + 1] = 2
        degree[0], degree[length] = 1, 1
        leaving[: length + 1] = 0
        k0 = k
        while k < size and chosen[k] < edges.first[w + 1]:
            e = chosen[k]
            i, j, t = edges.tail[e], edges.head[e], number[edges.token[e]]
            g.tail[k], g.head[k], g.token[k] = n0 - g.first_node[blocks] + i, n0 - g.first_node[blocks] + j, t
            z.flow[k], z.use[k] = flow[e], multipliers.use[e] / m
            load[t] += np.int64(multipliers.use[e] * unit)
            degree[i] += 1
            degree[j] += 1
            leaving[i] += 1
            mass[t] += m
            if greedy:
                z.block[k] = multipliers.block[e] / m
                load[t] -= np.int64(multipliers.block[e] * unit)
                mass[t] += gw * m
                g.block_step[k] = gw / (leaving[i] + 1)
            k += 1
        for i in range(length + 1):
            g.cost[n0 + i], g.weight[n0 + i] = cost[w], m * unit
            g.byte_step[n0 + i] = 0 if i == length else 1 / (2 + gw * leaving[i] * greedy)
            g.potential_step[n0 + i] = 1 / degree[i]
        if greedy:
            for j in range(k0, k):
                i = edges.tail[chosen[j]]
                leaving[i] -= 1
                g.flow_step[j] = 1 / (3 + gw * leaving[i])
        g.supply[n0], g.supply[n0 + length] = -1, 1
        g.supply[n0], g.supply[n0 + length] = 1, -1
        if fresh or resetp:
            for i in range(length):
                potential[n0 + i + 1] = potential[n0 + i] + steps[n0 - w + i] / scale / edges.count[w] * cost[w]
        if k - g.first_edge[blocks] + first_node[w + 1] - g.first_node[blocks] > _BLOCK_SIZE or w == len(weight) - 1:
            blocks += 1
            g.first_edge[blocks], g.first_node[blocks] = k, first_node[w + 1]
    return Graph(g.first_edge[: blocks + 1], g.first_node[: blocks + 1], *g[2:]), z, chosen, mass, load
