"""A core as a plain Pyomo model, whose every bound holds for the whole problem.

It is the master of `master.py` with all the paths that no other beats. A token outside it has only its charges, so
the model is a Lagrangian relaxation of the whole one, in which the undecided tokens are still binary.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.core.base.expression import ExpressionData
from scipy import sparse

import solvers
from solvers.cut_pool import fingerprints
from tokenizer_models.cuts.lifting import linear_rows
from tokenizer_models.formulations.base import POSITIVE, Choice, Choices, fractional, loaded, total
from tokenizer_models.formulations.names import ByToken, Key
from tokenizer_models.lattice import Problem
from tokenizer_models.methods.branch_cut_price.core import Core
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.leaves import certificate_of
from tokenizer_models.methods.branch_cut_price.master import Master
from tokenizer_models.methods.branch_cut_price.master_rows import SidePart
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.solver import CoreSolver
from tokenizer_models.proof.certificate import Certificate

_MOST_CORES, _SMALL_GAIN = 4, 0.02  # in worths of a slot
_ROUNDING = 1e-13  # relative, in the sums that give the objective's constant


def in_path_form(node: Node, threads: int) -> Node:
    """The sweep's node after a few cores without cuts, which draw in the tokens whose charges they can abuse."""
    node = node.priced(lambda: False)
    for _ in range(_MOST_CORES):
        with CoreSolver(node, solvers.Halpern(restarts=1, threads=threads), [], None, lambda: False) as solver:
            *_, last = solver.rounds(1, 1e-9)
            before, node = node, solver.read(last.solution)
        if node.duals.value < before.duals.value + _SMALL_GAIN * node.worth:
            return max(node, before, key=lambda each: each.duals.value)
    return node


class Presolved:
    """The `model` of a priced node's core, and the way back from its solutions to the whole problem."""

    @solvers.paused_gc()
    def __init__(self, problem: Problem, rule: str, node: Node) -> None:
        self.node = node
        self.master = master = Master(Core.complete(self.node, self.node.undecided))
        self.tokens = master.core.tokens  # the candidate of each member of `select`
        self.model = m = pyo.ConcreteModel(name="core")
        m.problem, m.rule, m.presolved = problem, rule, self
        program = SidePart(master).joined_to(master.program())
        self._program = program = replace(program, offset=program.offset - _ROUNDING * abs(program.offset))
        m.candidates = pyo.Set(initialize=map(Key, master.data.lattice.spell(master.core.tokens)), dimen=1)
        m.select = ByToken(m.candidates, domain=pyo.Binary)
        for variable, fixed in zip(m.select.values(), master.core.duals.fixed[master.core.tokens], strict=True):
            if fixed:
                variable.fix(int(fixed > 0))
        m.take = pyo.Var(range(len(master.core.columns.cost)), bounds=(0, 1))
        m.lent, m.borrowed = (pyo.Var(bounds=(0, most)) for most in program.upper[master.traded].tolist())
        own = np.arange(master.traded.stop, program.columns)
        m.own = pyo.Var(
            range(len(own)),
            bounds=lambda _, k: (float(program.lower[own[k]]), float(program.upper[own[k]])),
            domain=lambda _, k: pyo.Integers if program.integer[own[k]] else pyo.Reals,
        )
        self._add_rows(program, [*m.select.values(), *m.take.values(), m.lent, m.borrowed, *m.own.values()])
        m.paths = CorePaths(master, list(m.take.values()))
        m.choices, m.path_choices = m.paths.choices, m.paths.path_choices

    def _add_rows(self, program: solvers.Program, variables: list[Any]) -> None:
        m, master = self.model, self.master
        bodies, lower, upper = linear_rows(program.matrix, variables), program.row_lower, program.row_upper

        def rows(numbers: np.ndarray) -> Any:
            sides = list(zip(numbers.tolist(), lower[numbers].tolist(), upper[numbers].tolist(), strict=True))
            return pyo.Constraint(range(len(sides)), rule=lambda _, k: _row(bodies[sides[k][0]], *sides[k][1:]))

        every = np.arange(program.rows)
        m.one_path = rows(every[master.one_path])
        m.only_selected_tokens, m.longest_match = (rows(every[master.linking][master.passes == k]) for k in (0, 1))
        m.budget = pyo.Constraint(expr=bodies[master.budget.start] <= float(upper[master.budget.start]))
        m.side_rows = rows(every[master.budget.stop :])
        by_edge = iter(m.only_selected_tokens.values()), iter(m.longest_match.values())
        self._rows = [*m.one_path.values(), *(next(by_edge[passes]) for passes in master.passes.tolist()), m.budget]
        m.scaling_factor = pyo.Suffix()  # how far each row's dual is likely to move
        m.scaling_factor.update(zip([*self._rows, *m.side_rows.values()], program.weights.tolist(), strict=True))
        costs = linear_rows(sparse.csr_array(program.cost[None]), variables)[0]
        m.total_tokens = pyo.Objective(expr=costs + program.offset)

    def is_as_built(self, program: solvers.Program) -> bool:
        """Whether `program`, compiled from the model, shows no change to it."""
        built, names = self._program, ("cost", "lower", "upper", "offset")
        same_rows = np.array_equal(np.sort(fingerprints(program)), np.sort(fingerprints(built)))
        return same_rows and all(np.array_equal(getattr(program, name), getattr(built, name)) for name in names)

    def vocabulary(self) -> np.ndarray:
        """The value of every candidate of the lattice, at the solution that is loaded in the model."""
        m = self.model
        return self.master.vocabulary(loaded(m.select.values()), loaded([m.lent, m.borrowed]))

    def edge_flows(self) -> np.ndarray:
        """The flow on every token edge of the lattice, at the loaded solution."""
        m, (matrix, constant) = self.model, self.master.flows
        return matrix @ loaded([*m.select.values(), *m.take.values(), m.lent, m.borrowed]) + constant

    def certificate(self, duals_of: Callable[[list[Any]], np.ndarray]) -> Certificate | None:
        """The certificate of an LP's duals, given as a function of the constraints. None covers side rows."""
        data = self.master.data
        return certificate_of(Duals(data, *self.master.charges(duals_of(self._rows)))) if data.side is None else None


class EdgeFlow(ExpressionData):
    """A sum of paths, which has a `value` as a flow variable does."""

    __slots__ = ()

    @property
    def value(self) -> float:
        return float(self())


class CorePaths:
    """The model's `paths`. Only the edges of the core's tokens are shown."""

    def __init__(self, master: Master, take: list[Any]) -> None:
        self.lattice, self._master, self._take = master.data.lattice, master, take
        self._spelt = dict(zip(master.core.tokens.tolist(), self.lattice.spell(master.core.tokens), strict=True))
        self._in_core = master.core.inside[master.data.edges.token]

    @cached_property
    def _flows(self) -> sparse.csr_array:
        return self._master.flows[0][:, self._master.take]

    def on_edge(self, edge: int) -> Any:
        flows = self._flows
        return EdgeFlow(total(self._take[p] for p in flows.indices[flows.indptr[edge] : flows.indptr[edge + 1]]))

    def edge_values(self) -> np.ndarray:
        return self._flows @ loaded(self._take) * self._in_core

    def choices(self) -> Choices:
        """For each byte, the edges that cross it."""
        data, flow = self._master.data, self.edge_values()
        edges = data.edges_in(np.unique(data.window[fractional(flow)]))
        for w, some in groupby(edges[flow[edges] > POSITIVE].tolist(), data.window.__getitem__):
            crossing: dict[int, list[Choice]] = defaultdict(list)
            for edge in some:
                choice = self.on_edge(edge), self._tokens([edge]), self._tokens(self._longer(edge))
                for node in range(data.edges.tail[edge], data.edges.head[edge]):
                    crossing[node].append(choice)
            for _, same in groupby(crossing.values(), lambda group: list(map(id, group))):
                yield int(self._master.data.pretoken_of[w]), next(same)

    def path_choices(self) -> Choices:
        """For each window in path form with something fractional, all its paths."""
        paths = self._master.core.columns
        undecided = np.isin(paths.window, paths.window[fractional(loaded(self._take))]) & paths.whole
        for w, some in groupby(np.flatnonzero(undecided).tolist(), paths.window.__getitem__):
            group = []
            for p in some:
                edges, passes = (entries[paths.first[p] : paths.first[p + 1]] for entries in (paths.edge, paths.passes))
                group.append((self._take[p], self._tokens(edges[~passes]), self._tokens(edges[passes])))
            yield int(self._master.data.pretoken_of[w]), group

    def _longer(self, edge: int) -> Iterator[int]:
        data = self._master.data
        for other in range(edge + 1, data.edges.first[data.window[edge] + 1] * self.lattice.excludes_longer):
            if data.edges.tail[other] == data.edges.tail[edge] and self._in_core[other]:
                yield other

    def _tokens(self, edges: Any) -> tuple[bytes, ...]:
        token = self._master.data.edges.token
        return tuple(self._spelt[token[edge]] for edge in edges)


def _row(body: Any, lower: float, upper: float) -> Any:
    if lower == upper:
        return body, upper
    return None if lower == -math.inf else lower, body, None if upper == math.inf else upper
