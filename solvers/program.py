"""A linear or mixed-integer program as frozen arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy  # which loads `sparse` at its first use
from numpy.typing import ArrayLike

from solvers.errors import BackendError


class Size(NamedTuple):
    rows: int
    columns: int
    nonzeros: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Arrays:
    cost: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    matrix: scipy.sparse.csr_array
    row_lower: np.ndarray
    row_upper: np.ndarray
    row_weight: np.ndarray | None = None  # a hint at the size of each row's dual

    def __post_init__(self) -> None:
        matrix = scipy.sparse.csr_array(self.matrix, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        object.__setattr__(self, "matrix", matrix)
        for name in ("cost", "lower", "upper", "integer", "row_lower", "row_upper"):
            array = np.array(getattr(self, name), dtype=bool if name == "integer" else np.float64)
            size = matrix.shape[0] if name.startswith("row") else len(self.cost)
            if array.shape != (size,) or np.isnan(array).any():
                raise BackendError(f"{name} must hold {size} numbers, none of them NaN")
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        if not (np.isfinite(self.cost).all() and np.isfinite(matrix.data).all()):
            raise BackendError("every cost and coefficient must be finite")

    @property
    def columns(self) -> int:
        return len(self.cost)

    @property
    def rows(self) -> int:
        return len(self.row_lower)

    @property
    def nonzeros(self) -> int:
        return int(self.matrix.nnz)

    @property
    def size(self) -> Size:
        return Size(self.rows, self.columns, self.nonzeros)

    @property
    def row_of_entries(self) -> np.ndarray:
        """The row of each of `matrix.data`."""
        return np.repeat(np.arange(self.rows), np.diff(self.matrix.indptr))

    @property
    def weights(self) -> np.ndarray:
        return np.ones(self.rows) if self.row_weight is None else self.row_weight

    def only_rows(self, keep: np.ndarray) -> Self:
        """The same columns with the rows that `keep` lists or marks."""
        rows = {name: getattr(self, name) for name in ("matrix", "row_lower", "row_upper", "row_weight")}
        return replace(self, **{name: array[keep] for name, array in rows.items() if array is not None})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.rows} rows, {self.columns} columns, {self.nonzeros} nonzeros)"


class Extension(_Arrays):
    """New columns and new rows. The matrix spans the program's columns, then the new ones."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Program(_Arrays):
    """Minimise cost·x + offset with lower <= x <= upper and row_lower <= matrix @ x <= row_upper."""

    offset: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.matrix.shape[1] != self.columns:
            raise BackendError(f"the matrix has {self.matrix.shape[1]} columns for {self.columns} costs")
        if not np.isfinite(self.offset):
            raise BackendError("the objective's constant must be finite")

    def extended(self, extension: Extension) -> Program:
        width = self.columns + extension.columns
        if extension.matrix.shape[1] != width:
            raise BackendError(f"the new rows must span all {width} columns, old and new")
        vectors = {
            name: np.concatenate([getattr(self, name), getattr(extension, name)])
            for name in ("cost", "lower", "upper", "integer", "row_lower", "row_upper")
        }
        if self.row_weight is not None or extension.row_weight is not None:
            vectors["row_weight"] = np.concatenate([self.weights, extension.weights])
        matrix = scipy.sparse.vstack([widened(self.matrix, width), extension.matrix], format="csr")
        return Program(matrix=matrix, offset=self.offset, **vectors)

    def without_rows(self, rows: ArrayLike) -> Program:
        """The remaining rows keep their order."""
        return self.only_rows(np.delete(np.arange(self.rows), checked_indices(rows, self.rows)))

    def with_bounds(self, columns: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> Program:
        columns = checked_indices(columns, self.columns)
        new_lower, new_upper = self.lower.copy(), self.upper.copy()
        new_lower[columns], new_upper[columns] = lower, upper
        return replace(self, lower=new_lower, upper=new_upper)

    def objective(self, values: np.ndarray) -> float:
        return float((self.cost * values).sum() + self.offset)

    def admits(self, values: np.ndarray, tolerance: float) -> bool:
        """Whether `values` meet every row, to within `tolerance` of the size of its terms."""
        activity, size = self.matrix @ values, 1 + abs(self.matrix) @ (1 + np.abs(values))
        return bool((np.maximum(self.row_lower - activity, activity - self.row_upper) <= tolerance * size).all())

    def violation(self, values: np.ndarray, integer: bool = False) -> float:
        """The most by which `values` miss a bound, a row or, if asked, integrality."""
        activity = self.matrix @ values
        misses = [self.lower - values, values - self.upper, self.row_lower - activity]
        misses.append(activity - self.row_upper)
        if integer:
            misses.append(np.abs(values - np.round(values))[self.integer])
        return float(np.concatenate(misses).max(initial=0.0))


def widened(matrix: scipy.sparse.csr_array, width: int) -> scipy.sparse.csr_array:
    """The same rows, with empty columns up to `width`."""
    return scipy.sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width))


def checked_indices(indices: ArrayLike, size: int) -> np.ndarray:
    array = np.atleast_1d(indices)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= size):
        raise BackendError(f"indices must be integers from 0 to {size - 1}")
    return array.astype(np.int32)
