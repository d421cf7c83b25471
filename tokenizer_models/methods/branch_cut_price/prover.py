"""The proof: rounds of cuts on the core, and branching where they stall.

Choices rest on rounds and bounds, never on the clock or the number of processors.
"""

import math
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import solvers
from tokenizer_models.cuts import core_families
from tokenizer_models.errors import InputError
from tokenizer_models.heuristics.rounding import best_tokens
from tokenizer_models.memory import available_memory
from tokenizer_models.methods.branch_cut_price.data import ProofData
from tokenizer_models.methods.branch_cut_price.duals import Duals
from tokenizer_models.methods.branch_cut_price.leaves import duals_of
from tokenizer_models.methods.branch_cut_price.node import Node
from tokenizer_models.methods.branch_cut_price.node_solve import NodeSolve, Report, Reports
from tokenizer_models.methods.branch_cut_price.other_families import OtherFamilies
from tokenizer_models.methods.branch_cut_price.sampling import search_from_draws
from tokenizer_models.methods.branch_cut_price.tree import Branch, Tree
from tokenizer_models.methods.branch_cut_price.windows import LONGEST_IN_PATHS, chosen_breaks
from tokenizer_models.methods.run import Run

_STEPS_PER_ROUND = 500
_SLOWING, _SLOW = 0.15, 0.07  # a core's gain, in worths of a slot. The next gains about a third, and a branch 0.15
_FEWEST_BOUTS, _MOST_BOUTS = 4, 24  # of each kind of search, after a core
_BYTES_PER_NONZERO = 400  # of a master, while it is solved and its cuts are separated
_SPARE_BYTES = 500_000_000  # the tree grows no further with less memory free
_ROWS_OF_GRACE = 100_000  # so much work is cheap enough not to ask whether it pays


def first_nodes(run: Run) -> list[Node]:
    """Where the sweep ended or, in a resumed run that had none, the leaves of the certificate."""
    lattice, certificate = run.lattice, run.incumbent.certificate
    if run.sweep is not None and run.point is not None:
        is_long = lattice.lengths.max() > LONGEST_IN_PATHS
        breaks = chosen_breaks(lattice.edges, run.sweep.flow) if is_long else np.zeros(0, np.int64)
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
        self.lifted, others = core_families(run.options.families)
        if run.options.method == "core" and not solvers.abilities(run.options.solver).duals:
            raise InputError(f'The method "core" needs duals, and the backend {run.options.solver.name} gives none.')
        self.others = OtherFamilies(others, run, self.data) if others else None
        self.solves, self.rows, self.largest, self.bouts = 0, 0, 0, [_FEWEST_BOUTS * 2] * 2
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
                self._solve(branches)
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
        """Where the bound has slowed down, add triples, and after that branch. False if stalled."""
        missing, worth = self.target - branch.value, branch.node.worth
        if missing < 0:
            return True
        if self.run.options.gap and self.rows > _ROWS_OF_GRACE and branch.gain(2) < 0.15 * missing:
            return False
        if "triples" in self.lifted and not branch.with_triples and branch.gain(1) < min(2 * missing, _SLOWING * worth):
            branch.with_triples, branch.values = True, branch.values[-1:]
        return branch.gain(1) > min(2 * missing, _SLOW * worth) + 1e-3 or self._split(branch)

    def _solve(self, branches: list[Branch]) -> None:
        """One core for each branch, in as many threads as processors and memory allow."""
        run, clock = self.run, self.run.clock
        room = (available_memory() - _SPARE_BYTES) // max(_BYTES_PER_NONZERO * self.largest, 1)
        # A user's backend may not be safe in threads, and a family's rows may depend on the order of its calls.
        one_by_one = run.options.method == "core" or (self.others is not None and bool(self.others.returned))
        workers = 1 if one_by_one else max(1, min(run.options.processors, len(branches), room))
        jobs = [self._job(branch, run.options.processors // workers).reports(clock.stop) for branch in branches]
        if workers == 1:
            for branch, job in zip(branches, jobs, strict=True):
                self._follow(
                    branch, iter(partial(solvers.unless_stopped, partial(next, job, None), clock.overdue), None)
                )
            return
        is_left = threading.Event()

        def in_full(job: Reports) -> list[Report]:
            return solvers.unless_stopped(lambda: list(job), lambda: is_left.is_set() or clock.overdue()) or []

        with ThreadPoolExecutor(workers) as pool:
            try:
                for branch, reports in zip(branches, pool.map(in_full, jobs), strict=True):
                    self._follow(branch, reports)
            finally:
                is_left.set()

    def _job(self, branch: Branch, threads: int) -> NodeSolve:
        """A named backend finishes each core at the root, or under the method `core` solves every LP."""
        options = self.run.options
        lifted = [name for name in self.lifted if branch.with_triples or name != "triples"]
        job = partial(NodeSolve, branch.node, bool(branch.values), lifted, self.others, self.target)
        built_in = solvers.Halpern(_STEPS_PER_ROUND, 1, threads)
        if not options.names_backend or options.solver == solvers.Halpern(threads=options.threads or 1):
            return job(built_in)
        if options.method == "core":
            return job(options.solver)
        finishes = len(self.tree.branches) == 1 and solvers.abilities(options.solver).duals
        return job(built_in, options.solver if finishes else None)

    def _follow(self, branch: Branch, reports: Iterable[Report]) -> None:
        """Log a core's stages, take its bounds, and go on from its best priced node."""
        run, nodes, rows = self.run, [], 0
        for report in reports:
            if report.node is not None:
                if report.backend:  # else it is the node that the core starts from
                    nodes.append(report.node)
                run.cuts_ran |= report.separated
                branch.offer(report.node.duals)
                self._take_bound()
                run.log(report.stage, report.backend)
            elif report.backend and report.size and report.solution:
                rows, self.largest = report.size.rows, max(self.largest, report.size.nonzeros)
                run.solved(report.backend, report.size, report.solution)
                run.log(report.stage, report.backend, rows, report.cuts)
            else:
                run.spend("build_seconds", report.seconds)
        branch.node = max(nodes, key=lambda each: each.duals.total, default=branch.node)
        branch.values.append(branch.value)
        self.solves, self.rows = self.solves + 1, self.rows + rows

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
        run, seed = self.run, [self.run.options.seed, self.solves]
        search = run.search(node.duals.side_multipliers)

        def from_draws(bouts: int) -> np.ndarray | None:
            return search_from_draws(search, node.x, node.pairs, node.undecided, node.price, bouts, seed, run.searched)

        def guided(bouts: int) -> np.ndarray | None:
            return search.guided(node.x, node.price, bouts, seed, run.searched)

        for way, find in enumerate((from_draws, guided)):
            before = run.incumbent.value
            if not run.over and (found := find(min(2 * self.solves, self.bouts[way]))) is not None:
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
        if self.rows > _ROWS_OF_GRACE and available_memory() < _SPARE_BYTES:
            raise MemoryError(f"the tree has {len(self.tree.branches):,} leaves")
        self.tree.split(branch, token)
        run.log("branch")
        return True
