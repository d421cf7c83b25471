"""The proof: rounds of cuts on the core, and branching where they stall.

The leaves of the tree, open or closed, are at all times a certificate. Choices rest on rounds and bounds, never
on the clock.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

import numpy as np

import solvers
from tokenizer_models.core.duals import Duals, Setting
from tokenizer_models.core.node import Node
from tokenizer_models.core.solver import CoreSolver
from tokenizer_models.cuts import LIFTED
from tokenizer_models.lattice.memory import memory_limit
from tokenizer_models.proof.certificate import Certificate, Leaf
from tokenizer_models.search.local import Search
from tokenizer_models.search.rounding import best_tokens
from tokenizer_models.training.checkpoint import Checkpoints
from tokenizer_models.training.plan import Plan
from tokenizer_models.training.run import Run
from tokenizer_models.training.sweeping import Course

_ROUNDS_PER_CORE = 4
_STEPS_PER_ROUND = 500
_BOUTS = {False: 8, True: 24}  # of search after a core, by whether the last search paid
_BYTES_PER_EDGE = 13_000  # of the lattice, in a core with its cuts
_ROWS_OF_GRACE = 100_000  # so much work is cheap enough not to ask whether it pays


@dataclass(eq=False)
class Branch:
    """A leaf of the tree: its best multipliers so far, their bound, and the node to go on from."""

    leaf: Leaf
    value: float
    node: Node
    with_triples: bool = False
    values: list[float] = field(default_factory=list)  # after each core since the last change of course

    def gain(self, cores: int) -> float:
        return self.values[-1] - self.values[-1 - cores] if len(self.values) > cores else math.inf


class Prover:
    """Starts where the sweep ended or, without a `course`, from the leaves of the run's certificate."""

    def __init__(self, run: Run, plan: Plan, course: Course | None) -> None:
        self.run, self.plan = run, plan
        self.setting = Setting(run.problem.lattice_for(run.rule), run.rule == "greedy", run.problem.slots)
        self.cuts = list(LIFTED) if plan.cuts is None else plan.cuts
        self.backend = solvers.backend(plan.backend)
        self.warm = self.backend if plan.method == "core" else solvers.Halpern(_STEPS_PER_ROUND, 1, plan.cores)
        self.cores, self.rows, self.search_pays = 0, 0, True
        if course:
            use, block = course.sweep.all_multipliers()
            charge = np.round((use - block if len(block) else use) * self.setting.scale).astype(np.int64)
            nodes = [Node(Duals(self.setting, charge), course.last.price, course.last.x)]
        else:
            every = (Duals.of_leaf(self.setting, leaf) for leaf in (run.certificate.leaves if run.certificate else ()))
            nodes = [
                Node(each, 0.0, 1.0 * best_tokens(each.load, self.setting.slots, each.fixed > 0)) for each in every
            ]
        self.branches = [Branch(node.duals.leaf, node.duals.value, node) for node in nodes]

    @property
    def target(self) -> float:
        """A bound above this proves the asked gap."""
        tokens, gap = self.run.tokens or 0, self.run.asked_gap
        near = max(1, math.floor(tokens / (1 + gap)))
        return next(bound for bound in count(near) if tokens / bound - 1 <= gap) - 1

    def prove(self, checkpoints: Checkpoints) -> None:
        """Work on the lowest leaf until the run is over, or no way forward is left."""
        run = self.run
        if _BYTES_PER_EDGE * len(self.setting.pretoken) > memory_limit():
            run.notes.append("Cuts would not fit in memory; top (--top) or min_count (--min-count) makes room.")
            return
        while not run.over:
            branch = min(self.branches, key=lambda each: each.value)
            self._tighten(branch)
            self._search(branch.node)
            checkpoints.save()
            missing, price = self.target - branch.value, max(branch.node.price, 1.0)
            if run.over or missing < 0:
                continue
            if run.asked_gap and self.rows > _ROWS_OF_GRACE and branch.gain(2) < 0.15 * missing:
                return
            if "triples" in self.cuts and not branch.with_triples and branch.gain(1) < min(2 * missing, 0.1 * price):
                branch.with_triples, branch.values = True, branch.values[-1:]
            elif branch.gain(1) < min(2 * missing, 0.03 * price) + 1e-3 and not self._split(branch):
                return

    @solvers.paused_gc()
    def _tighten(self, branch: Branch) -> None:
        """One core: some rounds of cuts, and then the pricing that makes its bound count."""
        run, self.cores = self.run, self.cores + 1
        node = branch.node if branch.values else self._priced(branch, lambda: branch.node, None) or branch.node
        cuts = [name for name in self.cuts if branch.with_triples or name != "triples"]
        solver = run.build(lambda: CoreSolver(node, self.warm, cuts, run.cut_short), lambda late: late.manager.close())
        if solver is None:
            return
        rounds, solution = solver.rounds(_ROUNDS_PER_CORE, 0.05 / branch.value), None
        while step := run.unless_overdue(lambda: next(rounds, None), lambda _: solver.manager.close()):
            solution, rows = step.solution, step.rows
            run.solved(solver.manager.program, step.solve_seconds)
            run.log("cuts" if step.number else "core", self.warm.name, rows, sum(step.cuts.values()))
            if solution.bound > self.target + 0.2:
                break
        if solution is None or run.overdue:
            return
        solutions = [(self.backend.name, self._finish(solver, solution))] if self._is_for_the_backend() else []
        nodes: list[Node] = []
        for name, each in [*solutions, (self.warm.name, solution)]:
            needed = not nodes or branch.value <= self.target
            if needed and (priced := self._priced(branch, partial(solver.read, each), name)):
                nodes.append(priced)
        if not run.overdue:
            solver.manager.close()
        branch.node = max(nodes, key=lambda each: each.duals.total, default=node)
        branch.values.append(branch.value)
        self.rows += rows

    def _is_for_the_backend(self) -> bool:
        """A backend that the user chose solves the last LP of each core at the root. The default would only slow it."""
        chosen = self.warm is not self.backend and self.plan.backend != "highs"
        return chosen and len(self.branches) == 1 and not self.run.cut_short()

    def _finish(self, solver: CoreSolver, near: solvers.Solution) -> solvers.Solution:
        with self.backend.open(solver.manager.program) as session:
            tolerance, stop = 0.1 / near.bound, self.run.cut_short
            solution = session.solve(start=near.values, start_duals=near.duals, tolerance=tolerance, stop=stop)
        self.run.solved(session.program, solution.seconds)
        return solution

    def _priced(self, branch: Branch, read: Callable[[], Node], backend: str | None) -> Node | None:
        """Probe a node, and keep its exact bound on the whole lattice if that is the branch's best."""
        run = self.run
        node = run.unless_overdue(lambda: read().probed(run.cut_short))
        if node is None:
            return None
        if node.duals.value > branch.value:
            branch.leaf, branch.value = node.duals.leaf, node.duals.value
        bound = math.ceil(min(each.value for each in self.branches))
        run.certify(Certificate(bound, run.problem.reduce, tuple(each.leaf for each in self.branches)))
        run.log("pricing", backend)
        return node

    def _search(self, node: Node) -> None:
        """Search near the cut solution: for longer as that gets better, and while searching pays."""
        run, setting, before = self.run, self.setting, self.run.tokens
        if not run.over:
            search = Search(setting.lattice, setting.greedy, setting.slots, run.cut_short, self.plan.cores)
            bouts = min(2 * self.cores, _BOUTS[self.search_pays])
            run.offer_searched(search.guided(node.x, node.price, bouts, [self.plan.seed, self.cores], run.searched))
            self.search_pays = run.tokens != before

    def _split(self, branch: Branch) -> bool:
        """Branch on the fractional token that the cuts lean on most. False if that and all else has failed."""
        node, number = branch.node, self.setting.number
        weight = [1] * len(node.x)
        for cut in node.duals.cuts:
            for token in cut.tokens:
                weight[number[token]] += cut.weight
        score = np.minimum(node.x, 1 - node.x) * weight * node.fractional
        if not score.any():
            return branch.gain(6) > 1e-3
        self.branches.remove(branch)
        for selected in (True, False):
            child = node.deciding(int(score.argmax()), selected)
            value = branch.value if child.duals.feasible else math.inf
            leaf = replace(branch.leaf, decisions=child.duals.decisions)
            self.branches.append(Branch(leaf, value, child, branch.with_triples))
        self.run.log("branch")
        return True
