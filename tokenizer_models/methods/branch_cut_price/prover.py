"""The proof: rounds of cuts on the core, and branching where they stall.

Choices rest on rounds and bounds, never on the clock or the number of processors.
"""

import math

import numpy as np

import solvers
from tokenizer_models.cuts import core_families
from tokenizer_models.errors import InputError
from tokenizer_models.heuristics.rounding import best_tokens
from tokenizer_models.methods.branch_cut_price.data import ProofData
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.in_parts import prove_in_parts
from tokenizer_models.methods.branch_cut_price.leaf_solver import ROWS_OF_GRACE, LeafSolver, Task
from tokenizer_models.methods.branch_cut_price.leaves import duals_of
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.node_solve import Report
from tokenizer_models.methods.branch_cut_price.other_families import OtherFamilies
from tokenizer_models.methods.branch_cut_price.sampling import search_from_draws
from tokenizer_models.methods.branch_cut_price.tree import Branch, Tree
from tokenizer_models.methods.branch_cut_price.windows import chosen_breaks
from tokenizer_models.methods.run import Run

_FEWEST_BOUTS, _MOST_BOUTS = 4, 24  # of each kind of search, after a core
_TIME_FOR_PARTS = 0.5  # a core's gain, as a share of what is still missing
_PRECISION = 0.05  # of a core's LP, in tokens


def first_nodes(run: Run) -> list[Node]:
    """Where the sweep ended or, in a resumed run that had none, the leaves of the certificate."""
    lattice, certificate = run.lattice, run.incumbent.certificate
    if run.sweep is not None and run.point is not None:
        breaks = chosen_breaks(lattice.edges, run.sweep.flow, for_optimality=not run.options.gap)
        data, (use, block) = ProofData(lattice, run.slots, run.side, breaks), run.sweep.all_multipliers()
        duals = Duals.of_charges(data, use - block if len(block) else use, run.point.side_multipliers)
        return [Node(duals, run.point.price, run.point.x)]
    assert certificate is not None
    data = ProofData(lattice, run.slots, run.side, certificate.breaks)
    every = (duals_of(data, leaf) for leaf in certificate.leaves)
    return [Node(each, 0.0, 1.0 * best_tokens(each.load, data.slots, each.fixed > 0)) for each in every]


class Prover:
    """Works on a tree whose first leaves are `nodes`."""

    def __init__(self, run: Run, nodes: list[Node]) -> None:
        self.run, self.data, self.tree = run, nodes[0].duals.data, Tree(nodes)
        lifted, others = core_families(run.options.families)
        if run.options.method == "core" and not solvers.abilities(run.options.solver).duals:
            raise InputError(f'The method "core" needs duals, and the backend {run.options.solver.name} gives none.')
        self.others = OtherFamilies(others, run, self.data) if others else None
        self.solver, self.bouts = LeafSolver(run, lifted, self.others), [_FEWEST_BOUTS * 2] * 2
        self._has_had_parts = False
        self._tested: object = None  # the last tokenizer that the cuts were tested against

    @property
    def ceiling(self) -> float:
        """A leaf with a higher bound holds no vocabulary."""
        return math.inf if self.data.side is None else self.data.side.ceiling

    @property
    def target(self) -> float:
        """A leaf with a bound above this is closed."""
        return min(self.run.incumbent.enough, self.ceiling)

    def prove(self) -> None:
        """Work on the lowest leaves until the run is over, or no way forward is left."""
        run = self.run
        try:
            self._take_bound()
            while not run.over and (branches := self.tree.lowest(self.target)):
                self._test_cuts()
                tasks = [Task(branch, self.target, _PRECISION, len(self.tree.branches) == 1) for branch in branches]
                for report in self.solver.solve(tasks):
                    self._follow(report)
                self._search(branches[0].node)
                run.save()
                if not all(run.over or self._goes_on(branch) for branch in branches):
                    break
        except MemoryError as error:
            way_out = "top (--top) or min_count (--min-count) makes room"
            run.notes.append(f"Cuts and branching stopped for lack of memory: {error}; {way_out}.")
        except OverflowError as error:
            run.notes.append(f"Cuts and branching stopped: {error}.")
        self._test_cuts()

    def _goes_on(self, branch: Branch) -> bool:
        """Where cuts slow down, bound independent parts apart, and where they stop paying, branch. False if stalled."""
        run, missing = self.run, self.target - branch.value
        if missing < 0:
            return True
        is_root = len(self.tree.branches) == 1 and branch.node.duals.rows is None
        if is_root and not self._has_had_parts and branch.gain(1) < _TIME_FOR_PARTS * missing:
            self._has_had_parts = prove_in_parts(run, branch.node, self.solver, self._search)
            if run.over:
                return True
        if run.options.gap and self.solver.rows > ROWS_OF_GRACE and branch.gain(2) < 0.15 * missing:
            return False
        return branch.cuts_pay(missing, "triples" in self.solver.lifted) or self._split(branch)

    def _follow(self, report: Report) -> None:
        if report.node is not None:
            self._take_bound()
            self.run.log(report.stage, report.backend)
        elif report.size:
            self.run.log(report.stage, report.backend, report.size.rows, report.cuts)

    def _take_bound(self) -> None:
        if (self.run.is_certifiable or self.data.side) and (certificate := self.tree.certificate()):
            self.run.incumbent.certify(certificate)
        self.run.incumbent.raise_bound(self.tree.bound if self.tree.bound <= self.ceiling else math.inf, "duals")

    def _test_cuts(self) -> None:
        """Raise an error if the best vocabulary shows that some family's row is not valid."""
        best = self.run.incumbent
        if self.others is None or best.tokenizer is None:
            return
        if best.tokenizer is not self._tested:
            self._tested = best.tokenizer
            self.others.must_allow(best.tokenizer)
        if self.others.returned and self.tree.bound > best.value + 1e-6 * (1 + abs(best.value)):
            names = ", ".join(dict.fromkeys(cuts.family for cuts in self.others.returned))
            raise InputError(f"The cuts of {names} are not valid: together they exclude a real vocabulary.")

    def _search(self, node: Node) -> None:
        """Search near the cut solution in two ways: for longer as that gets better, and while each of them pays."""
        run, seed = self.run, [self.run.options.seed, self.solver.solves]
        search = run.search(node.duals.side_multipliers)

        def from_draws(bouts: int) -> np.ndarray | None:
            return search_from_draws(search, node.x, node.pairs, node.undecided, node.price, bouts, seed, run.searched)

        def guided(bouts: int) -> np.ndarray | None:
            return search.guided(node.x, node.price, bouts, seed, run.searched)

        for way, find in enumerate((from_draws, guided)):
            before = run.incumbent.value
            if not run.over and (found := find(min(2 * self.solver.solves, self.bouts[way]))) is not None:
                run.offer_searched(found)
                paid = run.incumbent.value < before
                self.bouts[way] = _MOST_BOUTS if paid else max(self.bouts[way] // 2, _FEWEST_BOUTS)

    def _split(self, branch: Branch) -> bool:
        """Branch on a fractional token. False if there is none, and all else has failed."""
        run, token = self.run, branch.branching_token()
        if token is None:
            run.offer(branch.node.x > 0.5, "rounding")
            self._search(branch.node)
            return branch.value > self.target or branch.gain(6) > 1e-3
        self.solver.require_room(self.tree)
        self.tree.split(branch, token)
        run.log("branch")
        return True
