"""A restarted, reflected Halpern primal-dual iteration in numba, for LPs that are re-solved many times.

It does no scaling of its own beyond Pock and Chambolle's diagonal steps. A model says how large each row's dual
is likely to be through Pyomo's `scaling_factor` suffix, and on degenerate LPs that is worth a great deal.
"""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from solvers.bound import safe_bound
from solvers.program import Program
from solvers.session import Outcome, Request, Session, Stop

H = dict(omega=1.0, first=50, frac=0.25, most=400, v=0)
_NONZEROS_BETWEEN_POLLS = 100_000_000


class _Side(NamedTuple):
    """The columns or the rows: their sparse entries, steps and bounds."""

    first: np.ndarray
    index: np.ndarray
    value: np.ndarray
    step: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class HalpernSession(Session):
    backend: "Halpern"

    def run(self, request: Request, stop: Stop) -> Outcome:
        p, deadline = self.program, time.monotonic() + request.time_limit
        size, weight = abs(p.matrix), p.row_weight * H["omega"]
        # Runs of equally long columns and rows spare the processor a misprediction at each.
        across = np.argsort(np.bincount(p.matrix.indices, minlength=p.columns), kind="stable")
        down = np.argsort(np.diff(p.matrix.indptr), kind="stable")
        matrix = p.matrix[down][:, across]
        column_steps, row_steps = 1 / np.maximum(size.T @ weight, 1e-9), weight / np.maximum(size.sum(axis=1), 1e-9)
        columns = _side(matrix.T.tocsr(), *(array[across] for array in (column_steps, p.lower, p.upper)))
        rows = _side(matrix, *(array[down] for array in (row_steps, p.row_lower, p.row_upper)))
        x = np.clip(0.0, p.lower, p.upper) if request.start is None else request.start.copy()
        y = np.zeros(p.rows) if request.start_duals is None else request.start_duals.copy()
        tolerance, done, best, best_y = request.tolerance or 1e-7, 0, -math.inf, y
        while True:
            length = int(min(H["most"], max(H["first"], done * H["frac"])))
            x[across], y[down] = _iterate(columns, rows, p.cost[across], x[across], y[down], length)
            done += length
            if (bound := safe_bound(p, y)) > best:
                best, best_y = bound, y.copy()
            activity = p.matrix @ x
            violation = np.maximum(np.maximum(p.row_lower - activity, activity - p.row_upper), 0)
            error = abs(p.objective(x) - best) + float((violation * np.abs(y)).sum())
            if H["v"]:
                print(done, f"{bound:.2f} {p.objective(x):.2f} {error:.2f} {violation.max():.4f}")
            if error <= tolerance * (1 + abs(best)) and violation.max(initial=0) <= math.sqrt(tolerance):
                return Outcome("optimal", x, best_y)
            if done >= self.backend.iterations:
                return Outcome("limit", x, y)
            if stop() or time.monotonic() >= deadline:
                return Outcome("interrupted" if stop() else "time_limit", x, best_y)


@dataclass(frozen=True)
class Halpern:
    """A solve ends as `limit` after `iterations`, with a valid bound, and the next goes on from there."""

    iterations: int = 200_000
    name = "halpern"
    integer = False
    warm_start = True

    def open(self, program: Program) -> Session:
        return HalpernSession(self, program)


def _side(matrix: sparse.csr_array, step: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> _Side:
    first, index = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
    return _Side(first, index, matrix.data.astype(np.float32), step, np.maximum(lower, -1e30), np.minimum(upper, 1e30))


@njit(cache=True, nogil=True, fastmath={"contract", "nsz", "nnan"}, error_model="numpy")
def _iterate(columns: _Side, rows: _Side, cost: np.ndarray, x: np.ndarray, y: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """`length` steps anchored at (x, y), which are left at the last plain step."""
    x0, y0, reflected = x.copy(), y.copy(), x.copy()
    for k in range(length):
        pull, reflect = (1 / (k + 2), 1.0) if k < length - 1 else (0.0, 0.0)
        for j in range(len(x)):
            reduced = cost[j]
            for entry in range(columns.first[j], columns.first[j + 1]):
                reduced -= columns.value[entry] * y[columns.index[entry]]
            new = min(max(x[j] - columns.step[j] * reduced, columns.lower[j]), columns.upper[j])
            reflected[j] = 2 * new - x[j]
            moved = new + reflect * (new - x[j])
            x[j] = moved + pull * (x0[j] - moved)
        for i in range(len(y)):
            activity = 0.0
            for entry in range(rows.first[i], rows.first[i + 1]):
                activity += rows.value[entry] * reflected[rows.index[entry]]
            rises = y[i] + rows.step[i] * (rows.lower[i] - activity)
            falls = y[i] + rows.step[i] * (rows.upper[i] - activity)
            new = max(rises, 0.0) + min(falls, 0.0)
            moved = new + reflect * (new - y[i])
            y[i] = moved + pull * (y0[i] - moved)
    return x, y
