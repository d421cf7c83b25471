"""Local search under the real inference rule: anneal the doubtful tokens, then splice the best parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from tokenizer_models.heuristics.annealing import Cooling, anneal, rank, settle
from tokenizer_models.heuristics.flips import Chain, new_chain
from tokenizer_models.heuristics.fragments import OFF, ON, fragment
from tokenizer_models.heuristics.pricing import UNIT, PricedSide
from tokenizer_models.heuristics.rounding import round_vocabulary
from tokenizer_models.heuristics.token_rows import TokenRows
from tokenizer_models.heuristics.worth import token_worths
from tokenizer_models.lattice import Lattice
from tokenizer_models.threads import Stopped, in_threads

HOT, _COLD = 0.16, 0.025  # temperatures, in prices of a slot
_WARM = 0.08, 0.12  # where a guided bout starts
_DISAGREEMENT = 0.002, 0.12  # in a guided bout, a token moves if it is further from x than a draw from this range
_PASSES_IN_A_BOUT = 500
_CHAINS = 2

_PASSES_TO_SETTLE = 20
_WORK_IN_A_PASS = 5  # at most, in edges for each byte of text; flips are dear where movable tokens are dense in it
_SMALL_TEXT = 600_000  # bytes; a smaller text may take as much work as this one
_MARGINS = 0.25, 0.5  # a token is marginal within this share of a slot's worth: in a descent, and in annealing
_MARGINAL_FOR_A_SLOT = 2  # at most, beside the selected ones


@dataclass(frozen=True, eq=False)
class Search:
    """Local search for one budget on one lattice. Vocabularies are masks over its candidates."""

    lattice: Lattice
    slots: int
    stop: Callable[[], bool] = lambda: False  # when to end the annealing
    give_up: Callable[[], bool] = lambda: False  # when to end the descent that follows it, too
    threads: int = 1
    priced: PricedSide | None = None

    def settle(self, start: np.ndarray, movable: np.ndarray) -> np.ndarray:
        """Descend from `start` by flips of the `movable` tokens, to a vocabulary that none of them improves."""
        try:
            return _Neighbourhood(self, start, movable).best
        except Stopped:
            return start

    def anneal(
        self,
        start: np.ndarray,
        movable: np.ndarray,
        price: float,
        passes: int,
        seed: Sequence[int],
        earlier: np.ndarray | None = None,
        hot: float = HOT,
        typical_load: float = 0.0,
    ) -> np.ndarray:
        """Anneal the `movable` tokens from `start`, and splice in what is better in an `earlier` vocabulary.

        Temperatures follow the price of a slot, or the `typical_load` where tokens have costs of their own.
        """
        try:
            around = _Neighbourhood(self, start, movable if earlier is None else movable | (earlier != start))
        except Stopped:
            return start
        unit = 1 if self.priced is None else UNIT
        heat = unit * max(price, typical_load, 1.0)
        around.anneal(unit * price, Cooling(hot * heat, _COLD * heat, passes, passes * around.one_pass), seed)
        if earlier is not None:
            around.include(earlier, unit * price)
        return around.best

    def near(self, x: np.ndarray, price: float, seed: int) -> np.ndarray:
        """A good vocabulary near the fractional one `x`."""
        return self.anneal(round_vocabulary("det", self.lattice, self.slots, x), x > 1e-6, price, 300, [seed])

    def guided(
        self, x: np.ndarray, price: float, bouts: int, seed: Sequence[int], earlier: np.ndarray | None
    ) -> np.ndarray:
        """Short, cool bouts of annealing, each on a random choice of the tokens where `x` and the best so far differ.

        Once cuts have made `x` trustworthy, this beats one long run. The first half start afresh from `x`.
        """
        best, random = round_vocabulary("det", self.lattice, self.slots, x), np.random.default_rng(seed)
        for bout in range(bouts):
            movable = np.abs(best - x) > random.uniform(*_DISAGREEMENT, len(x))
            other, hot = earlier if bout == bouts // 2 else None, random.uniform(*_WARM)
            if other is not None or not self.stop():
                best = self.anneal(best, movable, price, _PASSES_IN_A_BOUT, [*seed, bout], other, hot)
        return best

    def at_the_margin(self, start: np.ndarray, passes: int = 0, seed: Sequence[int] = ()) -> np.ndarray:
        """Anneal the candidates whose worth to `start` is near that of a slot, whatever the relaxation says of them.

        With no `passes`, only descend.
        """
        worth = token_worths(self.lattice, start, self.threads, self.give_up)
        free = np.sort(worth[~self.lattice.forced])[::-1]
        slots = self.slots - int(self.lattice.forced.sum())
        if not 0 < slots < len(free):
            return start
        price, least = max(float(free[slots]), 1.0), free[min((1 + _MARGINAL_FOR_A_SLOT) * slots, len(free) - 1)]
        margin = _MARGINS[passes > 0] * price
        movable = np.where(start, worth < price + margin, worth > max(price - margin, least))
        return self.anneal(start, movable, price, passes, seed) if passes else self.settle(start, movable)


class _Neighbourhood:
    """The vocabularies that agree with `selected` outside `movable`, and the best of them found so far."""

    def __init__(self, search: Search, selected: np.ndarray, movable: np.ndarray) -> None:
        lattice, priced = search.lattice, search.priced
        fixed = lattice.forced if priced is None else priced.side.fixed
        self._movable = np.flatnonzero(movable & (fixed == 0))
        self._selected, self._search = np.where(fixed == 0, selected, fixed > 0), search
        role = np.where(self._selected, ON, OFF).astype(np.int32)
        role[self._movable] = np.arange(len(self._movable))
        self._slots = search.slots - int((role == ON).sum())
        self._rows = TokenRows.none(len(self._movable))
        if priced is not None:
            lattice = lattice.reweighted(np.maximum(priced.costs()[priced.side.tokens_in], 1))
            self._rows = priced.token_rows(self._movable, role == ON)
        self._pieces = fragment(lattice, role, lattice.excludes_longer, search.threads, search.give_up)
        self.one_pass = _WORK_IN_A_PASS * max(int(lattice.starts[-1]), _SMALL_TEXT)

    @cached_property
    def _best(self) -> Chain:
        return self._settled(self._selected[self._movable])

    @property
    def best(self) -> np.ndarray:
        best = self._selected.copy()
        best[self._movable] = self._best.selected
        return best

    def anneal(self, price: float, cooling: Cooling, seed: Sequence[int]) -> None:
        """Run the chains from the start, and keep what is better in each."""
        start = self._best.selected

        def run(number: int) -> Chain:
            chain = new_chain(self._pieces, start, self._rows)
            seeds = np.random.default_rng([*seed, number])
            anneal(self._pieces, chain, self._slots, price, cooling, seeds, self._search.stop)
            self._settle(chain)
            return chain

        for chain in in_threads(run, range(_CHAINS), self._search.threads):
            self._splice(chain, price)

    def include(self, selected: np.ndarray, price: float) -> None:
        """Keep what is better in another vocabulary's movable tokens."""
        self._splice(self._settled(selected[self._movable]), price)

    def _settled(self, selected: np.ndarray) -> Chain:
        chain = new_chain(self._pieces, selected, self._rows)
        self._settle(chain)
        return chain

    def _settle(self, chain: Chain) -> None:
        settle(self._pieces, chain, self._slots, _PASSES_TO_SETTLE * self.one_pass, self._search.give_up)

    def _splice(self, other: Chain, price: float) -> None:
        """Where two vocabularies differ, tokens that share no fragment can be taken from either."""
        pieces, best = self._pieces, self._best
        ours, theirs = best.selected, other.selected
        tokens, differ = len(ours), ours != theirs
        holder_of = np.repeat(np.arange(tokens), np.diff(pieces.first_holder))
        links = differ[holder_of]
        ends = holder_of[links], tokens + pieces.holders[links]
        size = tokens + len(best.cost)
        graph = scipy.sparse.coo_array((links[links], ends), shape=(size, size))
        parts, part = scipy.sparse.csgraph.connected_components(graph, directed=False)
        loss = np.bincount(part[tokens:], pieces.fragments["count"] * (other.cost - best.cost), parts)
        growth = np.bincount(part[:tokens], theirs.astype(int) - ours, parts).astype(np.int64)
        loss = loss + np.bincount(part[:tokens], self._rows.priced_cost * (theirs.astype(int) - ours), parts)
        taken = _knapsack(loss, growth, self._slots - int(ours.sum()), price)
        spliced = self._settled(np.where(taken[part[:tokens]], theirs, ours))
        self._best = min(spliced, other, best, key=lambda chain: rank(pieces, chain, self._slots))


def _knapsack(loss: np.ndarray, growth: np.ndarray, room: int, price: float, exact: int = 60) -> np.ndarray:
    """Which parts to take for the least loss within `room`: by price, but for the `exact` closest calls."""
    worth = loss + price * growth
    taken = worth < 0
    sized = np.flatnonzero(growth)
    close = sized[np.argsort(np.abs(worth[sized]), kind="stable")[:exact]]
    taken[close] = False
    plans: dict[int, tuple[float, tuple[int, ...]]] = {int(growth[taken].sum()): (0.0, ())}
    for part, more, extra in zip(close.tolist(), growth[close].tolist(), loss[close].tolist(), strict=True):
        for size, (total, parts) in list(plans.items()):
            if size + more not in plans or total + extra < plans[size + more][0]:
                plans[size + more] = (total + extra, (*parts, part))
    size = min(plans, key=lambda size: (max(size - room, 0), plans[size][0]))
    taken[list(plans[size][1])] = True
    return taken
