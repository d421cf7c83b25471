"""A node's solve: one core with some rounds of cuts, and then the pricing that makes its bound count."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from solvers import Backend, Solution, Stop
from solvers.program import Size
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.other_families import OtherFamilies
from tokenizer_models.methods.branch_cut_price.solver import CoreSolver

_ROUNDS = 4


class Report(NamedTuple):
    """What a stage has done. That of `pricing` gives a node, whose bound holds on the whole lattice."""

    stage: str
    backend: str | None = None
    solution: Solution | None = None
    size: Size | None = None
    cuts: int = 0
    separated: bool = False  # whether the families have been called
    seconds: float = 0.0  # of building
    node: Node | None = None


Reports = Generator[Report, None, None]


@dataclass(frozen=True, eq=False)
class NodeSolve:
    """`warm` solves the core's LPs. A `finisher` solves the last one again, and its duals are priced first."""

    node: Node
    is_priced: bool
    lifted: Sequence[str]
    others: OtherFamilies | None
    target: float  # a bound above this is enough
    precision: float  # of the LPs, in tokens
    warm: Backend
    finisher: Backend | None = None

    def reports(self, stop: Stop) -> Reports:
        node = self.node
        if not self.is_priced:
            yield Report("pricing", node=(node := node.priced(stop)))
        if stop():
            return
        began = time.monotonic()
        with CoreSolver(node, self.warm, self.lifted, self.others, stop) as solver:
            yield Report("build", seconds=time.monotonic() - began)
            tolerance, session = self.precision / max(abs(node.duals.value), 1.0), solver.session
            for step in solver.rounds(_ROUNDS, tolerance):
                stage, near = "cuts" if step.number else "core", step.solution
                yield Report(stage, self.warm.name, near, session.program.size, step.cuts)
                if near.bound > self.target + 0.6 * self.precision:  # pricing can lose a little to rounding
                    if self.others and not self.others.is_called and near.values is not None:
                        solver.separate(near.values)  # whoever gives a family wants to see it run
                    break
            solutions = [(self.warm.name, near)]
            if self.finisher and not stop():
                with self.finisher.open(session.program) as other:
                    exact = other.solve(start=near.values, start_duals=near.duals, tolerance=2 * tolerance, stop=stop)
                yield Report("core", self.finisher.name, exact, session.program.size)
                solutions.insert(0, (self.finisher.name, exact))
            for name, solution in solutions:
                node = solver.read(solution)
                yield Report("pricing", name, separated=solver.has_separated, node=node)
                if node.duals.value > self.target:
                    break
