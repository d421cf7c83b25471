"""Integer programs on any backend: by its own solver, or by best-first branch-and-bound over its LPs."""

import heapq
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from solvers.errors import BackendError
from solvers.program import Program
from solvers.records import Solution, Status, Stop
from solvers.session import FEASIBILITY, Session, abilities, gap_is_closed, seconds_allowed

Heuristic = Callable[[np.ndarray], ArrayLike | None]  # from a node's LP values to a feasible point
FRACTIONAL = 1e-5


@dataclass(frozen=True, order=True)
class _Node:
    bound: float
    order: int  # among equal bounds, the newest first
    changes: tuple[tuple[int, float, float], ...] = field(compare=False)  # column, lower, upper


class _Search:
    def __init__(self, program: Program, gap: float, absolute_gap: float, integral: bool) -> None:
        self.program = program
        self.gap, self.absolute_gap, self.integral = gap, absolute_gap, integral
        self.columns = np.flatnonzero(program.integer)
        self.values: np.ndarray | None = None
        self.objective = math.inf
        self.leaf_bound = math.inf  # the least bound among the nodes that were not split
        self.orders = count(0, -1)
        self.nodes = [_Node(-math.inf, next(self.orders), ())]
        self.gains = np.ones((program.columns, 2))  # bound gained per unit moved down and up, summed
        self.tries = np.ones((program.columns, 2))
        self.moves: dict[int, tuple[int, int, float, float]] = {}  # node: column, side, distance, LP bound

    def offer(self, point: ArrayLike | None) -> None:
        """Keep a point that is feasible, once its integer variables are rounded, and better."""
        if point is None:
            return
        x = np.asarray(point, dtype=np.float64)
        if x.shape != (self.program.columns,):
            raise BackendError(f"a start or heuristic must give {self.program.columns} values")
        x = np.where(self.program.integer, np.round(x), x) + 0.0
        if self.program.objective(x) < self.objective and self.program.violation(x) <= FEASIBILITY:
            self.values, self.objective = x, self.program.objective(x)

    def rounded_up(self, bound: float) -> float:
        return float(math.ceil(bound)) if self.integral and math.isfinite(bound) else bound

    def closes(self, bound: float) -> bool:
        if self.values is None:
            return bound == math.inf
        return gap_is_closed(self.objective, self.rounded_up(bound), self.gap, self.absolute_gap)

    def box(self, node: _Node) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = np.ceil(self.program.lower), np.floor(self.program.upper)
        for column, low, high in node.changes:
            lower[column], upper[column] = low, high
        return lower[self.columns], upper[self.columns]

    def learn(self, node: _Node, bound: float) -> None:
        """Update the pseudo-costs."""
        if node.order in self.moves:
            column, side, distance, before = self.moves.pop(node.order)
            if math.isfinite(bound - before):
                self.gains[column, side] += max(bound - before, 0.0) / max(distance, 0.01)
                self.tries[column, side] += 1

    def split(self, node: _Node, bound: float, values: np.ndarray | None) -> bool:
        """Branch on the most promising fractional variable, or failing that on any that is still free."""
        lower, upper = self.box(node)
        x = np.clip(0.0, lower, upper) if values is None else values[self.columns]
        free = lower < upper
        fractional = free & (np.abs(x - np.round(x)) > FRACTIONAL)
        free &= np.isfinite(upper - lower)
        if not (fractional.any() or free.any()):
            return False
        down = np.minimum(np.floor(x), upper - 1)
        distances = np.column_stack([x - down, down + 1 - x])
        scores = (distances * (self.gains / self.tries)[self.columns]).prod(axis=1)
        at = int(np.where(fractional if fractional.any() else free, scores, -1.0).argmax())
        column, ranges = int(self.columns[at]), [(lower[at], down[at]), (down[at] + 1, upper[at])]
        for side in np.argsort(-distances[at]).tolist():
            child = _Node(bound, next(self.orders), (*node.changes, (column, ranges[side][0], ranges[side][1])))
            self.moves[child.order] = (column, side, distances[at, side], bound)
            heapq.heappush(self.nodes, child)
        return True


def solve_integer(
    session: Session,
    *,
    time_limit: float | None = None,
    gap: float = 0.0,
    absolute_gap: float = 0.0,
    node_limit: int | None = None,
    start: ArrayLike | None = None,
    start_duals: ArrayLike | None = None,
    tolerance: float | None = None,
    stop: Stop | None = None,
) -> Solution:
    """Solve by the backend's own integer solver if it has one, and else by `branch_and_bound`.

    `node_limit` caps the work where that can be done: an integer solver that declares no such limit runs without.
    """
    can = abilities(session.backend)
    solve: Callable[..., Solution]
    if not session.program.integer.any():
        solve, node_limit = session.solve, None
    elif can.integer:
        solve, node_limit = partial(session.solve, integer=True), node_limit if can.node_limit else None
    else:
        solve = partial(branch_and_bound, session)
    return solve(
        time_limit=time_limit,
        gap=gap,
        absolute_gap=absolute_gap,
        node_limit=node_limit,
        start=start,
        start_duals=start_duals,
        tolerance=tolerance,
        stop=stop,
    )


def branch_and_bound(
    session: Session,
    *,
    time_limit: float | None = None,
    gap: float = 0.0,
    absolute_gap: float = 0.0,
    start: ArrayLike | None = None,
    start_duals: ArrayLike | None = None,
    tolerance: float | None = None,
    stop: Stop | None = None,
    heuristic: Heuristic | None = None,
    integral_objective: bool = False,
    node_limit: int | None = None,
) -> Solution:
    """Solve the session's integer program by LPs, pruning on safe bounds alone. Its bounds are as before on return.

    `integral_objective` promises that the optimum is a whole number, so that bounds round up.
    The status is `inexact` if the tree ends with a gap that the LPs were too coarse to close.
    """
    began, program = time.monotonic(), session.program
    deadline = began + seconds_allowed(time_limit)
    search = _Search(program, gap, absolute_gap, integral_objective or _has_integral_objective(program))
    search.offer(start)
    status: Status | None = None
    solves, iterations, held = 0, 0, math.inf  # `held` is the bound of the node in hand
    try:
        while search.nodes and not search.closes(search.nodes[0].bound) and status is None:
            if node_limit is not None and solves >= node_limit:
                status = "limit"
                break
            held = search.nodes[0].bound
            node = heapq.heappop(search.nodes)
            session.set_bounds(search.columns, *search.box(node))
            left = deadline - time.monotonic()
            lp = session.solve(time_limit=left, start_duals=start_duals, tolerance=tolerance, stop=stop)
            solves, start_duals, held = solves + 1, None, max(node.bound, lp.bound)
            iterations += lp.iterations or 0
            search.learn(node, lp.bound)
            search.offer(lp.values)
            if lp.status in ("time_limit", "interrupted", "unbounded"):
                status = lp.status
            elif heuristic is not None and lp.values is not None and not search.closes(held):
                search.offer(heuristic(lp.values))
            if status is not None or search.closes(held) or not search.split(node, held, lp.values):
                search.leaf_bound = min(search.leaf_bound, held)
            held = math.inf
    except KeyboardInterrupt:
        status = "interrupted"
    finally:
        session.set_bounds(search.columns, program.lower[search.columns], program.upper[search.columns])
    bound = search.rounded_up(min(held, search.leaf_bound, *(node.bound for node in search.nodes[:1])))
    if status is None:
        status = "infeasible" if search.values is None else "optimal"
        status = status if search.closes(bound) else "inexact"
    bound, seconds = min(bound, search.objective), time.monotonic() - began
    return Solution(status, search.values, None, search.objective, bound, seconds, iterations, solves)


def _has_integral_objective(program: Program) -> bool:
    whole = program.integer & (program.cost == np.round(program.cost))
    return bool((whole | (program.cost == 0)).all()) and float(program.offset).is_integer()
