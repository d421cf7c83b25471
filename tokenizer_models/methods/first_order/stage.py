"""The fast path: the sweep raises the bound and local search lowers the count, by turns.

Every decision rests on iterations and token counts, never on the clock, so that runs repeat exactly.
"""

from typing import NamedTuple

import numpy as np

from tokenizer_models.heuristics.local import HOT
from tokenizer_models.heuristics.pricing import PricedSide
from tokenizer_models.heuristics.rounding import round_vocabulary
from tokenizer_models.methods.balancing import balance
from tokenizer_models.methods.branch_cut_price.stage import BRANCH_CUT_PRICE
from tokenizer_models.methods.first_order.sweep import Relaxation, Sweep
from tokenizer_models.methods.run import FractionalPoint, Run, Stage
from tokenizer_models.methods.start import bpe_price, bpe_tokens
from tokenizer_models.threads import Stopped

_NOISE = 6  # in x, times the iterations so far
_MOST_ITERATIONS = 20_000
_SIDE_ROWS_SETTLE = 40  # iterations, until which a flat bound says nothing
_LARGE = 1_000_000  # edges
_LITTLE = 0.05, 0.25  # of what is missing: as a rule, and on a lattice ten times _LARGE
_LIKELY_GAP = 0.005
_FREE = 0.1  # a price of a slot, in tokens
_CLOSER_THAN_THE_LP = 25  # slots' worth of tokens; on a large lattice so small a gap takes cuts, as a rule
_MOST_BOUTS, _PAYS = 8, 0.03  # a bout pays if it closes this share of what is missing
_HOTTEST = 0.4  # in prices of a slot
_CLOSE = 5e-5  # a bound that rises by less than this share of itself has converged


class _Restart(NamedTuple):
    iterations: int
    bound: float
    x: np.ndarray


class SweepProgress:
    """The sweep, and its restarts over the later half of its iterations. It hands each bound to the run."""

    def __init__(self, run: Run) -> None:
        lattice = run.lattice
        self.run, self.sweep = run, Sweep(lattice, run.options.processors, run.side)
        self._unsettled = 0 if run.side is None else _SIDE_ROWS_SETTLE
        self._recent: list[_Restart] = []
        self._gains = np.inf, np.inf  # of the bound, at the last two restarts
        self._record(self.sweep.start(run.slots, lattice.select(bpe_tokens(run)), bpe_price(run), run.clock.overdue))

    @property
    def rise(self) -> float:
        """What the later half has added to the bound: more than is left to gain, as a rule."""
        bounds = [restart.bound for restart in self._recent]
        return max(bounds) - min(bounds) if self._recent[0].iterations > self._unsettled else np.inf

    @property
    def likely_left(self) -> float:
        """What the bound would still gain if its gains kept falling as the last two did. It is hopeful, as a rule."""
        earlier, last = self._gains
        return last**2 / (earlier - last) if 0 < last < earlier < np.inf else np.inf

    def advance(self) -> None:
        run, last = self.run, self.sweep.advance(self.run.clock.stop)
        self._gains = self._gains[1], last.bound - self.last.bound
        self._record(last)
        while self._recent[1].iterations <= last.iterations // 2 and len(self._recent) > 2:
            del self._recent[0]
        run.sweep = self.sweep
        run.point = FractionalPoint(last.x, last.load, last.price, last.bound, last.typical_load, last.side_multipliers)
        run.log("sweep")

    def converge(self, tolerance: float) -> None:
        """Go on until the bound rises by no more than this share of itself."""
        self.advance()
        while self.rise > tolerance * abs(self.last.bound) and self.can_go_on:
            self.advance()

    @property
    def can_go_on(self) -> bool:
        is_unbounded = self.run.incumbent.bound == -np.inf and self.last.iterations > 5 * _SIDE_ROWS_SETTLE
        is_over = self.run.clock.stop() or self.run.incumbent.bound == np.inf or is_unbounded
        return self.last.iterations < _MOST_ITERATIONS and not is_over

    def doubtful(self) -> np.ndarray:
        """The candidates that were not plainly in or out all along."""
        mean = np.mean([restart.x for restart in self._recent[1:]], axis=0)
        return np.minimum(mean, 1 - mean) > _NOISE / self.last.iterations

    def _record(self, last: Relaxation) -> None:
        self.last, side, best = last, self.run.side, self.run.incumbent
        self._recent.append(_Restart(last.iterations, last.bound, last.x.astype(np.float32)))
        if side is None:
            best.certify(last.certificate)
        elif (certificate := side.certificate(last.certificate, last.total, last.side_multipliers)) is not None:
            best.certify(certificate)
        else:
            best.raise_bound(np.inf if last.bound > side.ceiling else last.bound, "duals")


def _why_not(run: Run) -> str | None:
    if not run.is_swept:
        return run.not_flow or "the whole model goes to the backend"
    if run.options.rounding:
        return None
    if (certificate := run.incumbent.certificate) and any(leaf.terms or leaf.decisions for leaf in certificate.leaves):
        return "the run resumes from its cuts"
    is_settled_at_start = run.incumbent.reached and not run.clock.stop() and not run.formulation.is_annealed
    return None if is_settled_at_start else run.why_over  # one restart gives the result a relaxation


def _sweep(run: Run) -> None:
    try:
        progress = SweepProgress(run)
    except Stopped:
        return
    if rounding := run.options.rounding:
        progress.converge(1e-6)
        flow = progress.sweep.flow if rounding == "toast" else None
        run.offer(round_vocabulary(rounding, run.lattice, run.slots, progress.last.x, flow), "rounding")
    elif run.side is None or _anneals_plainly(PricedSide(run.side, progress.last.side_multipliers)):
        _sweep_and_search(run, progress)
    else:
        progress.converge(max(run.options.gap / 20, _CLOSE))
    if run.incumbent.bound == -np.inf and not run.clock.stop():
        run.not_flow, run.sweep = "a variable without finite bounds leaves the sweep no bound", None
        run.notes.append(f"The whole model went to the backend, since {run.not_flow}.")
    elif run.side is not None and run.is_certifiable and not run.clock.stop():
        run.incumbent.certify(progress.sweep.plain_certificate())


def _anneals_plainly(priced: PricedSide) -> bool:
    return priced.sees_all and not priced.has_products


def _sweep_and_search(run: Run, progress: SweepProgress) -> None:
    """Go on until the gap is proven, or until half as much work again has closed little of it."""
    best, lattice, searched_at, excess_before = run.incumbent, run.lattice, 0, np.inf
    hopes = run.side is None

    def excess() -> float:
        """Under side rows there may be no good vocabulary yet, which must not end the sweep early."""
        return (
            best.excess
            if not run.has_users_rows or run.searched is not None
            else min(best.excess, _LIKELY_GAP * abs(best.bound))
        )

    while (run.point is None or not run.over) and progress.can_go_on:
        progress.advance()
        last, allowed = progress.last, run.options.gap * abs(progress.last.bound)
        if hopes and progress.likely_left < 0.5 * allowed and not run.over:  # a descent may already prove the gap
            hopes = False
            run.offer(run.search().at_the_margin(round_vocabulary("det", lattice, run.slots, last.x)), "rounding")
        due = last.iterations >= 1.4 * searched_at and progress.rise < 0.4 * excess()
        if best.reached or not (due or run.clock.stop()):
            continue
        size = run.slots if run.side is None else min(run.slots, round(last.x.sum()))  # costs may leave slots empty
        rounded = round_vocabulary("det", lattice, size, last.x)
        if run.searched is None:
            run.offer(rounded, "rounding")
        if run.side is None and last.price < _FREE and run.problem.extend is None and not run.over:
            _offer_all_that_are_used(run, last.x > 0)
        # Rounding can stand in for search while the bound is far off, except under the greedy rule.
        far_off = progress.rise > max(1.5 * allowed, 0.1 * excess())
        if run.over or (far_off and run.searched is None and not lattice.excludes_longer):
            continue
        search, passes = run.search(last.side_multipliers), last.iterations // 8
        seed, doubtful = [run.options.seed, passes], progress.doubtful()
        hot = HOT if run.searched is None or run.side is not None else _heat(run)
        found = search.anneal(rounded, doubtful, last.price, passes, seed, run.searched, hot, last.typical_load)
        run.offer_searched(found)
        if run.side is None:
            _search_at_the_margin(run, passes, seed)
        elif run.options.objective == "worst":
            balance(run, doubtful, last.side_multipliers)
        run.save()
        has_settled = progress.rise < max(0.4 * (excess() - allowed), 0.2 * last.typical_load)
        needs_cuts = allowed < _CLOSER_THAN_THE_LP * last.typical_load
        if (has_settled or needs_cuts) and lattice.edge_count > _LARGE and BRANCH_CUT_PRICE.why_not(run) is None:
            return  # the core, which follows, now gains more than further steps would
        if max(progress.rise, excess_before - excess()) < _LITTLE[lattice.edge_count > 10 * _LARGE] * (
            excess() - allowed
        ):
            return
        searched_at, excess_before = last.iterations, excess()


def _offer_all_that_are_used(run: Run, tokens: np.ndarray) -> None:
    """Where slots are free, nothing brings a needless token's x down again. The encoder tells which are needed."""
    every = run.problem.tokenizer(run.lattice.spell(np.flatnonzero(tokens)), run.rule)
    run.offer(run.used(every), "rounding")


def _heat(run: Run) -> float:
    """The wider the gap for each slot, the less the relaxation has settled, and the hotter annealing starts."""
    assert run.point is not None
    return min(max(HOT, 4 * run.incumbent.excess / max(run.slots * run.point.price, 1.0)), _HOTTEST)


def _search_at_the_margin(run: Run, passes: int, seed: list[int]) -> None:
    """The relaxation can be a poor guide, so the best vocabulary's own marginal tokens move too, while that pays."""
    best = run.incumbent
    for bout in range(_MOST_BOUTS):
        if run.over or best.tokenizer is None:
            return
        before, start = best.value, run.lattice.select(best.tokenizer.tokens)
        run.offer_searched(run.search().at_the_margin(start, passes, [*seed, bout]))
        if before - best.value < _PAYS * (best.enough - best.bound):
            return


SWEEP = Stage("sweep", _why_not, _sweep)
