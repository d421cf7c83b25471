"""The annealer's moves. Each changes one or two candidates, and is judged by tokens + price * selected candidates.

Most moves are refused, and judging one changes nothing. So several chains propose moves side by side, and the few that
pass are then judged again and made, one after another.
"""

from typing import Any, NamedTuple

import numpy as np

from tokenizer_models.heuristics.ranks.judging import HUGE, NONE, judge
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
TALLY = np.dtype([("work", "i8"), ("next", "i8"), ("random", "u8")])
# `allowed` is the loss that the Metropolis test allows, and `was` the token's priority when the move was proposed.
MOVE = np.dtype([("token", "i4"), ("was", "i4"), ("priority", "i4"), ("rival", "i4"), ("allowed", "f8")])

_PLACES = 300  # a candidate with more places than this gets fewer turns, in proportion
_SHIFTS, _SWAPS = 0.4, 0.1  # the share of a selected candidate's turns that shift it, and of another's that swap it in
_STEP, _SPREAD = 6.0, 4.0  # in log counts: the most that a shift moves a priority, and that a new one strays
_LEAST_DEMAND = 0.3  # of the price, for a candidate to be tried
_SLACK = 0.4  # of the price: how far behind a move may fall before it is given up
_DRIFT = 0.15  # the share of shifts that are kept when they change no count


class Chain(NamedTuple):
    """What proposes moves for some of the candidates."""

    tally: np.ndarray  # one TALLY
    candidates: np.ndarray
    freedom: np.ndarray  # of every candidate: FREE, KEPT or FROZEN
    moves: np.ndarray  # room for those that pass
    touched: np.ndarray  # scratch: the pretokens that a move may alter


class Climate(NamedTuple):
    price: float  # of a slot, in tokens
    temperature: float
    fewest: int  # no move takes the number of selected candidates further outside fewest..most
    most: int
    size: int  # that number, now


@kernel(allocates=False)
def propose_moves(state: Merging, chain: Chain, climate: Climate, until: int) -> int:
    """Give the candidates their turns, until the tally of work reaches `until`. Returns how many moves have passed."""
    tally, passed = chain.tally[0], 0
    while tally.work < until and passed < len(chain.moves):
        tally.next = tally.next + 1 if tally.next + 1 < len(chain.candidates) else 0
        token, rival = chain.candidates[tally.next] + 0, NONE
        tally.work += tally.next % 4 == 0
        was = state.priority[token] + 0
        if was == ABSENT and state.demand[token] <= _LEAST_DEMAND * climate.price:
            continue
        if _uniform(chain) * (state.first_place[token + 1] - state.first_place[token]) > _PLACES:
            continue
        dice = _uniform(chain)
        if was != ABSENT:
            shifts = dice < _SHIFTS or chain.freedom[token] == KEPT
            priority = _near(chain, was / PER_LOG_COUNT, _STEP) if shifts else ABSENT
        else:
            priority = _near(chain, np.log(max(1.0, state.demand[token] / climate.price)) + AT_THE_PRICE + 1, _SPREAD)
            if dice < _SWAPS or climate.size >= climate.most:
                rival = _rival(state, chain, token)
        move = chain.moves[passed]
        move.token, move.was, move.priority, move.rival = token, was, priority, rival
        move.allowed = -climate.price * _growth(move) - climate.temperature * np.log(_uniform(chain))
        change, _ = _try_move(state, chain, climate, climate.size, passed)
        is_idle = change == 0 and was != ABSENT and priority != ABSENT
        passed += change <= move.allowed and not (is_idle and _uniform(chain) > _DRIFT)
    return passed


@kernel(allocates=False)
def make_moves(state: Merging, chain: Chain, climate: Climate, passed: int) -> int:
    """Make those of the chain's first moves that still pass. Returns the number of selected candidates then."""
    size = climate.size
    for number in range(passed):
        move = chain.moves[number]
        if state.priority[move.token] != move.was or (move.rival != NONE and state.priority[move.rival] == ABSENT):
            continue
        change, touched = _try_move(state, chain, climate, size, number)
        if change <= move.allowed:
            state.priority[move.token], size = move.priority, size + _growth(move)
            if move.rival != NONE:
                state.priority[move.rival] = ABSENT
            for at in range(touched):
                remerge(state, chain.touched[at] + 0)
                chain.tally[0].work += 2 * merging_work(state.pretokens[chain.touched[at]].length)
    return size


@kernel(allocates=False, inline="always")
def _growth(move: Any) -> int:
    return (1 if move.was == ABSENT else 0) - (1 if move.priority == ABSENT else 0) - (0 if move.rival == NONE else 1)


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
def _try_move(state: Merging, chain: Chain, climate: Climate, size: int, number: int) -> tuple[int, int]:
    """The change in tokens that a move would make, which is HUGE if it is given up; and how many pretokens it touches.

    The frequent pretokens come first, so a move that does badly on them is given up without seeing the rest.
    """
    move = chain.moves[number]
    token, rival, growth = move.token + 0, move.rival + 0, _growth(move)
    hope = state.demand[token] if move.was == ABSENT else 0
    if (growth > 0 and size >= climate.most) or (growth < 0 and size <= climate.fewest) or -hope > move.allowed:
        return HUGE, 0
    rival_was, state.priority[token] = state.priority[rival], move.priority
    if rival != NONE:
        state.priority[rival] = ABSENT
    least = TAKEN if move.priority < move.was else OFFERED  # a lower priority matters only where it won
    limit = move.allowed + _SLACK * climate.price
    change, touched, work = judge(state, token, least, rival, hope, limit, chain.touched)
    state.priority[rival], state.priority[token] = rival_was, move.was
    chain.tally[0].work += work
    return change, touched
