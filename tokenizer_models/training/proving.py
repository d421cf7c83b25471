"""The proof: rounds of cuts on the core, and branching where they stall.

The leaves of the tree, open or closed, are at all times a certificate. Choices rest on rounds and bounds, never
on the clock.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import solvers
from tokenizer_models.core.duals import Duals, Setting
from tokenizer_models.core.node import CoreSolver, Node
from tokenizer_models.cuts import LIFTED
from tokenizer_models.proof.certificate import Certificate, Leaf
from tokenizer_models.search.rounding import best_tokens
from tokenizer_models.search.sweep import Sweep
from tokenizer_models.training.checkpoint import Checkpoints
from tokenizer_models.training.run import Run
from tokenizer_models.training.sweeping import Course, search

V = dict(inner=3, its=400, widen=0.1, branch=0.03, log=0, passes=150, grow=0.0)


@dataclass(eq=False)
class Branch:
    """A leaf of the tree: its best multipliers so far and, while it is open, the node to go on from."""

    leaf: Leaf
    value: float
    node: Node | None
    values: list[float] = field(default_factory=list)  # after each core since the last change of course
    level: int = 0  # how many of the costlier families are in use

    def gain(self, cores: int) -> float:
        return self.values[-1] - self.values[-1 - cores] if len(self.values) > cores else math.inf


class Prover:
    def __init__(self, run: Run, plan: Any, threads: int, checkpoints: Checkpoints) -> None:
        self.run, self.plan, self.threads, self.checkpoints = run, plan, threads, checkpoints
        self.setting = Setting(run.problem.lattice_for(run.rule), run.rule == "greedy", run.problem.slots)
        names = list(LIFTED) if plan.cuts is None else plan.cuts
        self.cheap = [name for name in names if name in ("pairs", "cycles")]
        self.costly = [name for name in names if name not in self.cheap]
        native = {"solver": "pdlp", "pdlp_iteration_limit": 5000}  # its only method that starts warm from duals
        self.backend = solvers.Highs(native) if plan.backend == "highs" else solvers.backend(plan.backend)
        self.branches: list[Branch] = []
        self.cores = 0

    def start_from_sweep(self, course: Course) -> None:
        sweep: Sweep = course.sweep
        use, block = sweep.all_multipliers()
        charge = np.round((use - block if sweep.greedy else use) * self.setting.scale).astype(np.int64)
        self._open(Node(Duals(self.setting, charge), course.last.price, course.last.x))

    def start_from_leaves(self, leaves: tuple[Leaf, ...]) -> None:
        for leaf in leaves:
            duals = Duals.of_leaf(self.setting, leaf)
            chosen = best_tokens(duals.load, self.setting.slots, duals.fixed > 0)
            price = max(0, duals.load[~chosen & (duals.fixed == 0)].max(initial=0)) / self.setting.scale
            self._open(Node(duals, float(price), chosen.astype(float)))

    def _open(self, node: Node, level: int = 0) -> None:
        self.branches.append(Branch(node.duals.leaf, node.duals.value, node, level=level))

    @property
    def target(self) -> float:
        """A bound above this proves the asked gap."""
        return math.ceil((self.run.tokens or 0) / (1 + self.run.asked_gap)) - 1

    def prove(self) -> None:
        """Work on the lowest leaf until the run is over, or no way forward is left."""
        run = self.run
        while not run.over:
            branch = min(self.branches, key=lambda each: each.value)
            if branch.node is None:
                return
            self._work(branch)
            self._search(branch)
            self.checkpoints.save()
            missing = self.target - branch.value
            if run.over or missing < 0:
                branch.node = None
            elif run.asked_gap and self.cores > 8 and branch.gain(2) < 0.1 * missing:
                return
            elif branch.level < len(self.costly) and branch.gain(2) < V["widen"] * missing:
                branch.level, branch.values = branch.level + 1, branch.values[-1:]
            elif branch.gain(3) < V["branch"] * missing + 1e-3 and not self._split(branch):
                return

    def _work(self, branch: Branch) -> None:
        run, node = self.run, branch.node
        self.cores += 1
        if node.margin is None or not branch.values:
            node = self._priced(branch, node, None)
        warm = solvers.Halpern(V["its"]) if self.plan.method == "auto" else self.backend
        solver = CoreSolver(node, warm, self.cheap + self.costly[: branch.level], run.cut_short)
        with solver.manager as manager:
            for step in solver.rounds(V["inner"], 0.05 / max(branch.value, 1)):
                run.log("cuts" if step.number else "core", warm.name, step.rows, sum(step.cuts.values()))
                if V["log"]:
                    print(f"      {step.solution.objective:.2f} {step.solution.bound:.2f} {step.cuts} {len(solver.lifting.joint)} {step.solve_seconds:.1f} {step.separation_seconds:.1f}")
                if step.solution.bound > self.target + 0.2:
                    break
            solutions = {warm.name: step.solution}
            closing = step.solution.bound > self.target and len(self.branches) == 1 and not run.asked_gap
            if closing and warm is not self.backend:
                solutions = {self.backend.name: self._finish(manager.program, step.solution)} | solutions
            nodes = []
            for name, solution in solutions.items():
                if not nodes or not run.over:
                    nodes.append(self._priced(branch, solver.read(solution), name, step.rows))
        branch.node = max(nodes, key=lambda each: each.duals.total)
        branch.values.append(branch.value)
        if V["log"]:
            print(f"   value {branch.node.duals.value:.2f} best {branch.value:.2f} level {branch.level} depth {len(node.duals.decisions)} leaves {len(self.branches)} open {sum(b.value<=self.target for b in self.branches)} core {len(solver.core.tokens)} paths {len(solver.core.columns.cost)} frac {branch.node.fractional.sum()} cuts {len(branch.node.duals.cuts)} price {branch.node.price:.2f}", flush=True)

    def _finish(self, program: solvers.Program, near: solvers.Solution) -> solvers.Solution:
        """The LP that could end the proof goes to the backend, to be solved closely."""
        with self.backend.open(program) as session:
            tolerance = 0.1 / abs(near.bound)
            return session.solve(start=near.values, start_duals=near.duals, tolerance=tolerance, stop=self.run.cut_short)

    def _priced(self, branch: Branch, node: Node, backend: str | None, rows: int = 0) -> Node:
        """Probe, and keep the exact bound on the whole lattice if it is the branch's best."""
        node = node.probed(self.run.cut_short)
        if node.duals.value > branch.value:
            branch.leaf, branch.value = node.duals.leaf, node.duals.value
        self._certify()
        self.run.log("pricing", backend, rows)
        return node

    def _certify(self) -> None:
        bound = math.ceil(min(branch.value for branch in self.branches))
        self.run.certify(Certificate(bound, self.run.problem.reduce, tuple(branch.leaf for branch in self.branches)))

    def _search(self, branch: Branch) -> None:
        """Round the cut solution and anneal the core's tokens."""
        run, node = self.run, branch.node
        if not run.over and (self.cores < 6 or self.cores % 3 == 0 or node.fractional.sum() < 50):
            start = best_tokens(np.where(node.x > 0.01, node.x, 0), self.setting.slots, self.setting.lattice.forced)
            movable = node.fractional | (np.abs(node.margin) < 0.1 * node.price)
            search(run, start, movable, node.price, V["passes"] + self.cores, self.plan.seed, self.threads)

    def _split(self, branch: Branch) -> bool:
        """Branch on the fractional token that the cuts lean on most. False if none is fractional."""
        node, number = branch.node, self.setting.number
        weight = np.ones(len(node.x))
        for cut in node.duals.cuts:
            weight[[number[token] for token in cut.tokens]] += cut.weight
        score = np.minimum(node.x, 1 - node.x) * weight * node.fractional
        if not score.any():
            return branch.gain(6) > 1e-3
        self.branches.remove(branch)
        for selected in (True, False):
            child = node.deciding(int(score.argmax()), selected)
            feasible = (child.duals.fixed > 0).sum() <= self.setting.slots
            leaf = replace(branch.leaf, decisions=child.duals.decisions)
            self.branches.append(Branch(leaf, branch.value if feasible else math.inf, child, level=branch.level))
        self.run.log("branch")
        return True
