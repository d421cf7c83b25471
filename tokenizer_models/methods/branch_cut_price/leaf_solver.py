"""One core for each of several leaves, in as many threads as processors and memory allow."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import solvers
from tokenizer_models.memory import available_memory
from tokenizer_models.methods.branch_cut_price.node_solve import NodeSolve, Report, Reports
from tokenizer_models.methods.branch_cut_price.other_families import OtherFamilies
from tokenizer_models.methods.branch_cut_price.tree import Branch, Tree
from tokenizer_models.methods.run import Run

ROWS_OF_GRACE = 100_000  # so much work is cheap enough not to ask whether it pays
_STEPS_PER_ROUND = 500
_BYTES_PER_NONZERO = 400  # of a master, while it is solved and its cuts are separated
_SPARE_BYTES = 500_000_000  # a tree grows no further with less memory free


class Task(NamedTuple):
    branch: Branch
    target: float  # a bound above this is enough
    precision: float  # of the LPs, in tokens
    is_root: bool = False


class LeafSolver:
    """It counts its `solves` and their `rows`, and credits them to the run."""

    def __init__(self, run: Run, lifted: Sequence[str], others: OtherFamilies | None) -> None:
        self.run, self.lifted, self.others = run, lifted, others
        self.solves, self.rows, self._largest = 0, 0, 0

    def solve(self, tasks: list[Task]) -> Iterator[Report]:
        """Move each branch on by one core. Reports come in the tasks' order, each once its branch has the bound."""
        run, clock = self.run, self.run.clock
        room = (available_memory() - _SPARE_BYTES) // max(_BYTES_PER_NONZERO * self._largest, 1)
        # A user's backend may not be safe in threads, and a family's rows may depend on the order of its calls.
        one_by_one = run.options.method == "core" or (self.others is not None and bool(self.others.returned))
        workers = 1 if one_by_one else max(1, min(run.options.processors, len(tasks), room))
        jobs = [self._job(task, run.options.processors // workers).reports(clock.stop) for task in tasks]
        if workers == 1:
            for task, job in zip(tasks, jobs, strict=True):
                reports = iter(partial(solvers.unless_stopped, partial(next, job, None), clock.overdue), None)
                yield from self._taken(task.branch, reports)
            return
        is_left = threading.Event()

        def in_full(job: Reports) -> list[Report]:
            return solvers.unless_stopped(lambda: list(job), lambda: is_left.is_set() or clock.overdue()) or []

        with ThreadPoolExecutor(workers) as pool:
            try:
                for task, listed in zip(tasks, pool.map(in_full, jobs), strict=True):
                    yield from self._taken(task.branch, listed)
            finally:
                is_left.set()

    def require_room(self, tree: Tree) -> None:
        if self.rows > ROWS_OF_GRACE and available_memory() < _SPARE_BYTES:
            raise MemoryError(f"the tree has {len(tree.branches):,} leaves")

    def _job(self, task: Task, threads: int) -> NodeSolve:
        """A named backend finishes each core at the root, or under the method `core` solves every LP."""
        options, branch = self.run.options, task.branch
        lifted = [name for name in self.lifted if branch.with_triples or name != "triples"]
        job = partial(NodeSolve, branch.node, bool(branch.values), lifted, self.others, task.target, task.precision)
        built_in = solvers.Halpern(_STEPS_PER_ROUND, 1, threads)
        if not options.names_backend or options.solver == solvers.Halpern(threads=options.threads or 1):
            return job(built_in)
        if options.method == "core":
            return job(options.solver)
        return job(built_in, options.solver if task.is_root and solvers.abilities(options.solver).duals else None)

    def _taken(self, branch: Branch, reports: Iterable[Report]) -> Iterator[Report]:
        run, nodes, rows = self.run, [], 0
        for report in reports:
            if report.node is not None:
                if report.backend:  # else it is the node that the core starts from
                    nodes.append(report.node)
                run.cuts_ran |= report.separated
                branch.offer(report.node.duals)
            elif report.backend and report.size and report.solution:
                rows, self._largest = report.size.rows, max(self._largest, report.size.nonzeros)
                run.solved(report.backend, report.size, report.solution)
            else:
                run.spend("build_seconds", report.seconds)
            yield report
        branch.go_on_from(nodes)
        self.solves, self.rows = self.solves + 1, self.rows + rows
