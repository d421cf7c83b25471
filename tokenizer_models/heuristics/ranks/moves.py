"""The annealer's moves. Each changes one or two candidates, and is judged by tokens + price * selected candidates."""

from typing import NamedTuple

import numpy as np

from tokenizer_models.heuristics.ranks.judging import NONE, judge
from tokenizer_models.heuristics.ranks.merging import (
    ABSENT,
    LONGEST,
    OFFERED,
    TAKEN,
    Merging,
    merging_work,
    remerge,
)
from tokenizer_models.kernels import kernel

FREE, KEPT, FROZEN = 0, 1, 2  # what a move may do to a candidate: anything, change its priority, or nothing
PER_LOG_COUNT, AT_THE_PRICE = 1 << 15, 16  # a priority is (log(count / price) + AT_THE_PRICE) * PER_LOG_COUNT
HIGHEST = 1 << 21  # that a move gives
TALLY = np.dtype([("size", "i8"), ("work", "i8"), ("next", "i8"), ("random", "u8")])

_PLACES = 300  # a candidate with more places than this gets fewer turns, in proportion
_SHIFTS, _SWAPS = 0.4, 0.1  # the share of a selected candidate's turns that shift it, and of another's that swap it in
_STEP, _SPREAD = 6.0, 4.0  # in log counts: the most that a shift moves a priority, and that a new one strays
_LEAST_DEMAND = 0.3  # of the price, for a candidate to be tried
_SLACK = 0.4  # of the price: how far behind a move may fall before it is given up
_DRIFT = 0.15  # the share of shifts that are kept when they change no count


class Chain(NamedTuple):
    """The state of the Markov chain, beside that of the merges."""

    tally: np.ndarray  # one TALLY
    freedom: np.ndarray  # of each candidate: FREE, KEPT or FROZEN
    touched: np.ndarray  # scratch: the pretokens that a move may alter


class Climate(NamedTuple):
    price: float  # of a slot, in tokens
    temperature: float
    fewest: int  # no move takes the number of selected candidates further outside fewest..most
    most: int


@kernel(allocates=False)
def make_moves(state: Merging, chain: Chain, climate: Climate, until: int) -> None:
    """Give the candidates their turns, in order, until the tally of work reaches `until`."""
    tally = chain.tally[0]
    while tally.work < until:
        token = tally.next = (tally.next + 1) % len(state.priority)
        tally.work += token % 4 == 0
        places = state.first_place[token + 1] - state.first_place[token]
        if chain.freedom[token] == FROZEN or not places or _uniform(chain) * places > _PLACES:
            continue
        dice, priority, rival = _uniform(chain), state.priority[token] + 0, NONE
        if priority != ABSENT:
            shifts = dice < _SHIFTS or chain.freedom[token] == KEPT
            priority = _near(chain, priority / PER_LOG_COUNT, _STEP) if shifts else ABSENT
        elif state.demand[token] > _LEAST_DEMAND * climate.price:
            priority = _near(chain, np.log(max(1.0, state.demand[token] / climate.price)) + AT_THE_PRICE + 1, _SPREAD)
            if dice < _SWAPS or tally.size >= climate.most:
                rival = _rival(state, chain, token)
        else:
            continue
        _attempt(state, chain, climate, token, priority, rival)


@kernel(allocates=False)
def _uniform(chain: Chain) -> float:
    """A random number between 0 and 1, from a linear congruential generator."""
    tally = chain.tally[0]
    tally.random = tally.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return ((tally.random >> np.uint64(11)) + 0.5) / 2.0**53


@kernel(allocates=False)
def _near(chain: Chain, log_count: float, spread: float) -> int:
    return min(max(int((log_count + spread * (2 * _uniform(chain) - 1)) * PER_LOG_COUNT), 1), HIGHEST)


@kernel(allocates=False)
def _rival(state: Merging, chain: Chain, token: int) -> int:
    """A candidate that is taken where it overlaps `token` in a frequent pretoken, or NONE. Weak ones are likelier."""
    first, end = state.first_place[token], state.first_place[token + 1]
    place = state.places[first + int((end - first) * _uniform(chain) ** 3)]
    pretoken = state.pretokens[place.pretoken]
    chosen, total, tail = NONE, 0.0, pretoken.start + place.tail
    low = tail + 0
    while not state.is_start[low]:
        low -= 1
    for start in range(low, pretoken.start + place.head):
        for number in range(state.first_edge[start], state.first_edge[start + 1]):
            other, length = state.edges[number] >> 8, state.edges[number] & LONGEST
            if state.edge_marks[number] == TAKEN and start + length > tail and chain.freedom[other] == FREE:
                weight = 1.0 / (1 + state.demand[other])
                total += weight
                if _uniform(chain) * total < weight:
                    chosen = other
    chain.tally[0].work += pretoken.start + place.head - low
    return chosen


@kernel(allocates=False)
def _attempt(state: Merging, chain: Chain, climate: Climate, token: int, priority: int, rival: int) -> None:
    """Give `token` this priority and drop `rival`, which may be NONE, if the Metropolis test passes.

    The frequent pretokens come first, so a move that does badly on them is given up without seeing the rest.
    """
    tally, was, rival_was = chain.tally[0], state.priority[token], state.priority[rival]
    growth = (1 if was == ABSENT else 0) - (1 if priority == ABSENT else 0) - (0 if rival == NONE else 1)
    if (growth > 0 and tally.size >= climate.most) or (growth < 0 and tally.size <= climate.fewest):
        return
    allowed = -climate.price * growth - climate.temperature * np.log(_uniform(chain))
    hope = state.demand[token] if was == ABSENT else 0  # what the places still to be seen may save
    if -hope > allowed:
        return
    state.priority[token] = priority
    if rival != NONE:
        state.priority[rival] = ABSENT
    least = TAKEN if priority < was else OFFERED  # a lower priority matters only where it won
    change, touched, work = judge(state, token, least, rival, hope, allowed + _SLACK * climate.price, chain.touched)
    tally.work += work
    is_idle = change == 0 and was != ABSENT and priority != ABSENT
    if change > allowed or (is_idle and _uniform(chain) > _DRIFT):
        state.priority[rival], state.priority[token] = rival_was, was
        return
    for at in range(touched):
        remerge(state, chain.touched[at] + 0)
        tally.work += 2 * merging_work(state.pretokens[chain.touched[at]].length)
    tally.size += growth
