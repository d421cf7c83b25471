"""Annealing single flips. Each token's gain is kept up to date, so that a refused flip costs nothing."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tokenizer_models.heuristics.flips import Chain, flip
from tokenizer_models.heuristics.fragments import Fragments
from tokenizer_models.heuristics.token_rows import SLACK, try_rows
from tokenizer_models.kernels import kernel, signed

_WORK_BETWEEN_POLLS = 10_000_000
_VISITS_IN_A_PASS = 12  # to each token, unless there are rows, which make a visit dear
_FEW_HOLDERS = 50  # a token in more fragments than this gets fewer easy flips, in proportion


class Cooling(NamedTuple):
    """The temperature falls geometrically, and is `cold` after so many passes or so much work, whichever is first."""

    hot: float
    cold: float
    passes: float
    work: float


class _Progress(NamedTuple):
    visits: int
    work: int
    price: float  # of a slot
    done: float  # the share of the cooling


def rank(pieces: Fragments, chain: Chain, slots: int) -> tuple[float, int, int]:
    """Lower is better: by how much the vocabulary misses the budget and the rows, then its objective, then its size."""
    size, excess = int(chain.selected.sum()), chain.state.excess
    objective = pieces.fragments["count"] @ chain.cost + chain.rows.cost @ chain.selected
    return max(size - slots, 0) + float(excess[excess > SLACK].sum()), int(objective), size


def anneal(
    pieces: Fragments,
    chain: Chain,
    slots: int,
    price: float,
    cooling: Cooling,
    seeds: np.random.Generator,
    stop: Callable[[], bool],
) -> None:
    """Flip tokens by a Metropolis rule in which a flip that changes little is made only at a low `pace`.

    Such flips are most of the work, and are soon undone. The rule keeps detailed balance, and the visits that it
    makes cheap go to the steep flips that lead from one local optimum to another.
    """
    visits = 1 if len(chain.rows.row) else _VISITS_IN_A_PASS
    pace = 0.5 / visits * np.minimum(1, _FEW_HOLDERS / np.maximum(np.diff(pieces.first_holder), 1))
    cooling, progress = Cooling(*map(float, cooling)), _Progress(0, 0, float(price), 0.0)
    while progress.done < 1 and len(pace) and cooling.passes and not stop():
        excess = int(chain.selected.sum()) - slots
        progress = _anneal(pieces, chain, excess, pace, visits, cooling, progress, seeds.integers(2**31))


@kernel(allocates=False)
def _anneal(
    pieces: Fragments,
    chain: Chain,
    excess: int,
    pace: np.ndarray,
    visits_in_a_pass: int,
    cooling: Cooling,
    progress: _Progress,
    seed: int,
) -> _Progress:
    """Go on until it is time to poll.

    A slot costs `price`, and a soft quadratic draws the `excess` over the budget to zero. So it is with each row.
    """
    selected, change, rows, state, tokens = chain.selected, chain.change, chain.rows, chain.state, len(pace)
    (visits, work, price, done), random = progress, np.uint64(seed)
    until = work + _WORK_BETWEEN_POLLS
    while done < 1 and work < until:
        temperature = cooling.hot * (cooling.cold / cooling.hot) ** done
        penalty, t = temperature / 16, visits % tokens
        visits -= t
        while t < tokens and work < until:
            more = 1 - 2 * selected[t]
            rise = change[t] + more * max(0.0, price + penalty * (2 * excess + more))
            if len(rows.row):
                rise += try_rows(rows, state, t, more, penalty)[0]
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            dice = signed(random >> np.uint64(11)) / 2.0**53
            if (dice < pace[t] or rise < 0) and dice * math.exp(rise / temperature) < (pace[t] if rise < 0 else 1):
                work += flip(pieces, chain, t)
                excess += more
            t += 1
        if t == tokens:
            step = penalty / (4 * visits_in_a_pass)
            price = max(0.0, price + step * excess)
            for i in range(len(rows.limit)):
                state.price[i] = max(0.0, state.price[i] + step * rows.stiffness[i] * state.excess[i])
        visits, work = visits + t, work + (tokens + len(rows.product)) // 4
        done = max(visits / (tokens * visits_in_a_pass * cooling.passes), work / cooling.work)
    return _Progress(visits, work, price, done)


def settle(pieces: Fragments, chain: Chain, slots: int, work: float, give_up: Callable[[], bool]) -> None:
    """Meet the rows and the budget at the least loss, drop tokens that save nothing, and swap while that helps.

    After so much `work`, it goes on only to meet the budget.
    """
    selected = chain.selected
    while (chain.state.excess > SLACK).any() and not give_up() and _repair(pieces, chain):
        pass
    before = math.inf, 0, 0  # a change may be an estimate, so only the rank shows progress for certain
    while (work > 0 or selected.sum() > slots) and not give_up():
        if (now := rank(pieces, chain, slots)) >= before:
            return
        before = now
        order = np.argsort(chain.change[: len(chain.selected)], kind="stable")
        if len(chain.state.excess):
            order = order[[_added_violation(chain, t) <= SLACK for t in order]]
        drops, adds = order[selected[order]], order[~selected[order]]
        work -= _descend(pieces, chain, chain.change.copy(), drops, adds, int(selected.sum()) - slots)


@kernel(allocates=False)
def _repair(pieces: Fragments, chain: Chain) -> bool:
    """Make the flip that loses least for the violation that it mends. False if none mends any."""
    best, least = -1, math.inf
    for t in range(len(chain.selected)):
        mended = -_added_violation(chain, t)
        if mended > SLACK and chain.change[t] / mended < least:
            best, least = t, chain.change[t] / mended
    if best >= 0:
        flip(pieces, chain, best)
    return best >= 0


@kernel(allocates=False)
def _added_violation(chain: Chain, t: int) -> float:
    """What flipping token t would add to the rows' violations."""
    return try_rows(chain.rows, chain.state, t, -1 if chain.selected[t] else 1, 0.0)[1]


@kernel(allocates=False)
def _descend(
    pieces: Fragments, chain: Chain, before: np.ndarray, drops: np.ndarray, adds: np.ndarray, excess: int
) -> int:
    """Work down the cheapest drops and best additions, passing over those that earlier flips have spoilt.

    Returns the work done.
    """
    change, improved, work = chain.change, False, 0
    wanted = max(abs(excess), 1)
    dearest = before[drops[min(wanted, len(drops)) - 1]] if len(drops) else 0
    for t in drops:
        cheap = change[t] <= 0 or (excess > 0 and change[t] <= dearest)
        if cheap and work < _WORK_BETWEEN_POLLS and _added_violation(chain, t) <= SLACK:
            work += flip(pieces, chain, t)
            excess, improved = excess - 1, True
    poorest = before[adds[min(wanted, len(adds)) - 1]] if len(adds) else 0
    for t in adds:
        good = excess < 0 and change[t] <= min(poorest, -1)
        if good and work < _WORK_BETWEEN_POLLS and _added_violation(chain, t) <= SLACK:
            work += flip(pieces, chain, t)
            excess, improved = excess + 1, True
    if improved:
        return work
    a = d = 0
    while a < len(adds) and d < len(drops) and before[drops[d]] + before[adds[a]] < 0 and work < _WORK_BETWEEN_POLLS:
        t, dropped, loss = adds[a], drops[d], change[drops[d]]
        if loss + change[t] >= 0:  # earlier swaps have spoilt one of the two
            is_drop_spoilt = loss - before[dropped] > change[t] - before[t]
            a, d = a + 1 - is_drop_spoilt, d + is_drop_spoilt
            continue
        harm = _added_violation(chain, dropped)
        work += flip(pieces, chain, dropped)
        helps = loss + change[t] < 0 and harm + _added_violation(chain, t) <= SLACK
        work += flip(pieces, chain, t if helps else dropped)
        a, d = a + 1, d + helps
    return work
