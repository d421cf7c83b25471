"""One whole model on a backend: its LP with cuts, rounding, and its integer program."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

import solvers
from solvers import CutManager, Program, Solution
from tokenizer_models.cuts import families
from tokenizer_models.cuts.validity import CutCheck
from tokenizer_models.errors import InputError
from tokenizer_models.formulations.compiled import CompiledModel
from tokenizer_models.heuristics.rounding import round_vocabulary
from tokenizer_models.methods.first_order.bound import certify
from tokenizer_models.methods.run import FractionalPoint, Run
from tokenizer_models.methods.user_rows import completed, evaluate_on_model
from tokenizer_models.methods.whole_model.corrections import corrections
from tokenizer_models.tokenizer import Tokenizer

NODE_WORK = 20_000_000  # nodes times nonzeros that a run may spend, given a gap and no time limit
_MOST_NODES = 10_000


class LpSolution(NamedTuple):
    """An LP's solution, on the lattice's candidates and edges."""

    x: np.ndarray
    flow: np.ndarray
    price: float


def node_limit(run: Run, program: Program) -> int | None:
    """None where the user presses on, or there is no vocabulary yet."""
    if run.options.presses_on or run.incumbent.tokenizer is None:
        return None
    return max(1, min(_MOST_NODES, NODE_WORK // (program.nonzeros + 1)))


def offer_rounding(run: Run, found: LpSolution) -> None:
    """Offer the rounding that was asked for, or else the best that local search finds."""
    rounding = run.options.rounding
    run.offer(
        round_vocabulary(rounding or "det", run.lattice, run.slots, found.x, found.flow),
        "rounding",
        run.options.solver.name,
    )
    if not (rounding or run.over):
        search = run.search(None if run.point is None else run.point.side_multipliers)
        run.offer(search.near(found.x, found.price, run.options.seed), "search")


class Direct:
    """A model on the run's backend. Unless it is `bounding`, nothing is concluded from its optimum."""

    def __init__(self, run: Run, compiled: CompiledModel, bounding: bool = True) -> None:
        self.run, self.compiled, self.model, self.bounding = run, compiled, compiled.model, bounding
        self.backend = run.options.solver
        self.check = CutCheck()
        watched = [self.check.watching(family) for family in families(run.options.families if bounding else [])]
        self.manager = CutManager(self.model, self.backend, watched, compiler=compiled.compiler)
        program, columns = compiled.program, compiled.columns
        self.manager.session.set_bounds(columns, program.lower[columns], program.upper[columns])
        self.scale = abs(compiled.factor)  # of the run's objective, over the manager's
        number = {token: t for t, token in enumerate(run.lattice.tokens)}
        self.candidate = np.array([number.get(token, -1) for token in compiled.select], np.int64)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self._test_cuts()
        finally:
            self.manager.close()

    def _test_cuts(self) -> None:
        """Raise an error if the best vocabulary shows that a family's row is not valid."""
        if self.check.has_rows and (tokenizer := self._best_within()) is not None:
            columns, values = self.compiled.spelt_out(tokenizer)
            self.check.against([self.compiled.compiler.variables[column] for column in columns.tolist()], values)

    def _best_within(self) -> Tokenizer | None:
        """The best vocabulary, without any token that the model lacks."""
        run, tokenizer = self.run, self.run.incumbent.tokenizer
        if tokenizer is None:
            return None
        return run.problem.tokenizer(self.compiled.select.keys() & set(tokenizer.tokens), run.rule)

    def relaxations(self) -> Iterator[LpSolution]:
        """Solve the LP, then again after each round of cuts for as long as the caller goes on."""
        run, manager = self.run, self.manager
        for step in manager.rounds(time_limit=run.clock.time_left, stop=run.clock.stop):
            solution = step.solution
            self._test_cuts()
            run.solved(self.backend.name, manager.program.size, solution)
            if solution.status == "unbounded" and np.isinf(manager.program.upper - manager.program.lower).any():
                raise InputError("The objective is unbounded: give each of your variables finite bounds.")
            if solution.status in ("infeasible", "unbounded"):
                self._infeasible("duals")
                return
            found = None if solution.values is None else self._on_lattice(solution)
            if self.bounding:
                run.incumbent.raise_bound(self.scale * step.bound, "duals")
                if found is not None and step.number == 0:
                    self._record_first(solution, found)
            stage = "repricing" if not self.bounding else "cuts" if step.number else "lp"
            run.log(stage, self.backend.name, step.rows, sum(step.cuts.values()))
            if found is not None:
                yield found
            run.cuts_ran |= self.bounding and not run.clock.stop()

    def solve(self) -> None:
        """The LP and its cuts, with a search at either end, and then the integer program if the gap is still open."""
        run, rounding, first, last = self.run, self.run.options.rounding, None, None
        for last in self.relaxations():
            if first is None and not rounding:
                offer_rounding(run, first := last)
            if run.over and not rounding:
                return
        if last is not None and last is not first:
            offer_rounding(run, last)
        if not (rounding or run.over):
            self.branch()

    def branch(self) -> Solution:
        """Solve the integer program to the asked gap. Returns the last solve, whose values are loaded."""
        run, best = self.run, self.run.incumbent
        while True:
            nodes = node_limit(run, self.manager.program)
            solution = self._solve_integer(nodes)
            if solution.status in ("infeasible", "unbounded"):  # the LP was bounded
                self._infeasible("branch-and-bound")
            else:
                best.raise_bound(solution.bound, "branch-and-bound")
            again = solution.values is not None and self._offer(solution, solution.values)
            run.log("mip", self.backend.name, self.manager.program.rows)
            if not again or run.over or (nodes is not None and solution.status == "limit"):
                return solution

    def _infeasible(self, proof: str) -> None:
        if self.run.incumbent.tokenizer is not None or not self.run.is_constrained:
            raise InputError("The cuts leave no vocabulary feasible: a cut family added a row that is not valid.")
        self.run.incumbent.raise_bound(np.inf, proof)

    def _on_lattice(self, solution: Solution) -> LpSolution:
        lattice, paths, budget = self.run.lattice, self.compiled.paths, getattr(self.model, "budget", ())
        x = np.zeros(lattice.candidates + 1)  # the last place takes the tokens that are no candidate
        x[self.candidate] = np.asarray(solution.values)[self.compiled.columns]
        priced = hasattr(budget, "activate") and solution.duals is not None
        price = max(0.0, -self.manager.duals(budget).sum()) if priced else 0.0
        flow = paths.edge_values() if paths is not None and paths.lattice is lattice else x[lattice.edges.token]
        return LpSolution(x[:-1], flow, self.scale * float(price))

    def _record_first(self, solution: Solution, found: LpSolution) -> None:
        """Keep the plain LP's value, its fractional vocabulary and the certificate of its duals."""
        run, lattice = self.run, self.run.lattice
        if solution.status == "optimal":
            run.lp_value = self.manager.compiler.sign * solution.objective
        if solution.duals is None or self.compiled.paths is None:
            return
        use, block = (self._multipliers(name) for name in ("only_selected_tokens", "longest_match"))
        if run.is_certifiable:
            run.incumbent.certify(
                certify(lattice, run.slots, use, block if lattice.excludes_longer else None, lattice.reduced)
            )
        if run.point is None and not run.is_constrained:
            load = np.bincount(lattice.edges.token, use - block, lattice.candidates)
            run.point = FractionalPoint(found.x, load, found.price, solution.bound, found.price)

    def _multipliers(self, name: str) -> np.ndarray:
        """The duals of the rows, one for each edge, that go by this name."""
        multipliers = np.zeros(self.run.lattice.edge_count)
        if (rows := getattr(self.model, name, None)) is not None and rows.index_set() is self.model.token_edges:
            multipliers[list(rows.keys())] = -self.manager.duals(rows)
        return multipliers

    def _solve_integer(self, nodes: int | None) -> Solution:
        run, program = self.run, self.manager.program
        integer = program.integer.copy()
        integer[self.compiled.columns] = True
        program = replace(program, integer=integer, cost=self.scale * program.cost, offset=self.scale * program.offset)
        with self.backend.open(program) as session:
            solution = solvers.solve_integer(
                session,
                node_limit=nodes,
                gap=run.options.gap / (1 + run.options.gap),  # backends may divide by the objective, we by the bound
                absolute_gap=0.99 * run.incumbent.objective.unit,
                start=self._start(program),
                time_limit=run.clock.time_left,
                stop=run.clock.stop,
            )
        run.solved(self.backend.name, program.size, solution)
        return solution

    def _start(self, program: Program) -> np.ndarray | None:
        """The best vocabulary as a point of `program`."""
        within = self._best_within()
        return None if within is None else completed(program, *self.compiled.spelt_out(within), self.run.clock)

    def _offer(self, solution: Solution, values: np.ndarray) -> bool:
        """Offer an integer solution's vocabulary. True if the model was tightened and is worth solving again."""
        run, compiled, best = self.run, self.compiled, self.run.incumbent
        self.manager.compiler.load(values)
        chosen = [token for token, value in zip(compiled.select, values[compiled.columns], strict=True) if value > 0.5]
        tokenizer = run.problem.tokenizer(chosen, run.rule)
        enough = solution.objective + 1e-9 * abs(solution.objective) + (0.01 * best.objective.unit or 1e-6)
        trimmed = run.problem.tokenizer(run.used(tokenizer), run.rule)
        if best.offer(trimmed) <= enough or not run.is_constrained or best.offer(tokenizer) <= enough:
            return False
        if rows := corrections(compiled, tokenizer, values[: compiled.program.columns]):
            return self.manager.add(rows) > 0
        best.offer(tokenizer, partial(evaluate_on_model, compiled, run.clock, False))  # another path as short
        return False
