"""Gives each distinct pretoken a number, in a hash table. Counting and the encoder's memory both rest on it.

A slot is two words. The first has a pretoken's first 8 bytes, and the second its next 4, its length and its number.
So one look settles nearly every word. A longer pretoken has a hash in place of its bytes, and is compared in full.
"""

import numpy as np

from tokenizer_models.corpus.packed import Packed
from tokenizer_models.errors import InputError
from tokenizer_models.kernels import kernel, signed, unsigned

PADDING = bytes(16)  # follows every text, since kernels read whole words

_SHORT = 12
_NUMBER_BITS = unsigned(28)
_NUMBER = unsigned((1 << 28) - 1)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_FIRST_BYTES, _NEXT_BYTES = (_LOW_BYTES[np.clip(np.arange(_SHORT + 1) - skip, 0, 8)] for skip in (0, 8))
_MIX, _SPREAD = unsigned(0x9E3779B97F4A7C15), unsigned(0xD6E8FEB86659FD93)
_HALF = unsigned(32)


class Numbering:
    """Pretokens, numbered from 0 in the order in which they are first met: w is `text[starts[w]:starts[w + 1]]`."""

    def __init__(self, expected: int = 0) -> None:
        self.size = self.length = 0  # pretokens, and their bytes
        self.text, self.starts = np.zeros(len(PADDING), np.uint8), np.zeros(1, np.int64)
        self._make_slots(expected)

    def pretokens(self) -> Packed:
        return Packed(self.text[: self.length], self.starts[: self.size + 1])

    def number(self, text: bytes, start: int, ends: np.ndarray, numbers: np.ndarray) -> None:
        """Fill `numbers` for the pretokens that run from `start` to each of `ends` in turn. None may be empty.

        Both arrays are int64, contiguous and writable.
        """
        self.make_room(len(ends), len(text) - start)
        self.grow_to(number_each.unchecked(self.slots, self.text, self.starts, self.size, text, start, ends, numbers))

    def make_room(self, pretokens: int, length: int) -> None:
        """For so many new pretokens, in a text of this length with its padding."""
        if self.size + pretokens >= len(self.starts):
            self._make_slots(self.size + pretokens)
        if self.length + length > len(self.text):
            self.text = grown(self.text[: self.length], 2 * (self.length + length))

    def grow_to(self, size: int) -> None:
        """Take in what `number_each` has added."""
        self.size, self.length = size, self.starts.item(size)

    def _make_slots(self, pretokens: int) -> None:
        """At least twice as many as `pretokens`."""
        if pretokens > _NUMBER:
            raise InputError(f"the text has more than the limit of {_NUMBER:,} distinct pretokens")
        text, starts = self.pretokens()
        slots = 2 << pretokens.bit_length()
        self.slots, self.starts = np.zeros(2 * slots, np.uint64), np.zeros(slots // 2 + 1, np.int64)
        if self.size:
            numbers = np.empty(self.size, np.int64)
            number_each(self.slots, self.text, self.starts, 0, text.tobytes() + PADDING, 0, starts[1:], numbers)


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """A longer copy, filled up with zeros."""
    longer = np.zeros(length, array.dtype)
    longer[: len(array)] = array
    return longer


@kernel(allocates=False)
def word_at(text: bytes, at: int) -> np.uint64:
    """Eight bytes as a number, the first lowest. It compiles to one load."""
    word = unsigned(0)
    for offset in range(8):
        word |= unsigned(text[unsigned(at + offset)]) << unsigned(8 * offset)
    return word


@kernel(allocates=False)
def copy_words(text: bytes, start: int, stop: int, out: np.ndarray | bytearray, shift: int) -> None:
    """Copy text[start:stop], and up to 7 bytes more, to `out`, `shift` places further on."""
    while start < stop:
        word = word_at(text, start)
        for offset in range(8):
            out[unsigned(start + shift + offset)] = word >> unsigned(8 * offset) & unsigned(255)
        start += 8


@kernel(allocates=False)
def number_each(
    slots: np.ndarray,
    held: np.ndarray,
    starts: np.ndarray,
    size: int,
    text: bytes,
    start: int,
    ends: np.ndarray,
    numbers: np.ndarray,
) -> int:
    """Returns how many pretokens are then held."""
    mask = unsigned(len(slots) - 2)
    for place in range(len(ends)):
        end = ends[place]
        length = end - start
        if length <= _SHORT:
            first = word_at(text, start) & _FIRST_BYTES[unsigned(length)]
            second = word_at(text, start + 8) & _NEXT_BYTES[unsigned(length)] | unsigned(length) << _HALF
        else:
            first, second = word_at(text, end - 8) + unsigned(length), unsigned(_SHORT + 1) << _HALF
            for at in range(start, end - 8, 8):
                first *= _MIX
                first ^= first >> _HALF ^ word_at(text, at)
        slot = ((first ^ first >> _HALF) * _MIX + second * _SPREAD) >> _HALF & mask
        while True:
            entry = slots[slot + unsigned(1)]
            number = signed(entry & _NUMBER)
            if slots[slot] == first and entry >> _NUMBER_BITS == second:
                if length <= _SHORT:
                    break
                if starts[number + 1] - starts[number] == length:
                    shift, at = starts[number] - start, end - 8
                    while at > start and word_at(text, at) == word_at(held, at + shift):
                        at -= 8
                    if at <= start and word_at(text, start) == word_at(held, start + shift):
                        break
            elif entry == 0:
                number, shift = size, starts[size] - start
                slots[slot], slots[slot + unsigned(1)] = first, second << _NUMBER_BITS | unsigned(number)
                copy_words(text, start, end, held, shift)
                size += 1
                starts[size] = end + shift
                break
            slot = (slot + unsigned(2)) & mask
        numbers[place] = number
        start = end
    return size
