"""From a Pyomo model, and from Blocks added to it later, to arrays."""

from collections.abc import Iterable
from copy import copy
from itertools import repeat
from typing import Any, Self

import numpy as np
import pyomo.core as pyo
from numpy.typing import ArrayLike
from pyomo.core.base.block import BlockData
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.staleflag import StaleFlagManager
from scipy import sparse

from solvers.errors import BackendError
from solvers.garbage import paused_gc
from solvers.program import Extension, Program
from solvers.terms import Terms

SUPPORTED = {
    *(pyo.Block, pyo.Constraint, pyo.Objective, pyo.Var, pyo.Expression, pyo.Param, pyo.Suffix),
    *(pyo.Set, pyo.RangeSet, pyo.SetOf, pyo.BuildAction, pyo.BuildCheck),
    pyo.BooleanVar,  # it has a meaning only through a LogicalConstraint, or the binary that stands for it
}
TRANSFORMATIONS = {"LogicalConstraint": "core.logical_to_linear", "Disjunct": "gdp.bigm", "Disjunction": "gdp.bigm"}


class Compiler:
    """A model's `program`, with its `variables` in column order and `constraints` in row order.

    Every variable gets a column, a fixed one with equal bounds. A maximisation is negated: the model's
    objective is `sign` times the program's. Params, bounds and fixings are read once, when compiled.
    """

    @paused_gc()
    def __init__(self, model: BlockData) -> None:
        self.variables: list[VarData] = []
        self.constraints: list[ConstraintData] = []
        self._column_of: dict[int, int] = {}
        self._row_of: dict[int, int] | None = None
        self._weight_of = _scaling_factors(model)
        declared, constraints, objectives = _parts(model)
        if len(objectives) != 1:
            names = "".join(f", {objective.name}" for objective in objectives[:5])
            raise BackendError(f"the model needs one active objective and has {len(objectives)}{names}")
        self.sign = 1 if objectives[0].is_minimizing() else -1
        terms = Terms()
        try:
            offset = terms.read(objectives[0], float(self.sign))
        except ValueError as error:
            raise BackendError(f"objective {objectives[0].name}: {error}") from None
        whole = self._compile(declared + terms.variables, constraints)
        cost = np.bincount(self.columns(terms.variables), terms.coefficients, whole.columns)
        self.program = Program(**{**vars(whole), "cost": cost}, offset=offset)

    def copy(self) -> Self:
        """A compiler of the same model that can be added to without changing this one."""
        other = copy(self)
        for name in ("variables", "constraints", "_column_of", "_weight_of"):
            setattr(other, name, getattr(self, name).copy())
        return other

    @paused_gc()
    def add(self, block: pyo.Block | list[ConstraintData]) -> Extension:
        """Compile only this Block, or list of constraints, onto the end of the program."""
        declared, constraints, objectives = ([], block, []) if isinstance(block, list) else _parts(block)
        if objectives:
            raise BackendError(f"an added Block cannot hold an objective: {objectives[0].name}")
        self._weight_of |= _scaling_factors(block)
        extension = self._compile(declared, constraints)
        self.program = self.program.extended(extension)
        return extension

    def drop_rows(self, rows: ArrayLike) -> None:
        self.program = self.program.without_rows(rows)
        gone = set(np.atleast_1d(rows).tolist())
        self.constraints = [constraint for row, constraint in enumerate(self.constraints) if row not in gone]
        self._row_of = None

    def columns(self, variables: Iterable[VarData]) -> np.ndarray:
        """The column of each variable, from a list of them or an indexed Var."""
        members = _members(variables)
        columns = _look_up(self._column_of, members)
        if (columns < 0).any():
            raise BackendError(f"{members[columns.argmin()]} is not a variable of the compiled model")
        return columns

    def rows(self, constraints: Iterable[ConstraintData]) -> np.ndarray:
        """The row of each constraint, from a list or an indexed Constraint; -1 where it has none."""
        if self._row_of is None:
            self._row_of = {id(constraint): row for row, constraint in enumerate(self.constraints)}
        return _look_up(self._row_of, _members(constraints))

    def load(self, values: ArrayLike) -> None:
        """Put one value a column into the Pyomo variables. Fixed variables keep theirs."""
        array = np.asarray(values, dtype=np.float64)
        if array.shape != (len(self.variables),):
            raise BackendError(f"expected {len(self.variables)} values, not an array of shape {array.shape}")
        fresh = StaleFlagManager.get_flag(0)
        for variable, value in zip(self.variables, array.tolist(), strict=True):
            if not variable._fixed:  # the slots are several times quicker than set_value
                variable._value = value
                variable._stale = fresh

    def values(self) -> np.ndarray:
        """The variables' present values as a start for a solve, with zero for those that have none."""
        return np.array([variable.value or 0.0 for variable in self.variables], dtype=np.float64)

    def _compile(self, declared: list[VarData], constraints: list[ConstraintData]) -> Extension:
        """Number the new variables and the rows. An error leaves the compiler as it was."""
        terms, sides, ends = Terms(), [], [0]
        try:
            for constraint in constraints:
                sides.append(terms.read_row(constraint))
                ends.append(len(terms.variables))
        except ValueError as error:
            raise BackendError(f"constraint {constraint.name}: {error}") from None
        first = len(self.variables)
        try:
            self._number(declared)
            columns = _look_up(self._column_of, terms.variables)
            if (columns < 0).any():  # declared in a deactivated Block, or outside this one
                self._number(terms.variables)
                columns = _look_up(self._column_of, terms.variables)
            shape = (len(constraints), len(self.variables))
            matrix = sparse.csr_array((np.array(terms.coefficients, float), columns, ends), shape=shape)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
            row_lower, row_upper = np.array(sides, dtype=np.float64).reshape(-1, 2).T
            broken = np.isnan(row_lower) | np.isnan(row_upper) | np.isnan((0 * matrix).sum(axis=1))
            if broken.any():
                raise BackendError(f"constraint {constraints[broken.argmax()].name} holds NaN or infinity")
            lower, upper, integer = _domains(self.variables[first:])
            extension = Extension(
                cost=np.zeros(len(lower)),
                lower=lower,
                upper=upper,
                integer=integer,
                matrix=matrix,
                row_lower=row_lower,
                row_upper=row_upper,
                row_weight=np.array([self._weight_of.get(id(row), 1.0) for row in constraints])
                if self._weight_of
                else None,
            )
        except BaseException:
            while len(self.variables) > first:
                del self._column_of[id(self.variables.pop())]
            raise
        self.constraints.extend(constraints)
        self._row_of = None
        return extension

    def _number(self, variables: list[VarData]) -> None:
        column_of, known = self._column_of, self.variables
        for variable in variables:
            if column_of.setdefault(id(variable), len(known)) == len(known):
                known.append(variable)


def _parts(block: Any) -> tuple[list[Any], list[Any], list[Any]]:
    """The variables, active constraints and active objectives of a Block and its active sub-Blocks."""
    if not isinstance(block, pyo.Block | BlockData) or not block.parent_component().is_constructed():
        raise BackendError(f"expected a concrete Pyomo model or Block, not {type(block).__name__}")
    variables: list[VarData] = []
    constraints: list[ConstraintData] = []
    objectives: list[Any] = []
    for member in block.values() if block.is_indexed() else [block]:
        for component in member.component_objects(active=True, descend_into=True):
            kind = component.ctype
            if kind not in SUPPORTED and _is_in_force(component):
                advice = f"; apply {TRANSFORMATIONS[kind.__name__]} first" if kind.__name__ in TRANSFORMATIONS else ""
                raise BackendError(f"{component.name} is a {kind.__name__}, which no backend supports{advice}")
            if kind is pyo.Var:
                variables.extend(_members(component))
            elif kind is pyo.Constraint:
                constraints.extend([row for row in _members(component) if row._active])
            elif kind is pyo.Objective:
                objectives.extend(objective for objective in component.values() if objective.active)
    return variables, list({id(row): row for row in constraints}.values()), objectives


def _is_in_force(component: Any) -> bool:
    """A transformation deactivates the members that it has rewritten, and may leave their component active."""
    return not hasattr(component, "values") or any(member.active for member in component.values())


def _scaling_factors(block: Any) -> dict[int, float]:
    """The sizes in a Block's `scaling_factor` suffix, by the identity of what they scale."""
    suffix = getattr(block, "scaling_factor", None)
    return {id(row): abs(factor) for row, factor in suffix.items()} if isinstance(suffix, pyo.Suffix) else {}


def _members(components: Any) -> list[Any]:
    """The members of a Pyomo component, in the order of its index, or those of any other iterable."""
    return list(components.values() if hasattr(components, "values") else components)


def _look_up(index_of: dict[int, int], members: list[Any]) -> np.ndarray:
    return np.fromiter(map(index_of.get, map(id, members), repeat(-1)), np.int32, len(members))


def _domains(variables: list[VarData]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lower bounds, upper bounds and integrality. Neighbours that are declared alike share the work."""
    rows: list[tuple[float, float, bool]] = []
    domain = lower = upper = row = None
    for variable in variables:
        if variable._fixed:
            if variable.value is None:
                raise BackendError(f"variable {variable.name} is fixed but has no value")
            rows.append((variable.value, variable.value, False))
            continue
        if not (row and variable._domain is domain and variable._lb is lower and variable._ub is upper):
            domain, lower, upper = variable._domain, variable._lb, variable._ub
            integer = variable.is_integer()
            if not integer and not variable.is_continuous():
                raise BackendError(f"variable {variable.name} needs a real or integer range as its domain")
            low, high = variable.bounds
            row = (-np.inf if low is None else low, np.inf if high is None else high, integer)
        rows.append(row)
    table = np.array(rows, dtype=np.float64).reshape(-1, 3)
    return table[:, 0], table[:, 1], table[:, 2] > 0
