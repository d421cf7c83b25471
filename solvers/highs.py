"""HiGHS: simplex, interior-point and first-order methods for LPs, and branch-and-cut."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.engine import Engine
from solvers.errors import BackendError
from solvers.program import Extension
from solvers.records import Outcome, Request, Status
from solvers.worker import WorkerBackend

FIRST_ORDER = ("pdlp", "hipdlp")
INTERIOR_POINT = ("ipm", "ipx", "hipo")
TOLERANCE = 1e-8
FIRST_ORDER_STEPS = 500_000  # hipdlp would run for ever on an infeasible LP
STATUSES: dict[str, Status] = {
    "kOptimal": "optimal",
    "kInfeasible": "infeasible",
    "kUnbounded": "unbounded",
    "kUnboundedOrInfeasible": "unbounded",
    "kTimeLimit": "time_limit",
    "kInterrupt": "interrupted",
    "kHighsInterrupt": "interrupted",
    "kIterationLimit": "limit",
    "kSolutionLimit": "limit",
    "kObjectiveBound": "limit",
    "kObjectiveTarget": "limit",
    "kUnknown": "inexact",
}


class HighsEngine(Engine):
    """The LP lives on between solves, with its basis. Each integer solve has an object of its own."""

    def __init__(self, options: Mapping[str, Any], threads: int) -> None:
        import highspy

        self.options, self.threads = options, threads
        self.library = highspy
        self.lp: Any = None
        highspy.Highs.resetGlobalScheduler(True)  # the process's thread pool keeps its first size
        self._configured()

    def _configured(self) -> Any:
        highs = self.library.Highs()
        highs.setOptionValue("output_flag", False)
        for name, value in {"threads": self.threads, **self.options}.items():
            if highs.getOptionType(name)[0].name == "kError":
                raise BackendError(f"there is no option {name!r}")
            if isinstance(value, dict | list) or highs.setOptionValue(name, value).name == "kError":
                raise BackendError(f"option {name!r} cannot be {value!r}")
        return highs

    def loaded(self, integer: bool) -> Any:
        highs, p, matrix = self._configured(), self.program, self.program.matrix
        row_wise, minimise = 2, 1
        _check(
            highs.passModel(
                *(p.columns, p.rows, p.nonzeros, row_wise, minimise, p.offset),
                *(p.cost, p.lower, p.upper, p.row_lower, p.row_upper),
                *(matrix.indptr, matrix.indices, matrix.data, (p.integer & integer).astype(np.int32)),
            ),
            "the model, in which some number may be too large",
        )
        return highs

    def add(self, extension: Extension) -> None:
        super().add(extension)
        if self.lp is not None:
            e, matrix = extension, extension.matrix
            starts, nothing = np.zeros(e.columns, np.int32), np.zeros(0, np.int32)
            _check(self.lp.addCols(e.columns, e.cost, e.lower, e.upper, 0, starts, nothing, []), "columns")
            entries = (e.nonzeros, matrix.indptr[:-1], matrix.indices, matrix.data)
            _check(self.lp.addRows(e.rows, e.row_lower, e.row_upper, *entries), "the new rows")

    def drop_rows(self, rows: np.ndarray) -> None:
        super().drop_rows(rows)
        if self.lp is not None:
            _check(self.lp.deleteRows(len(rows), rows), "to drop rows")

    def set_bounds(self, columns: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        super().set_bounds(columns, lower, upper)
        if self.lp is not None:
            _check(self.lp.changeColsBounds(len(columns), columns, lower, upper), "the new bounds")

    def solve(self, request: Request) -> Outcome:
        return self._solve_integer(request) if request.integer else self._solve_linear(request)

    def _solve_linear(self, request: Request) -> Outcome:
        method, deadline = self.options.get("solver"), time.monotonic() + request.time_limit
        if self.lp is None or method in FIRST_ORDER + INTERIOR_POINT:
            self.lp = self.loaded(integer=False)
            for event in (self.lp.cbSimplexInterrupt, self.lp.cbIpmInterrupt, self.lp.cbPdlpInterrupt):
                event.subscribe(self._poll)
        highs = self.lp
        if method in FIRST_ORDER:
            self._default(highs, "kkt_tolerance", request.tolerance or TOLERANCE)
            self._default(highs, "presolve", "off")  # it would discard a start, and a point cut short
            self._default(highs, "pdlp_iteration_limit", FIRST_ORDER_STEPS)
            if request.start is not None or request.start_duals is not None:
                self._set_start(highs, request.start, request.start_duals)
        status, iterations = self._run(highs, request), _iterations(highs)
        gave_up = status == "limit" and method in FIRST_ORDER and "pdlp_iteration_limit" not in self.options
        if status in ("infeasible", "unbounded") or gave_up:
            ray = self._ray(replace(request, time_limit=max(deadline - time.monotonic(), 1e-3)))
            if ray is not None or not gave_up:
                return Outcome(status if ray is None else "infeasible", ray=ray, iterations=iterations)
        solution = highs.getSolution()
        values = np.array(solution.col_value) if solution.value_valid else None
        duals = np.array(solution.row_dual) if solution.dual_valid else None
        return Outcome(status, values, duals, iterations=iterations)

    def _ray(self, request: Request) -> np.ndarray | None:
        """Multipliers that show the LP to be infeasible, if it is. Only the simplex method finds them."""
        highs, columns = self.lp, self.program.columns
        if not highs.getDualRayExist()[1]:
            highs = self.loaded(integer=False)
            highs.setOptionValue("solver", "simplex")
            highs.setOptionValue("presolve", "off")
            highs.changeColsCost(columns, np.arange(columns, dtype=np.int32), np.zeros(columns))
            if self._run(highs, request) != "infeasible":
                return None
        _, exists, ray = highs.getDualRay()
        return ray if exists else None

    def _solve_integer(self, request: Request) -> Outcome:
        highs = self.loaded(integer=True)
        highs.setOptionValue("solver", "choose")  # that option names a method for LPs
        self._default(highs, "mip_rel_gap", request.gap)
        self._default(highs, "mip_abs_gap", request.absolute_gap)
        if request.node_limit is not None:
            self._default(highs, "mip_max_nodes", min(request.node_limit, self.library.kHighsIInf))
        if request.start is not None:
            self._set_start(highs, request.start, None)
        reported = -math.inf

        def poll(event: Any) -> None:
            nonlocal reported
            if reported < event.data_out.mip_dual_bound < math.inf:
                reported = event.data_out.mip_dual_bound
                self.report(Outcome("interrupted", bound=reported))
            self._poll(event)

        highs.cbMipInterrupt.subscribe(poll)
        highs.cbMipImprovingSolution.subscribe(
            lambda event: self.report(Outcome("interrupted", np.array(event.data_out.mip_solution)))
        )
        status, info = self._run(highs, request), highs.getInfo()
        feasible = info.primal_solution_status == int(self.library.kSolutionStatusFeasible)
        values = np.array(highs.getSolution().col_value) if feasible else None
        bound = info.mip_dual_bound if info.valid else reported
        return Outcome(status, values, bound=bound, iterations=_iterations(highs), nodes=max(info.mip_node_count, 0))

    def _poll(self, event: Any) -> None:
        event.data_in.user_interrupt = self.stopped  # HiGHS never clears the flag itself

    def _default(self, highs: Any, name: str, value: Any) -> None:
        if name not in self.options:
            _check(highs.setOptionValue(name, value), f"{name} = {value}")

    def _set_start(self, highs: Any, values: np.ndarray | None, duals: np.ndarray | None) -> None:
        p, start = self.program, self.library.HighsSolution()
        start.col_value = np.clip(0.0, p.lower, p.upper) if values is None else values
        if duals is not None:
            start.row_dual = duals
        _check(highs.setSolution(start), "the start")

    def _run(self, highs: Any, request: Request) -> Status:
        limit = min(request.time_limit, float(self.options.get("time_limit", math.inf)))
        highs.setOptionValue("time_limit", highs.getRunTime() + limit)  # the clock runs on over solves
        highs.run()
        status = highs.getModelStatus()
        if status.name not in STATUSES:
            raise BackendError(f"the solve failed: {highs.modelStatusToString(status)}")
        return STATUSES[status.name]


def _iterations(highs: Any) -> int:
    """Of the last run, by all methods together. One that did not run may count -1."""
    info = highs.getInfo()
    return sum(max(getattr(info, f"{name}_iteration_count"), 0) for name in ("simplex", "ipm", "crossover", "pdlp"))


def _check(status: Any, what: str) -> None:
    if status.name == "kError":
        raise BackendError(f"the solver refused {what}")


class Highs(WorkerBackend):
    """`Highs({"solver": "hipdlp"})` picks the LP method: simplex (default), ipx, hipo, pdlp or hipdlp."""

    name = "highs"
    integer = node_limit = True
    seed_options = ("random_seed",)
    engine = HighsEngine

    @property
    def warm_start(self) -> bool:
        return self.options.get("solver") not in (*INTERIOR_POINT, "hipdlp")
