"""SCIP: its LP interface (SoPlex's simplex) for LPs, and its branch-and-cut for integer programs."""

import math
import time
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from solvers.engine import Engine
from solvers.errors import BackendError
from solvers.program import Extension, Program
from solvers.records import Outcome, Request, Status
from solvers.worker import WorkerBackend

# SoPlex cannot be interrupted, so it runs in slices. They are counted in pivots, to stay deterministic.
PIVOTS_PER_SLICE = 2000
MOST_THREADS = 64
LP_PARAMETERS = {
    "numerics/feastol": "FEASTOL",
    "numerics/dualfeastol": "DUALFEASTOL",
    "lp/scaling": "SCALING",
    "lp/pricing": "PRICING",
    "lp/solutionpolishing": "POLISHING",
    "randomization/lpseed": "RANDOMSEED",
}
PRICING_RULES = "lafpsqd"  # the letters of lp/pricing, in the order of the LP interface's numbers
STATUSES: dict[str, Status] = {
    "optimal": "optimal",
    "gaplimit": "optimal",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "inforunbd": "unbounded",
    "timelimit": "time_limit",
    "userinterrupt": "interrupted",
}


class ScipEngine(Engine):
    def __init__(self, options: Mapping[str, Any], threads: int) -> None:
        import pyscipopt

        self.options, self.threads = options, threads
        self.library = pyscipopt
        self.lp: Any = None
        self.running: Any = None
        if options:
            self._configured({})

    def _configured(self, defaults: dict[str, Any]) -> Any:
        model = self.library.Model()
        model.hideOutput("display/verblevel" not in self.options)
        known = model.getParams() if self.options else {}
        for name, value in self.options.items():
            if name not in known:
                raise BackendError(f"there is no option {name!r}")
            is_cut_off = isinstance(known[name], int) and isinstance(value, float) and not value.is_integer()
            is_barrier = name in ("lp/initalgorithm", "lp/resolvealgorithm") and value in ("b", "c")  # SoPlex has none
            if isinstance(value, str) != isinstance(known[name], str) or is_cut_off or is_barrier:
                raise BackendError(f"option {name!r} cannot be {value!r}")
        for name, value in {"misc/catchctrlc": False, **defaults, **self.options}.items():
            try:
                model.setParam(name, value)
            except (ValueError, TypeError, OverflowError):
                raise BackendError(f"option {name!r} cannot be {value!r}") from None
        return model

    def _finite(self, bounds: np.ndarray) -> list[float]:
        return np.clip(bounds, -self.lp.infinity(), self.lp.infinity()).tolist()

    def _append(self, part: Program | Extension) -> None:
        if part.columns:
            empty: list[list[Any]] = [[]] * part.columns
            self.lp.addCols(empty, part.cost.tolist(), self._finite(part.lower), self._finite(part.upper))
        if part.rows:
            entries = list(zip(part.matrix.indices.tolist(), part.matrix.data.tolist(), strict=True))
            rows = [entries[start:end] for start, end in pairwise(part.matrix.indptr.tolist())]
            self.lp.addRows(rows, self._finite(part.row_lower), self._finite(part.row_upper))

    def add(self, extension: Extension) -> None:
        super().add(extension)
        if self.lp is not None:
            self._append(extension)

    def drop_rows(self, rows: np.ndarray) -> None:
        super().drop_rows(rows)
        if self.lp is not None and len(rows):
            for run in reversed(np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)):
                self.lp.delRows(int(run[0]), int(run[-1]))

    def set_bounds(self, columns: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        super().set_bounds(columns, lower, upper)
        if self.lp is not None:
            for change in zip(columns.tolist(), self._finite(lower), self._finite(upper), strict=True):
                self.lp.chgBound(*change)

    def interrupt(self) -> None:
        super().interrupt()
        if (model := self.running) is not None and model.getStageName() in ("PRESOLVING", "SOLVING"):
            model.interruptSolve()

    def solve(self, request: Request) -> Outcome:
        deadline = time.monotonic() + min(request.time_limit, self.options.get("limits/time", 1e19))
        return self._solve_integer(request, deadline) if request.integer else self._solve_linear(deadline)

    def _open_lp(self) -> None:
        self.lp, names = self.library.LP(), self.library.SCIP_LPPARAM
        self.lp.setIntParam(names.PRESOLVING, 0)  # with it, a slice would leave no basis for the next
        for option, value in {"numerics/feastol": 1e-7, "numerics/dualfeastol": 1e-8, **self.options}.items():
            if option in LP_PARAMETERS:
                setter = self.lp.setRealParam if option.startswith("numerics") else self.lp.setIntParam
                number = PRICING_RULES.index(value) if option == "lp/pricing" else value
                setter(getattr(names, LP_PARAMETERS[option]), number)
        self._append(self.program)

    def _solve_linear(self, deadline: float) -> Outcome:
        dual = self.options.get("lp/initalgorithm" if self.lp is None else "lp/resolvealgorithm") != "p"
        if self.lp is None:
            self._open_lp()
        lp, names, pivots = self.lp, self.library.SCIP_LPPARAM, 0
        most = self.options["lp/iterlim"] if self.options.get("lp/iterlim", -1) >= 0 else math.inf
        while True:
            allowed = int(min(PIVOTS_PER_SLICE, most - pivots))
            lp.setIntParam(names.LPITLIM, allowed)
            lp.setRealParam(names.LPTILIM, max(deadline - time.monotonic(), 1e-3))
            lp.solve(dual=dual)
            pivots += lp.getNIterations()
            if not lp.isOptimal() and (ray := lp.getDualRay()) is not None:
                return Outcome("infeasible", ray=np.array(ray), iterations=pivots)
            if not lp.isOptimal() and lp.getPrimalRay() is not None:
                return Outcome("unbounded", iterations=pivots)
            reached = partial(Outcome, values=np.array(lp.getPrimal()), duals=np.array(lp.getDual()), iterations=pivots)
            if lp.isOptimal():
                return reached("optimal")
            if self.stopped or time.monotonic() >= deadline:
                return reached("interrupted" if self.stopped else "time_limit")
            if pivots >= most or lp.getNIterations() < allowed:
                return reached("limit" if pivots >= most else "inexact")
            self.report(reached("interrupted"))

    def _declare(self, model: Any) -> list[Any]:
        p, scip = self.program, self.library.scip
        columns = zip(p.lower.tolist(), p.upper.tolist(), p.cost.tolist(), p.integer.tolist(), strict=True)
        variables = [
            model.addVar(vtype="I" if integer else "C", lb=_side(lower), ub=_side(upper), obj=cost)
            for lower, upper, cost, integer in columns
        ]
        model.addObjoffset(p.offset)
        term_of = [scip.Term(variable) for variable in variables]
        terms, coefficients = [term_of[j] for j in p.matrix.indices.tolist()], p.matrix.data.tolist()
        rows = zip(pairwise(p.matrix.indptr.tolist()), p.row_lower.tolist(), p.row_upper.tolist(), strict=True)
        for (start, end), lower, upper in rows:
            if start < end and (lower > -math.inf or upper < math.inf):
                body = scip.Expr(dict(zip(terms[start:end], coefficients[start:end], strict=True)))
                model.addCons(scip.ExprCons(body, lhs=_side(lower), rhs=_side(upper)))
        return variables

    def _solve_integer(self, request: Request, deadline: float) -> Outcome:
        limits = {"limits/gap": request.gap, "limits/absgap": request.absolute_gap}
        limits["limits/totalnodes"] = request.node_limit or -1
        model = self._configured({**limits, "lp/threads": min(self.threads, MOST_THREADS)})
        variables = self._declare(model)
        if request.start is not None:
            start = model.createSol()
            for variable, value in zip(variables, request.start.tolist(), strict=True):
                model.setSolVal(start, variable, value)
            model.addSol(start)

        def incumbent() -> np.ndarray | None:
            if not model.getNSols():
                return None
            best = model.getBestSol()
            return np.array([model.getSolVal(best, variable) for variable in variables])

        def bound() -> float:
            value = model.getDualbound()
            # With no open node, as during a restart, SCIP gives the incumbent's value, which proves nothing.
            is_no_bound = value >= model.getPrimalbound() and STATUSES.get(model.getStatus()) != "optimal"
            # On large objectives it is too high by up to the share `epsilon`, within which numbers count as equal.
            return -math.inf if is_no_bound or model.isInfinity(abs(value)) else value - model.epsilon() * abs(value)

        events = self.library.SCIP_EVENTTYPE

        def report(_: Any, event: Any) -> None:
            if event.getType() == events.BESTSOLFOUND:
                self.report(Outcome("interrupted", incumbent()))
            else:
                self.report(Outcome("interrupted", bound=bound()))

        model.attachEventHandlerCallback(report, [events.BESTSOLFOUND, events.DUALBOUNDIMPROVED])
        model.setParam("limits/time", max(deadline - time.monotonic(), 0.0))
        self.running = model
        try:
            model.optimizeNogil()  # solveConcurrent, when interrupted, gives false dual bounds
        finally:
            self.running = None
        status, nodes = STATUSES.get(model.getStatus(), "limit"), model.getNTotalNodes()
        return Outcome(
            status, incumbent(), bound=bound(), iterations=model.getNLPIterations() if nodes else 0, nodes=nodes
        )


def _side(bound: float) -> float | None:
    return bound if math.isfinite(bound) else None


class Scip(WorkerBackend):
    """`Scip({"separating/maxroundsroot": 5})`: options are SCIP's parameters."""

    name = "scip"
    integer = node_limit = True
    seed_options = ("randomization/randomseedshift", "randomization/lpseed")
    engine = ScipEngine
