"""The cutting-plane loop: solve, let each family add a Block, solve again warm."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, Self, TypeAlias

import numpy as np
import pyomo.core as pyo
from numpy.typing import ArrayLike
from pyomo.common.modeling import unique_component_name
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.expr.relational_expr import RelationalExpression

from solvers import backends
from solvers.branching import solve_integer
from solvers.compiler import Compiler
from solvers.cut_pool import Ageing, CutPool
from solvers.errors import BackendError
from solvers.garbage import paused_gc
from solvers.program import Program
from solvers.records import Solution, Stop
from solvers.session import seconds_allowed

Cuts: TypeAlias = pyo.Block | Iterable[RelationalExpression]
CutFamily: TypeAlias = Callable[[pyo.ConcreteModel], Cuts | None]  # it reads the solution from the model's variables


@dataclass(frozen=True)
class Round:
    """One solve, with the separation that led to it. The first is number 0 and has no cuts."""

    number: int
    solution: Solution
    bound: float  # the best so far
    rows: int
    cuts: Mapping[str, int]  # rows added, by family
    dropped: int
    restored: int
    solve_seconds: float
    separation_seconds: float


class CutManager:
    """A model on a backend, with cuts. Objectives, bounds and duals are those of `program`, a minimisation.

    A cut that is slack with a zero dual for `drop_after` rounds leaves the LP until it is violated again.
    The rounds have stalled when the last `stall_rounds` brought at most the share `stall_gain` of all
    that they gained. None switches either rule off. A `compiler` of the model saves compiling it again.
    """

    def __init__(
        self,
        model: pyo.ConcreteModel,
        backend: backends.BackendChoice = "highs",
        families: Iterable[CutFamily] | Mapping[str, CutFamily] = (),
        *,
        drop_after: int | None = 3,
        stall_rounds: int | None = 10,
        stall_gain: float = 1e-3,
        compiler: Compiler | None = None,
    ) -> None:
        if any(rounds is not None and rounds < 1 for rounds in (drop_after, stall_rounds)):
            raise BackendError("drop_after and stall_rounds must be at least 1, or None")
        self.model = model
        self.backend = backends.backend(backend)
        self.families = _named(families)
        self.stall_rounds, self.stall_gain = stall_rounds, stall_gain
        self.compiler = Compiler(model) if compiler is None else compiler.copy()
        self.session = self.backend.open(self.compiler.program)
        self.solution: Solution | None = None
        self.bound = -math.inf  # the best from any LP's duals
        self.status = "open"  # why the rounds ended
        self._pool = CutPool(self.program, Ageing(drop_after or sys.maxsize))
        self._blocks: list[pyo.Block] = []
        self._duals: np.ndarray | None = None  # of the last LP, kept in step with the rows

    @property
    def program(self) -> Program:
        return self.session.program

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the solver and take the Blocks off the model, whose variables keep their values."""
        self.session.close()
        while self._blocks:
            self.model.del_component(self._blocks.pop())

    def solve(self, *, integer: bool = False, **options: Any) -> Solution:
        """Solve with the cuts in place, and load the values into the model. See `Session.solve`.

        With `integer=True` it is `solve_integer`, on any backend.
        """
        solution = solve_integer(self.session, **options) if integer else self.session.solve(**options)
        if not integer:
            self.bound, self._duals = max(self.bound, solution.bound), solution.duals
        if solution.values is not None:
            self.compiler.load(solution.values)
        self.solution = solution
        return solution

    @paused_gc()
    def add(self, block: Cuts, *, droppable: bool = False) -> int:
        """Attach and compile a Block or a list of inequalities. Returns how many rows were new."""
        block = as_block(block)
        self.model.add_component(unique_component_name(self.model, f"cuts_{len(self._blocks)}"), block)
        self._blocks.append(block)
        try:
            return self._extend(block, droppable)
        except BackendError:
            self.model.del_component(self._blocks.pop())
            raise

    def set_bounds(self, variables: Iterable[VarData], lower: ArrayLike, upper: ArrayLike) -> None:
        """Change bounds in the solver, not in the model. `bound` starts anew."""
        self.session.set_bounds(self.compiler.columns(variables), lower, upper)
        self.bound = -math.inf

    def duals(self, constraints: Iterable[ConstraintData]) -> np.ndarray:
        """The last LP's duals, for a list or an indexed Constraint. Zero for a dropped or duplicate row."""
        if self._duals is None:
            raise BackendError("there are no duals: solve a feasible LP first")
        return np.append(self._duals, 0.0)[self.compiler.rows(constraints)]

    def values(self, variables: Iterable[VarData]) -> np.ndarray:
        """The last solution's values, for a list or an indexed Var. NaN for a variable added since."""
        if self.solution is None or self.solution.values is None:
            raise BackendError("there are no values: the last solve found none")
        values = self.solution.values
        return np.append(values, np.nan)[np.minimum(self.compiler.columns(variables), len(values))]

    def rounds(
        self,
        *,
        time_limit: float | None = None,
        stop: Stop | None = None,
        start: ArrayLike | None = None,
        start_duals: ArrayLike | None = None,
        tolerance: float | None = None,
        max_rounds: int | None = None,
    ) -> Iterator[Round]:
        """Yield after each solve, before separating. The caller may break out, `add` or `set_bounds`.

        `status` is then `no_cuts`, `stalled`, `round_limit`, or the status that cut a solve short.
        """
        deadline = time.monotonic() + seconds_allowed(time_limit)

        def halted() -> str | None:
            return "interrupted" if stop and stop() else "time_limit" if time.monotonic() >= deadline else None

        self.status = "open"
        bounds: list[float] = []
        cuts: dict[str, int] = {}
        dropped, restored, separation = 0, 0, 0.0
        for number in count():
            left = deadline - time.monotonic()
            solution = self.solve(time_limit=left, stop=stop, start=start, start_duals=start_duals, tolerance=tolerance)
            start = start_duals = None
            solved, values = self.program, solution.values
            bounds.append(self.bound)
            if solution.status not in ("optimal", "inexact", "limit") or values is None:
                self.status = solution.status
            elif solution.duals is not None:
                self._pool.age(solved, values, solution.duals)
            seconds = solution.seconds
            yield Round(number, solution, self.bound, solved.rows, cuts, dropped, restored, seconds, separation)
            if self.status != "open" or values is None:
                return
            if max_rounds is not None and number >= max_rounds:
                self.status = "round_limit"
            else:
                self.status = halted() or ("stalled" if self._stalled(bounds) else "open")
            if self.status != "open":
                return
            began, cuts, dropped, restored = time.monotonic(), {}, 0, 0
            if self.program.columns == solved.columns:  # else the caller's new variables need values first
                try:
                    restored, cuts = self._separate(values, halted)
                except KeyboardInterrupt:
                    self.status = "interrupted"
                    return
            self.status = halted() or ("no_cuts" if self.program is solved else "open")
            if self.status != "open":
                return
            dropped, separation = self._drop_stale(), time.monotonic() - began

    @paused_gc()
    def _separate(self, values: np.ndarray, halted: Callable[[], str | None]) -> tuple[int, dict[str, int]]:
        """Every family sees the same solution; their Blocks are added afterwards, in order."""
        self.compiler.load(values)
        found = {name: None if halted() else family(self.model) for name, family in self.families.items()}
        recalled = self._pool.recall(values)
        for constraint in recalled:
            constraint.activate()
        restored = self._extend(recalled, droppable=True) if recalled else 0
        cuts = dict.fromkeys(found, 0)
        for name, block in found.items():
            if block is not None and not (isinstance(block, list) and not block):
                try:
                    cuts[name] = self.add(block, droppable=True)
                except BackendError as error:
                    raise BackendError(f"cut family {name}: {error}") from None
        return restored, cuts

    def _extend(self, block: pyo.Block | list[ConstraintData], droppable: bool) -> int:
        first = self.program.rows
        extension = self.compiler.add(block)
        new = self._pool.admit(extension, droppable)
        self._forget(first + np.flatnonzero(~new))
        added = int(new.sum())
        if added or extension.columns:
            self.session.add(extension.only_rows(new))
        if self._duals is not None:
            self._duals = np.append(self._duals, np.zeros(added))
        return added

    def _drop_stale(self) -> int:
        rows = self._pool.retire(self.program, self.compiler.constraints)
        if len(rows):
            self._forget(rows)
            self.session.drop_rows(rows)
            self._duals = None if self._duals is None else np.delete(self._duals, rows)
        return len(rows)

    def _forget(self, rows: np.ndarray) -> None:
        for row in rows.tolist():
            self.compiler.constraints[row].deactivate()
        if len(rows):
            self.compiler.drop_rows(rows)

    def _stalled(self, bounds: list[float]) -> bool:
        if self.stall_rounds is None or len(bounds) <= self.stall_rounds:
            return False
        finite = [bound for bound in bounds if math.isfinite(bound)]
        if not finite:
            return True
        gain = bounds[-1] - bounds[-1 - self.stall_rounds]
        return gain <= max(self.stall_gain * (finite[-1] - finite[0]), 1e-9 * abs(finite[-1]))


def family_name(family: CutFamily) -> str:
    return getattr(family, "name", None) or getattr(family, "__name__", type(family).__name__)


def _named(families: Iterable[CutFamily] | Mapping[str, CutFamily]) -> dict[str, CutFamily]:
    named = dict(families) if isinstance(families, Mapping) else {}
    for family in () if isinstance(families, Mapping) else families:
        name = family_name(family)
        named[f"{name}_{len(named)}" if name in named else name] = family
    for family in named.values():
        if not callable(family):
            raise BackendError(f"a cut family is a function from the model to a Block, not {family!r}")
    return named


def as_block(cuts: Cuts) -> pyo.Block:
    """What a cut family returns, as a Block that is not yet part of a model."""
    if isinstance(cuts, pyo.Block):
        if cuts.parent_block() is not None:
            raise BackendError(f"the Block must be new, and {cuts.name} is already part of a model")
        return cuts
    if not isinstance(cuts, list | tuple | Iterator):
        raise BackendError(f"expected a Block or a list of inequalities, not {type(cuts).__name__}")
    block = pyo.Block(concrete=True)
    block.rows = pyo.ConstraintList()
    for cut in cuts:
        if not (hasattr(cut, "is_expression_type") and cut.is_expression_type() and cut.is_logical_type()):
            raise BackendError(f"expected an inequality in the model's variables, not {cut}")
        block.rows.add(cut)
    return block
