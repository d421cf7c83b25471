"""The sweep: a bound and a fractional vocabulary on the whole lattice, from a first-order iteration.

Only edges that can matter are iterated. At each restart one exact pass over all edges gives the bound, and the
tokens and edges that it had to charge for join the active set.
"""

import copy
from dataclasses import dataclass

import numpy as np

from tokenizer_models.lattice import Lattice
from tokenizer_models.lattice.side_rows import SideRows
from tokenizer_models.methods.first_order.active_set import ActiveSet, Choice, next_active_set
from tokenizer_models.methods.first_order.bound import (
    Paths,
    cheapest_paths,
    edge_multipliers,
    largest_loads,
    lattice_scale,
    token_prices,
)
from tokenizer_models.methods.first_order.graph import lay_out
from tokenizer_models.methods.first_order.iteration import Point, Selection, step_blocks, step_selection
from tokenizer_models.methods.first_order.side_coupling import SideCoupling
from tokenizer_models.proof.certificate import Certificate
from tokenizer_models.threads import Stop, Stopped, in_threads, never, ranges

_HEAVIEST = 2.5  # a pretoken's weight is its count, up to this many typical loads
_JOINING_MARGIN = 0.2  # a token joins once its load is within this many typical loads of the price
_MOST_JOINING = 2, 4000  # at one restart: for each slot, or in all if that is more. Rivals' loads then fall
_LIGHTER = 0.7  # all weights are multiplied by this
_NEARLY_CHEAPEST = 0.3, 2.5  # the slack of an active edge, in tokens: without, and with, side rows on edges
_SHORTEST_RUN = 20
_FIRST_RUNS = {0: 5, 5: 15}  # by the steps so far. At first the bound lacks tokens that have yet to join, not steps
_BYTES_IN_A_MOMENT = 1 << 23  # an exact pass over no more is finished even after a stop


@dataclass(frozen=True, eq=False)
class Relaxation:
    """Where the sweep stands at a restart."""

    certificate: Certificate  # with side rows, it holds under the costs that their multipliers give
    bound: float  # before rounding up
    total: int  # the cheapest paths less the largest loads, in the certificate's units
    x: np.ndarray  # for each candidate
    load: np.ndarray  # for each candidate, less its cost under the side rows
    price: float  # of a slot
    typical_load: float  # of a fractional token; without side rows, the price
    side_multipliers: np.ndarray
    iterations: int


class Sweep:
    """The iteration's state. `start` sets the budget, and `advance` runs to the next restart."""

    def __init__(self, lattice: Lattice, threads: int = 1, side: SideRows | None = None) -> None:
        self.lattice, self.threads = lattice, threads
        self.fixed = lattice.forced.astype(np.int8) if side is None else side.fixed | lattice.forced
        self._side = None if side is None else SideCoupling(side, lattice)
        self._active = ActiveSet.blank(np.ones(len(lattice.counts)), 0, lattice.excludes_longer)
        self._x = (self.fixed > 0).astype(float)
        self._is_active = self.fixed > 0
        self._weighed_at = 0.0
        self._paths: Paths | None = None  # of the last restart, until the iteration has moved on from them

    def start(self, slots: int, likely: np.ndarray, price: float, stop: Stop = never) -> Relaxation:
        """Begin with some likely tokens and a guess at the price. What an earlier budget found is kept."""
        self._slots, self._price, self._iterations = slots, float(price), 0
        self._activate(likely)
        self._restart(stop)
        return self._last

    def advance(self, stop: Stop = never) -> Relaxation:
        """Run to the next restart. After a `stop` on a large lattice, that is the last one again."""
        hurry = stop if self.lattice.starts[-1] > _BYTES_IN_A_MOMENT else never
        try:
            paths, self._paths = self._paths or self._restart(hurry), None
            self._choose_active_set(paths, hurry)
            self._iterate(paths, stop)
            self._restart(hurry)
        except Stopped:
            self._paths = None
        return self._last

    def fix(self, tokens: np.ndarray, values: np.ndarray | int) -> None:
        """Fix candidates in (1) or out (-1), or free them (0). Later bounds hold only where they are so."""
        self.fixed[tokens] = values
        self._x[self.fixed != 0] = self.fixed[self.fixed != 0] > 0
        self._active = self._active.keeping(np.append(self.fixed >= 0, True)[self._active.token])
        self._activate(self.fixed > 0)
        self._paths = None

    def copy(self) -> "Sweep":
        """A sweep that goes on from here by itself, on the same lattice."""
        shared = self.lattice, self._chains, self._last, self._paths, self._side and self._side.rows
        return copy.deepcopy(self, {id(each): each for each in shared})

    def plain_certificate(self) -> Certificate:
        """What the present charges prove without the side rows, and with only the forced tokens fixed."""
        lattice, paths = self.lattice, self._plain_paths()
        return paths.certificate(paths.cost - largest_loads(paths.load, self._slots, lattice.forced), lattice.reduced)

    def all_multipliers(self) -> tuple[np.ndarray, np.ndarray]:
        """The charges and blocks of `plain_certificate`, in tokens, on each of the lattice's listed edges."""
        return edge_multipliers(self.lattice.edges, self._active, self._plain_paths())

    @property
    def flow(self) -> np.ndarray:
        """The flow on each of the lattice's listed edges."""
        edges = self.lattice.edges
        return np.append(self._active.flow, 0)[self._active.find(edges.position, edges.head - edges.tail)]

    def _plain_paths(self) -> Paths:
        prices = token_prices(self.lattice, self._active)
        return cheapest_paths(self.lattice, self._chains, self._active, prices, never, self.threads)

    def _activate(self, tokens: np.ndarray) -> None:
        self._is_active = (self._is_active | tokens | (self._side.on_spans if self._side else False)) & (
            self.fixed >= 0
        )
        self._chains = self.lattice.chains.only(self._is_active)

    def _restart(self, stop: Stop) -> Paths:
        """Bound the whole lattice at the present multipliers."""
        lattice, side, x = self.lattice, self._side, self._x
        if side is None:
            prices, token_costs, constant = token_prices(lattice, self._active), np.zeros(1, np.int64), 0.0
        else:
            self._active = side.with_spans(self._active, self._is_active)
            prices, token_costs, constant = side.prices(self._active)
        paths = cheapest_paths(lattice, self._chains, self._active, prices, stop, self.threads)
        load, typical_load = paths.load - token_costs, self._price
        if side is not None and (fractional := (x > 0.05) & (x < 0.95)).any():
            typical_load = max(typical_load, float(np.median(paths.load[fractional])) / prices.scale)
        total = paths.cost - largest_loads(load, self._slots, self.fixed > 0, self.fixed < 0)
        self._last = Relaxation(
            certificate=paths.certificate(total, lattice.reduced),
            bound=(total + constant) / prices.scale,
            total=total,
            x=x.copy(),
            load=load / prices.scale,
            price=self._price,
            typical_load=typical_load,
            side_multipliers=np.zeros(0) if side is None else side.block.multipliers.copy(),
            iterations=self._iterations,
        )
        self._paths = paths
        return paths

    def _choose_active_set(self, paths: Paths, stop: Stop) -> None:
        """Let tokens join, weigh the pretokens, and list the edges to iterate on."""
        last, side, old = self._last, self._side, self._active
        joining = ~self._is_active & (last.load > last.price - _JOINING_MARGIN * last.typical_load)
        if joining.sum() > (most := max(_MOST_JOINING[0] * self._slots, _MOST_JOINING[1])):
            joining &= last.load >= np.partition(last.load[joining], -most)[-most]
        self._activate(joining)
        sizes, weight = paths.prices.size, old.weight
        heaviest = max(_HEAVIEST * last.typical_load, sizes.min())
        if side is not None or not 0.7 < self._weighed_at / heaviest < 1.4:
            weight, self._weighed_at = _LIGHTER * np.minimum(sizes, heaviest), heaviest
        slack = _NEARLY_CHEAPEST[side is not None and len(side.rows.spans) > 0]
        choice = Choice(weight, slack, recharged=joining | (self._x == 0), joining=joining)
        self._active = next_active_set(self._chains, old, paths.prices, paths.potentials, choice, stop, self.threads)
        if side is not None:
            self._active = side.with_spans(self._active, self._is_active, paths)

    def _iterate(self, paths: Paths, stop: Stop) -> None:
        """Each step is pulled back to the anchor, ever less; the last is a plain step, to restart from."""
        active, side, tokens = self._active, self._side, np.flatnonzero(self._is_active)
        unit = lattice_scale(self.lattice, paths.prices.size, active) if side is None else side.unit(active)
        graph, mass, load = lay_out(active, self.lattice.starts, self._is_active, unit, self.threads)
        if side is not None:
            mass += unit * side.restart(active, paths, tokens, self._last.typical_load, graph.flow_step)
        z, node_rows = Point(active.flow, active.use, active.block), np.zeros(len(graph.weight), np.float32)
        anchor, spans = Point(*(array.copy() for array in z)), ranges(graph.first_edge, self.threads)
        loads = np.zeros((len(spans), len(load)), np.int64)
        loads[0] = load
        x, step = self._x[tokens], 1 / np.maximum(mass, active.weight.min() * unit)
        selection = Selection(x, x.copy(), np.append(x, 1e6), step, (self.fixed[tokens] > 0).astype(float), loads)
        length, price = max(_SHORTEST_RUN, self._iterations // 4), self._price * unit
        if side is None and self.lattice.candidates > _MOST_JOINING[1]:
            length = _FIRST_RUNS.get(self._iterations, length)

        def step_part(part: int) -> None:
            step_blocks(graph, z, anchor, node_rows, selection.reflected, loads[part], spans[part], mixture)

        for k in range(length):
            last = k == length - 1 or stop()
            mixture = (0.0, 0.0) if last else (1 / (k + 2), 1.0)
            if side is not None:
                loads[0, :-1] -= (side.shift_costs() * unit).astype(np.int64)
            price = step_selection(selection, self._slots, price, *mixture)
            in_threads(step_part, range(len(spans)), self.threads)
            if side is not None:
                side.step(selection.reflected[:-1], *mixture)
            self._iterations += 1
            if last:
                break
        self._x[tokens], self._price = x, price / unit
