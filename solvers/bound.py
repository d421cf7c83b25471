"""A lower bound from any duals, which rounding errors cannot make false.

The method is that of Neumaier and Shcherbina, "Safe bounds in linear and mixed-integer linear
programming" (2004): weak duality, with each reduced cost known only up to its rounding error.
"""

import math
from dataclasses import replace

import numpy as np
import scipy  # which loads `sparse` at its first use
from numpy.typing import ArrayLike

from solvers.errors import BackendError
from solvers.program import Program

EPSILON = float(np.finfo(np.float64).eps)
PROPAGATION_PASSES = 100


def clipped_duals(program: Program, duals: ArrayLike) -> np.ndarray:
    """Zero each dual that is not an ordinary number or whose sign asks for a side that its row lacks."""
    y = np.asarray(duals, dtype=np.float64)
    if y.shape != (program.rows,):
        raise BackendError(f"expected {program.rows} duals, one a row, not an array of shape {y.shape}")
    side = np.where(y > 0, program.row_lower, program.row_upper)
    return np.where(np.isfinite(side) & (np.abs(y) > 1e-100) & (np.abs(y) < 1e100), y, 0.0)


def safe_bound(program: Program, duals: ArrayLike) -> float:
    """A number that no feasible point's objective is below. A `>=` row has a dual >= 0.

    It is the sum of y_i times row i's side, plus the least (cost - A'y)·x over the variables' box.
    """
    y = clipped_duals(program, duals)
    used = np.flatnonzero(y)
    row_terms = y[used] * np.where(y > 0, program.row_lower, program.row_upper)[used]
    matrix = program.matrix[used]
    reduced = program.cost - matrix.T @ y[used]
    lengths = np.bincount(matrix.indices, minlength=program.columns)
    error = (lengths + 2) * EPSILON * (np.abs(program.cost) + abs(matrix).T @ np.abs(y[used]))

    def column_terms(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        corners = [_product(r, x) for r in (reduced - error, reduced + error) for x in (lower, upper)]
        return np.minimum.reduce(corners)

    terms = column_terms(program.lower, program.upper)
    if np.isfinite(terms).all():
        return _sum_down(program.offset, row_terms, terms)

    # Some variable lacks the bound that its reduced cost needs. For any cutoff, a point either costs more
    # than the cutoff or lies in the box that the rows and "objective <= cutoff" imply.
    guess = _sum_down(program.offset, row_terms, terms[np.isfinite(terms)])
    if not math.isfinite(guess):
        return -math.inf
    cutoff = guess + 1e-3 * (1 + abs(guess) + abs(program.offset))
    terms = column_terms(*_implied_box(program, cutoff))
    return min(cutoff, _sum_down(program.offset, row_terms, terms))


def proves_infeasible(program: Program, ray: np.ndarray) -> bool:
    """Whether the multipliers, in either sign, add the rows up to one that no point of the box meets."""
    costless = replace(program, cost=np.zeros(program.columns), offset=0.0)
    return safe_bound(costless, ray) > 0 or safe_bound(costless, -ray) > 0


def plainly_infeasible(program: Program) -> bool:
    """Whether bounds cross, or some row cannot be met anywhere in the box. Solvers give no ray for these."""
    lower = np.concatenate([program.lower, program.row_lower])
    upper = np.concatenate([program.upper, program.row_upper])
    if ((lower > upper) | (lower == math.inf) | (upper == -math.inf)).any():
        return True
    activity = program.matrix @ np.clip(0.0, program.lower, program.upper)
    missed = program.only_rows((activity < program.row_lower) | (activity > program.row_upper))  # the others can be met
    lengths, row, column = np.diff(missed.matrix.indptr), missed.row_of_entries, missed.matrix.indices
    for a, side in ((missed.matrix.data, missed.row_upper), (-missed.matrix.data, -missed.row_lower)):
        least = _product(a, np.where(a > 0, program.lower[column], program.upper[column]))
        error = (lengths + 2) * EPSILON * np.bincount(row, np.abs(least), missed.rows) + 1e-9
        if (np.bincount(row, least, missed.rows) - error > side).any():
            return True
    return False


def _product(factors: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Elementwise, with zero times infinity as zero."""
    return factors * np.where(factors == 0, 0.0, bounds)


def _sum_down(offset: float, *products: np.ndarray) -> float:
    """No more than the exact sum, given that each product has been rounded once."""
    terms = np.concatenate([[offset], *products])
    size = float(np.abs(terms).sum())
    if not math.isfinite(size):
        return -math.inf
    return math.fsum(terms[terms != 0].tolist()) - 4 * EPSILON * size


def _implied_box(program: Program, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """Replace infinite bounds by those that row activities imply for points costing at most `cutoff`."""
    room = np.nextafter(cutoff - program.offset, np.inf)
    sides = np.concatenate([program.row_upper, -program.row_lower, [room]])
    stacked = scipy.sparse.vstack([program.matrix, -program.matrix, scipy.sparse.csr_array(program.cost[None, :])])
    lower, upper = program.lower.copy(), program.upper.copy()
    matrix, sides = stacked.tocsr()[np.isfinite(sides)], sides[np.isfinite(sides)]  # matrix @ x <= sides
    matrix.eliminate_zeros()
    for _ in range(PROPAGATION_PASSES):
        useful = abs(matrix) @ (np.isinf(lower) | np.isinf(upper)).astype(float) > 0
        matrix, sides = matrix[useful], sides[useful]
        lengths, column, a = np.diff(matrix.indptr), matrix.indices, matrix.data
        row = np.repeat(np.arange(len(sides)), lengths)
        least = a * np.where(a > 0, lower[column], upper[column])
        infinite = np.isinf(least)
        least[infinite] = 0.0
        error = (lengths + 4) * EPSILON * (np.bincount(row, np.abs(least), len(sides)) + np.abs(sides))
        slack = sides - np.bincount(row, least, len(sides)) + error
        limit = (slack[row] + least) / a
        others_finite = np.bincount(row, infinite, len(sides))[row] == infinite
        found = others_finite & np.isfinite(limit) & np.isinf(np.where(a > 0, upper[column], lower[column]))
        if not found.any():
            break
        np.minimum.at(upper, column[found & (a > 0)], limit[found & (a > 0)])
        np.maximum.at(lower, column[found & (a < 0)], limit[found & (a < 0)])
    return lower, upper
