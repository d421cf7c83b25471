"""The order of a corpus's pretokens: most frequent first, and then by bytes."""

from collections.abc import Mapping
from itertools import chain, pairwise

import numpy as np

from tokenizer_models.corpus.numbering import PADDING, copy_words
from tokenizer_models.corpus.packed import Packed
from tokenizer_models.kernels import kernel, signed, unsigned

_KEY_BYTES = 7  # of a pretoken. A key's last byte says how many the pretoken has from there on, up to 8
_FEW = 24  # so many keys are sorted by insertion


def ordered_tally(tally: Mapping[bytes, int]) -> tuple[tuple[bytes, ...], np.ndarray]:
    """{b: 1, a: 1, c: 5} -> (c, a, b), [5, 1, 1]. It needs no kernel."""
    pretokens, counts = list(tally), np.fromiter(tally.values(), np.int64, len(tally))
    order = np.argsort(-counts, kind="stable")
    counts, by_count = counts[order], list(map(pretokens.__getitem__, order.tolist()))
    ties = pairwise([0, *(np.flatnonzero(np.diff(counts)) + 1).tolist(), len(counts)])
    return tuple(chain.from_iterable(sorted(by_count[start:stop]) for start, stop in ties)), counts


def ordered_arrays(padded: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> tuple[Packed, np.ndarray]:
    """The same for distinct pretokens in a text that `PADDING` follows."""
    order, keys = np.empty((2, len(counts)), np.int64), np.empty((2, len(counts)), np.uint64)
    order[0], keys[0] = np.arange(len(counts)), counts.max(initial=0) - counts
    stack = np.empty((len(counts) // 2 + 1, 3), np.int64)
    _radix_sort(padded, starts, order[0], keys[0], order[1], keys[1], stack, np.empty(256, np.int64))
    text, new_starts = np.empty(starts[-1] + len(PADDING), np.uint8), np.zeros_like(starts)
    _gather(padded, starts, order[0], text, new_starts)
    return Packed(text[: starts[-1]], new_starts), counts[order[0]]


@kernel(allocates=False)
def _radix_sort(
    text: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
    keys: np.ndarray,
    spare_order: np.ndarray,
    spare_keys: np.ndarray,
    stack: np.ndarray,
    bucket_ends: np.ndarray,
) -> None:
    """Sort `order` and `keys` by key. Pretokens whose keys are equal get their next bytes as keys."""
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(order), 0
    top = signed(len(order) > 1)
    while top:
        top -= 1
        low, high, depth = stack[top, 0], stack[top, 1], stack[top, 2]
        differing, shift = unsigned(0), unsigned(0)
        for place in range(low, high):
            differing |= keys[unsigned(place)] ^ keys[unsigned(low)]
        if differing == 0:
            for place in range(low, high):
                pretoken = order[unsigned(place)]
                keys[unsigned(place)] = _key(text, starts[pretoken] + depth, starts[pretoken + 1])
            stack[top, 2] += _KEY_BYTES
            top += 1
            continue
        if high - low <= _FEW:
            for place in range(low + 1, high):
                key, pretoken, hole = keys[unsigned(place)], order[unsigned(place)], place
                while hole > low and keys[unsigned(hole - 1)] > key:
                    keys[unsigned(hole)], order[unsigned(hole)] = keys[unsigned(hole - 1)], order[unsigned(hole - 1)]
                    hole -= 1
                keys[unsigned(hole)], order[unsigned(hole)] = key, pretoken
        else:
            while differing >> shift > unsigned(255):
                shift += unsigned(1)
            for digit in range(256):
                bucket_ends[digit] = 0
            for place in range(low, high):
                spare_keys[unsigned(place)], spare_order[unsigned(place)] = (
                    keys[unsigned(place)],
                    order[unsigned(place)],
                )
                bucket_ends[keys[unsigned(place)] >> shift & unsigned(255)] += 1
            for digit in range(1, 256):
                bucket_ends[digit] += bucket_ends[digit - 1]
            for place in range(low, high):
                bucket = spare_keys[unsigned(place)] >> shift & unsigned(255)
                bucket_ends[bucket] -= 1
                target = unsigned(low + bucket_ends[bucket])
                keys[target], order[target] = spare_keys[unsigned(place)], spare_order[unsigned(place)]
        for place in range(low + 1, high + 1):  # each run that is still tied is sorted in its turn
            if place == high or (keys[unsigned(place)] ^ keys[unsigned(low)]) >> shift:
                if place - low > 1:
                    stack[top, 0], stack[top, 1], stack[top, 2] = low, place, depth
                    top += 1
                low = place


@kernel(allocates=False)
def _key(text: np.ndarray, at: int, stop: int) -> np.uint64:
    word = unsigned(0)
    for offset in range(8):
        word = word << unsigned(8) | unsigned(text[unsigned(at + offset)])
    if stop - at > _KEY_BYTES:
        return word & ~unsigned(255) | unsigned(8)
    return word & ~(~unsigned(0) >> unsigned(8 * (stop - at))) | unsigned(stop - at)


@kernel(allocates=False)
def _gather(text: np.ndarray, starts: np.ndarray, order: np.ndarray, out: np.ndarray, out_starts: np.ndarray) -> None:
    for place in range(len(order)):
        start, stop = starts[order[place]], starts[order[place] + 1]
        copy_words(text, start, stop, out, out_starts[place] - start)
        out_starts[place + 1] = out_starts[place] + stop - start
