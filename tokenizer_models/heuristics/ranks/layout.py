"""From a lattice to the arrays that the annealer's kernels work on."""

import numpy as np

from tokenizer_models.heuristics.ranks.merging import LONGEST, NO_EDGE, PLACE, PRETOKEN, Merging, remerge_all
from tokenizer_models.kernels import kernel
from tokenizer_models.lattice import Lattice
from tokenizer_models.threads import Stop, batches, never, poll

_WINDOW = 64  # merging takes the square of a pretoken's length, so one of over LONGEST units is cut into windows


def merging_on(
    lattice: Lattice,
    priority: np.ndarray,
    takes_whole: bool,
    unit_starts: np.ndarray,
    token_starts: np.ndarray,
    stop: Stop = never,
) -> Merging:
    """The state of every pretoken under `priority`. The masks are over bytes; windows end only at `token_starts`."""
    poll(stop)
    unit = np.append(0, np.cumsum(unit_starts, dtype=np.int32))  # of each byte that starts one
    starts, counts, is_whole = _windows(unit[lattice.starts], lattice.counts, token_starts[unit_starts])
    window_of, is_end = np.repeat(np.arange(len(counts), dtype=np.int32), np.diff(starts)), np.append(unit_starts, True)

    def aligned(span: tuple[int, int]) -> np.ndarray:
        poll(stop)
        chains = lattice.chains.part(*span)
        listed = chains._replace(longest=chains.longest * unit_starts[slice(*lattice.starts[list(span)])]).listed()
        tail = listed.position + lattice.starts[span[0]]
        head = tail + (listed.head - listed.tail)
        kept = is_end[head] & (unit[head] > unit[tail] + 1) & (unit[head] <= starts[window_of[unit[tail]] + 1])
        tail, head = unit[tail[kept]], unit[head[kept]]
        return np.array([tail, head - tail, listed.token[kept]], np.int32)

    tail, length, token = np.concatenate([aligned(span) for span in batches(lattice.starts)], axis=1)
    window, pretokens, lengths = window_of[tail], np.zeros(len(counts), PRETOKEN), np.diff(starts)
    pretokens["start"], pretokens["length"], pretokens["count"] = starts[:-1], lengths, counts
    pretokens["whole"] = NO_EDGE
    if takes_whole:
        whole = np.flatnonzero((length == lengths[window]) & is_whole[window])
        pretokens["whole"][window[whole]] = whole

    poll(stop)
    first_place = _firsts(token, lattice.candidates)
    place_of, places = np.empty(len(token), np.int32), np.empty(len(token), PLACE)
    _find_places(token, first_place.copy(), place_of)
    offset = tail - starts[window]
    places["pretoken"][place_of], places["tail"][place_of], places["head"][place_of] = window, offset, offset + length
    poll(stop)
    room = int(lengths.max()) + 1
    state = Merging(
        pretokens=pretokens,
        is_start=np.zeros(starts[-1], np.bool_),
        first_edge=_firsts(tail, starts[-1]),
        edges=token.astype(np.int32 if lattice.candidates < 1 << 23 else np.int64) << 8 | length,
        place_of=place_of,
        first_place=first_place,
        places=places,
        marks=np.zeros(len(token), np.int8),
        edge_marks=np.zeros(len(token), np.int8),
        priority=priority,
        demand=np.zeros(lattice.candidates, np.int64),
        after=np.zeros(room, np.int32),
        before=np.zeros(room, np.int32),
        joins=np.zeros(room, np.int32),
        bids=np.zeros(room, np.int32),
        fresh=np.zeros(room**2, np.int8),
    )
    remerge_all(state)
    return state


def _windows(
    pretoken_starts: np.ndarray, counts: np.ndarray, token_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each window starts, its count, and whether it is a whole pretoken."""
    lengths = np.diff(pretoken_starts)
    is_long = lengths > LONGEST
    possible = np.flatnonzero(token_starts & np.repeat(is_long, lengths))
    starts = np.union1d(pretoken_starts, possible[np.diff(possible // _WINDOW, prepend=-1) > 0])
    while (too_long := np.diff(starts) > LONGEST).any():  # where a single token is longer than a window may be
        starts = np.union1d(starts, starts[:-1][too_long] + LONGEST)
    pretoken = np.searchsorted(pretoken_starts, starts[:-1], side="right") - 1
    return starts, counts[pretoken], ~is_long[pretoken]


@kernel(allocates=False)
def _find_places(token: np.ndarray, free: np.ndarray, place_of: np.ndarray) -> None:
    """A counting sort of the edges by candidate. `free` holds each candidate's next place."""
    for edge in range(len(token)):
        place_of[edge] = free[token[edge]]
        free[token[edge]] += 1


def _firsts(keys: np.ndarray, size: int) -> np.ndarray:
    """Where each key's run would start if the keys were sorted: [0, 2, 2], 3 -> [0, 1, 1, 3]."""
    return np.append(0, np.cumsum(np.bincount(keys, minlength=size))).astype(np.int32)
