"""Annealing a vocabulary and its ranks.

The budget is priced, not imposed: a token is worth having if it saves more than the price of a slot, and the price
moves until the slots are full. Every decision rests on a tally of work, never on the clock, so runs repeat exactly.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tokenizer_models.heuristics.ranks.merging import ABSENT, Merging
from tokenizer_models.heuristics.ranks.moves import FREE, FROZEN, MOVE, TALLY, Chain, Climate, make_moves, propose_moves
from tokenizer_models.threads import Stop, in_threads

_HOT, _COLD = 0.2, 0.008  # temperatures, as shares of the price
_LEEWAY = 0.01  # the share of the slots by which a round may miss the budget
_PUSH, _DRAG = 0.03, 0.008  # the most that a miss raises the log of the price: for one round, and for good
_ROUNDS = 300  # each has its own price and temperature
_PASSES = 750  # the work to spend, in passes over the pretokens
_LARGE = 2e6  # the work of one pass past which the total grows more slowly
_WORK_IN_A_BATCH = 1_500_000
_CHAINS, _WORK_FOR_THREADS = 4, 200_000  # where a pass takes more work than this


class Annealer:
    """`slots` is how many of the candidates that are not FROZEN may be selected."""

    def __init__(
        self, state: Merging, freedom: np.ndarray, slots: int, price: float, seed: int, stop: Stop, threads: int = 1
    ) -> None:
        self.state, self.freedom, self.slots, self.price = state, freedom, slots, price
        occurs = np.diff(state.first_place) > 0
        state.priority[~occurs & (freedom == FREE)] = ABSENT
        self.stop, self.threads, self.size = stop, threads, len(self._selected())
        movable, windows = np.flatnonzero((freedom != FROZEN) & occurs), len(state.pretokens)
        self.one_pass = len(state.is_start) + 2 * windows + len(freedom)
        chains = min(len(movable), _CHAINS if self.one_pass > _WORK_FOR_THREADS else 1)
        self._chains = []
        for number, random in enumerate(np.random.SeedSequence(seed).generate_state(chains, np.uint64)):
            tally, candidates = np.array([(0, 0, random)], TALLY), movable[number::chains].copy()
            moves = np.zeros(1 + len(candidates) // 64, MOVE)
            self._chains.append(Chain(tally, candidates, freedom, moves, np.zeros(windows, np.int32)))
        self._copies = {id(chain): state.for_a_thread() for chain in self._chains}

    def anneal(self, effort: float = 1.0) -> Iterator[float]:
        """Yields the share of the work that is done, after each round."""
        work = effort * _PASSES * self.one_pass * min(1.0, _LARGE / self.one_pass) ** 0.7
        leeway = max(1, int(_LEEWAY * self.slots))
        for done in np.arange(1, _ROUNDS + 1) / _ROUNDS:
            over = float(np.clip((self.size - self.slots) / leeway, -1, 1))
            temperature = self.price * _HOT * (_COLD / _HOT) ** done
            self._move(self.price * np.exp(_PUSH * over), temperature, leeway, work / _ROUNDS)
            self.price = max(0.5, self.price * np.exp(_DRAG * over))
            if done == 1:
                self._settle()
            yield float(done)

    def ranked(self) -> np.ndarray:
        """The selected candidates by rank. If they are too many, those in least demand are left out."""
        selected = self._selected()
        demand = np.where(self.freedom[selected] == FREE, self.state.demand[selected], np.inf)
        kept = np.sort(selected[np.argsort(-demand, kind="stable")[: self.slots]])
        return kept[np.argsort(-self.state.priority[kept], kind="stable")]

    def _settle(self) -> None:
        """At no temperature, move the price until the slots are exactly full or no token saves anything."""
        step = 0.02
        while (over := self.size - self.slots) and (over > 0 or self.price > 0.5) and not self.stop():
            self.price = max(0.5, self.price * (1 + step) ** np.sign(over))
            self._move(self.price, 0.0, 0, 4 * self.one_pass)
            step *= 1.5
        self._move(self.price, 0.0, 0, 8 * self.one_pass)

    def _move(self, price: float, temperature: float, leeway: int, work: float) -> None:
        """Spend so much more work, in batches. The chains do not depend on the threads, so neither does the result."""
        end = self._work + work
        while self._chains and self._work < end and not self.stop():
            climate = Climate(float(price), float(temperature), self.slots - leeway, self.slots + leeway, self.size)
            share = 1 + int(min(end - self._work, _WORK_IN_A_BATCH)) // len(self._chains)
            passed = in_threads(partial(self._propose, climate, share), self._chains, self.threads)
            for chain, moves in zip(self._chains, passed, strict=True):
                self.size = make_moves(self.state, chain, climate._replace(size=self.size), moves)

    def _propose(self, climate: Climate, work: int, chain: Chain) -> int:
        copy = self._copies[id(chain)]
        copy.priority[:] = self.state.priority
        return propose_moves(copy, chain, climate, int(chain.tally["work"][0]) + work)

    @property
    def _work(self) -> int:
        return sum(int(chain.tally["work"][0]) for chain in self._chains)

    def _selected(self) -> np.ndarray:
        return np.flatnonzero((self.state.priority != ABSENT) & (self.freedom != FROZEN))
