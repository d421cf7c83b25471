"""What a move would change, found by merging again only the text around the places that it bears on."""

import numpy as np

from tokenizer_models.heuristics.ranks.merging import TAKEN, Merging, merged_length, merging_work, stake
from tokenizer_models.kernels import kernel, signed, unsigned

NONE = -1
_SHORT = 10  # units; a pretoken of no more is merged whole
HUGE = 1 << 62


@kernel(allocates=False)
def judge(
    state: Merging, token: int, least: int, rival: int, hope: int, limit: float, pretokens: np.ndarray
) -> tuple[int, int, int]:
    """The change in tokens now that `token` and `rival` have new priorities; how many `pretokens` it lists; the work.

    It looks at the places of `token` that have the `least` mark or more, and at those where `rival` is taken. Each is
    merged again with one more token on either side, beyond which a change seldom reaches. The places of `token` may
    save `hope` in all, and once the change is likely to pass `limit` it is reported as huge.
    """
    marks, places = state.marks, state.places
    mine, my_end = state.first_place[token] + 0, state.first_place[token + 1] + 0
    theirs, their_end = (0, 0) if rival == NONE else (state.first_place[rival] + 0, state.first_place[rival + 1] + 0)
    work = 4 + (my_end - mine + their_end - theirs) // 16
    touched, change, w, low, high = 0, 0, NONE, 0, 0  # the stretch from `low` to `high` of w is yet to be merged
    while True:
        while mine < my_end and marks[unsigned(mine)] < least:
            mine += 1
        while theirs < their_end and marks[unsigned(theirs)] < TAKEN:
            theirs += 1
        mine_at = _position(places, mine) if mine < my_end else HUGE
        theirs_at = _position(places, theirs) if theirs < their_end else HUGE
        place = places[mine if mine_at < theirs_at else theirs if theirs < their_end else 0]
        is_last = min(mine_at, theirs_at) == HUGE
        if w != NONE and (is_last or place.pretoken != w or place.tail >= high):
            pretoken, before = state.pretokens[w], 0
            if high - low == pretoken.length:
                before += pretoken.tokens
            else:
                for unit in range(pretoken.start + low, pretoken.start + high):
                    before += state.is_start[unsigned(unit)]
            change += pretoken.count * (merged_length(state, w, low, high) - before)
            work += merging_work(high - low)
            if change - hope > limit:
                return HUGE, touched, work
        if is_last:
            return change, touched, work
        if mine_at < theirs_at:
            mine, hope = mine + 1, max(0, hope - stake(state, place.pretoken, place.head - place.tail))
        else:
            theirs += 1
        first, last = _stretch(state, place.pretoken, place.tail, place.head)
        if place.pretoken != w:
            pretokens[touched], touched, low, high, w = place.pretoken, touched + 1, first, last, place.pretoken + 0
        else:
            low, high = max(first, high) if place.tail >= high else low, max(high, last)


@kernel(allocates=False, inline="always")
def _position(places: np.ndarray, place: int) -> int:
    return places[unsigned(place)].pretoken * 256 + places[unsigned(place)].tail


@kernel(allocates=False, inline="always")
def _stretch(state: Merging, w: int, tail: int, head: int) -> tuple[int, int]:
    """The tokens that an edge overlaps, and one more on either side; or all of a short pretoken."""
    start, length = state.pretokens[w].start, signed(state.pretokens[w].length)
    if length <= _SHORT:
        return 0, length
    low, high, found = signed(tail), signed(head), 0
    while low > 0 and found + state.is_start[unsigned(start + low)] < 2:
        low, found = low - 1, found + state.is_start[unsigned(start + low)]
    found = 0
    while high < length and found + state.is_start[unsigned(start + high)] < 2:
        high, found = high + 1, found + state.is_start[unsigned(start + high)]
    return low, high
