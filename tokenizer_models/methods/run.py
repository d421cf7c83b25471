"""One run: what its stages share, and what a stage is."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

import solvers
from tokenizer_models.heuristics.bpe import Merges
from tokenizer_models.heuristics.local import Search
from tokenizer_models.heuristics.pricing import PricedSide
from tokenizer_models.lattice import Lattice, Problem
from tokenizer_models.methods.clock import Clock
from tokenizer_models.methods.incumbent import Incumbent, Objective
from tokenizer_models.methods.options import Options
from tokenizer_models.tokenizer import Tokenizer

if TYPE_CHECKING:
    from solvers import Solution
    from solvers.program import Size
    from tokenizer_models.formulations import Formulation
    from tokenizer_models.formulations.compiled import CompiledModel
    from tokenizer_models.lattice.side_rows import SideRows
    from tokenizer_models.methods.first_order.sweep import Sweep

Built = TypeVar("Built")


class Step(NamedTuple):
    """One line of a run's history: the best bound and count so far, and the stage that has just reported."""

    seconds: float
    stage: str
    backend: str | None
    lower_bound: float | None
    tokens: int | None
    gap: float | None
    rows: int = 0
    cuts: int = 0
    objective: float | None = None  # the best so far, where that is not the token count


@dataclass(frozen=True, eq=False)
class FractionalPoint:
    """A solution of the relaxation, by candidate, with the multipliers' side of it."""

    x: np.ndarray
    load: np.ndarray  # what each token is worth at the multipliers, less its own costs
    price: float  # of a slot
    bound: float  # the Lagrangian bound that these loads give
    typical_load: float  # what a fractional token saves, before its own costs; the price, if it has none
    side_multipliers: np.ndarray = field(default_factory=lambda: np.zeros(0))


class Stage(NamedTuple):
    """A part of a run. `why_not` gives None if it applies now, and otherwise the reason, as a clause."""

    name: str
    why_not: Callable[["Run"], str | None]
    work: Callable[["Run"], None]


@dataclass(eq=False)
class Run:
    """The problem, how to solve it, and all that the stages have found so far."""

    problem: Problem
    formulation: "Formulation"
    rule: str
    options: Options
    clock: Clock
    merges: Merges  # BPE's, at the same size
    report: Callable[[Step], None] = lambda step: None
    compiled: "CompiledModel | None" = None  # the Pyomo model, once there is one
    not_flow: str | None = None  # why the model is not the flow block plus side rows, if it is not
    side: "SideRows | None" = None
    own_columns: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # of `side.own`, in `compiled`
    orders: np.ndarray | None = None  # for JOLT as published, each pretoken's order in the first round
    bpe_tokens: int | None = None  # BPE's own count, unless it was cut short
    has_budget: bool = True  # false where a user has taken the budget row off, or made it a side row
    save: Callable[[], None] = lambda: None  # writes a checkpoint, if one is due

    sweep: "Sweep | None" = None
    point: FractionalPoint | None = None
    searched: np.ndarray | None = None  # the best that local search has found, over the candidates
    cuts_ran: bool = False  # whether the cut families have been called
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    effort: dict[str, float] = field(default_factory=dict)  # the backends' largest model, seconds, iterations, nodes
    lp_value: float | None = None  # of the first LP that a backend solved to optimality
    incumbent: Incumbent = field(init=False)

    def __post_init__(self) -> None:
        self.incumbent = Incumbent(self.problem, self.options.gap, Objective())

    @property
    def lattice(self) -> Lattice:
        return self.problem.lattice_for(self.rule)

    @property
    def slots(self) -> int:
        return self.problem.slots if self.has_budget or self.side is None else self.lattice.candidates

    @property
    def is_swept(self) -> bool:
        """Whether the run takes the fast path, rather than handing the whole model to the backend."""
        rounds_after_cuts = self.options.rounding and self.options.families
        return self.not_flow is None and self.options.method != "direct" and not rounds_after_cuts

    @property
    def is_constrained(self) -> bool:
        """Whether side rows or another objective decide which vocabulary is best."""
        return self.incumbent.objective.evaluate is not None

    @property
    def has_users_rows(self) -> bool:
        """Whether those are a model's, which no result saves and no certificate covers."""
        return self.is_constrained and self.options.objective == "total"

    @property
    def is_certifiable(self) -> bool:
        """Whether a certificate of the problem without any side rows bounds this run's objective."""
        return self.formulation.has_bound and self.incumbent.objective.counts_tokens and self.has_budget

    @property
    def why_over(self) -> str | None:
        if self.incumbent.reached:
            return "the asked gap was already proven"
        if self.incumbent.bound == math.inf:
            return "the model is infeasible"
        return "the run was cut short" if self.clock.stop() else None

    @property
    def over(self) -> bool:
        return self.why_over is not None

    def search(self, side_multipliers: np.ndarray | None = None) -> Search:
        """Local search on this run's lattice, with any side rows priced at these multipliers."""
        priced = None if self.side is None or side_multipliers is None else PricedSide(self.side, side_multipliers)
        clock, threads = self.clock, self.options.processors
        return Search(self.lattice, self.slots, clock.stop, clock.overdue, threads, priced)

    def offer(self, tokens: Iterable[bytes] | np.ndarray, stage: str, backend: str | None = None) -> float:
        """Offer a vocabulary, as tokens or as a mask over the candidates, and return its value."""
        listed = self.lattice.spell(np.flatnonzero(tokens)) if isinstance(tokens, np.ndarray) else tokens
        tokenizer = self.problem.tokenizer(listed, self.rule)
        fits = len(tokenizer.tokens) <= self.problem.slots or not self.has_budget
        value = self.incumbent.offer(tokenizer) if fits else math.inf
        self.log(stage, backend)
        return value

    def offer_searched(self, selected: np.ndarray) -> None:
        if self.offer(selected, "search") < math.inf:
            self.searched = selected

    def used(self, tokenizer: Tokenizer) -> list[bytes]:
        """The learnt tokens that the encoder emits on the corpus."""
        usage, ids = tokenizer.usage(self.problem.corpus).tolist(), tokenizer.token_ids
        return [token for token in tokenizer.tokens if usage[ids[token]]]

    def build(self, make: Callable[[], Built]) -> Built | None:
        """Time the building of a model. None if the run is cut short first."""
        began = self.clock.seconds
        built = solvers.unless_stopped(make, self.clock.stop)
        self.spend("build_seconds", self.clock.seconds - began)
        return built

    def spend(self, name: str, amount: float) -> None:
        self.effort[name] = self.effort.get(name, 0) + amount

    def solved(self, backend: str, size: "Size", solution: "Solution") -> None:
        """Credit a solve. Where the user has named a backend, the figures are of its work alone."""
        if self.options.names_backend and backend != self.options.solver.name:
            return
        if size.nonzeros >= self.effort.get("nonzeros", 0):
            self.effort.update(size._asdict())
        self.spend("solve_seconds", solution.seconds)
        for name, amount in (("iterations", solution.iterations), ("nodes", solution.nodes)):
            if amount is not None:
                self.spend(name, amount)

    def log(self, stage: str, backend: str | None = None, rows: int = 0, cuts: int = 0) -> None:
        best = self.incumbent
        figures = best.reported(best.bound if best.reports_tokens else best.lower_bound), best.tokens, best.gap
        objective = None if best.reports_tokens else best.reported(best.value)
        self.steps.append(Step(self.clock.seconds, stage, backend, *figures, rows, cuts, objective))
        self.report(self.steps[-1])
