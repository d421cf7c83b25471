"""Annealing a vocabulary and its ranks.

The budget is priced, not imposed: a token is worth having if it saves more than the price of a slot, and the price
moves until the slots are full. Every decision rests on a tally of work, never on the clock, so runs repeat exactly.
"""

from collections.abc import Iterator

import numpy as np

from tokenizer_models.heuristics.ranks.merging import ABSENT, Merging
from tokenizer_models.heuristics.ranks.moves import FREE, FROZEN, TALLY, Chain, Climate, make_moves
from tokenizer_models.threads import Stop

_HOT, _COLD = 0.2, 0.008  # temperatures, as shares of the price
_LEEWAY = 0.01  # the share of the slots by which a round may miss the budget
_PUSH, _DRAG = 0.03, 0.008  # the most that a miss raises the log of the price: for one round, and for good
_ROUNDS = 300  # each has its own price and temperature
_PASSES = 360  # the work to spend, in passes over the pretokens
_LARGE = 2e6  # the work of one pass past which the total grows more slowly
_WORK_BETWEEN_POLLS = 2_000_000


class Annealer:
    """`slots` is how many of the candidates that are not FROZEN may be selected."""

    def __init__(self, state: Merging, freedom: np.ndarray, slots: int, price: float, seed: int, stop: Stop) -> None:
        self.state, self.slots, self.price, self.stop = state, slots, price, stop
        windows = len(state.pretokens)
        self.chain = Chain(np.zeros(1, TALLY), freedom, np.zeros(windows, np.int32))
        self.tally = self.chain.tally[0]
        self.tally["size"] = len(self._selected())
        self.tally["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        self.one_pass = len(state.is_start) + 2 * windows + len(freedom)

    def anneal(self, effort: float = 1.0) -> Iterator[float]:
        """Yields the share of the work that is done, after each round."""
        work = effort * _PASSES * self.one_pass * min(1.0, _LARGE / self.one_pass) ** 0.7
        leeway = max(1, int(_LEEWAY * self.slots))
        for done in np.arange(1, _ROUNDS + 1) / _ROUNDS:
            over = float(np.clip((self.tally["size"] - self.slots) / leeway, -1, 1))
            temperature = self.price * _HOT * (_COLD / _HOT) ** done
            self._move(self.price * np.exp(_PUSH * over), temperature, leeway, work / _ROUNDS)
            self.price = max(0.5, self.price * np.exp(_DRAG * over))
            if done == 1:
                self._settle()
            yield float(done)

    def ranked(self) -> np.ndarray:
        """The selected candidates by rank. If they are too many, those in least demand are left out."""
        selected = self._selected()
        demand = np.where(self.chain.freedom[selected] == FREE, self.state.demand[selected], np.inf)
        kept = np.sort(selected[np.argsort(-demand, kind="stable")[: self.slots]])
        return kept[np.argsort(-self.state.priority[kept], kind="stable")]

    def _settle(self) -> None:
        """At no temperature, move the price until the slots are exactly full or no token saves anything."""
        step = 0.02
        while (over := int(self.tally["size"]) - self.slots) and (over > 0 or self.price > 0.5) and not self.stop():
            self.price = max(0.5, self.price * (1 + step) ** np.sign(over))
            self._move(self.price, 0.0, 0, 4 * self.one_pass)
            step *= 1.5
        self._move(self.price, 0.0, 0, 8 * self.one_pass)

    def _move(self, price: float, temperature: float, leeway: int, work: float) -> None:
        climate = Climate(float(price), float(temperature), self.slots - leeway, self.slots + leeway)
        end = int(self.tally["work"] + work)
        while self.tally["work"] < end and not self.stop():
            make_moves(self.state, self.chain, climate, min(end, int(self.tally["work"]) + _WORK_BETWEEN_POLLS))

    def _selected(self) -> np.ndarray:
        return np.flatnonzero((self.state.priority != ABSENT) & (self.chain.freedom != FROZEN))
