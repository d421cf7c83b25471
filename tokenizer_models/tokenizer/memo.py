"""The ids of the pretokens that an encoder has met, so that it cuts each into tokens once."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tokenizer_models.corpus.automaton import Automaton
from tokenizer_models.corpus.numbering import PADDING, Numbering, grown, number_each
from tokenizer_models.corpus.scanning import find_ends
from tokenizer_models.corpus.splitter import WINDOW
from tokenizer_models.kernels import Kernel, kernel, unsigned
from tokenizer_models.tokenizer.cutters import Cutter

SHORT_TEXT = 1 << 12  # bytes
SLACK = 2  # this many ids are copied for any pretoken, so an array that they are copied from or to has room to spare
MOST_PRETOKENS, MOST_BYTES = 1 << 20, 1 << 24  # past either, it forgets all and starts again
_MOST_TOKENS = 1 << 17
_PADDING_BYTES = len(PADDING)


class Memo:
    """For one thread at a time. Pretoken number w has the ids `_ids[_first[w]:_first[w + 1]]`.

    Between calls there is always room for a short text's pretokens, and `_size[0]` says how many are held.
    """

    def __init__(self, cutter: Cutter, automaton: Automaton | None) -> None:
        self._cutter, self._automaton = cutter, automaton
        self.ids_so_far = np.empty(WINDOW, np.int64)  # after each pretoken of the last call to `encode`
        self._size, self._ends = np.zeros(1, np.int64), np.empty(1 + SHORT_TEXT, np.int64)
        self._short_ids = np.empty(SHORT_TEXT + SLACK, np.int32).data  # a view, whose slices become lists sooner
        self._encode_short: Callable[[bytes], int] | None = None
        self._start()

    def _start(self) -> None:
        """Begin with the vocabulary, since most common pretokens are in it."""
        text, starts = self._cutter.tokens
        ends = starts[1 : _MOST_TOKENS + 1]
        self._numbering = Numbering(3 * len(ends))
        self._first, self._ids = np.zeros(1, np.int64), np.empty(SLACK, np.int32)
        self._longest, self._work = SHORT_TEXT, self._cutter.work_space(SHORT_TEXT)
        self._numbering.number(text.tobytes() + PADDING, 0, ends, np.empty(len(ends), np.int64))
        self._most_bytes = self._numbering.length + MOST_BYTES
        self._tables = tuple(self._cutter.tables)
        self._cut(0)
        if len(ends) == len(starts) - 1:  # then no new pretoken is a token
            self._tables = self._cutter.tables_for_others or self._tables
        self._make_room()

    def encode(self, text: bytes, start: int, ends: np.ndarray, out: np.ndarray, done: int) -> int:
        """Write the ids of the pretokens from `start` to `ends`, beginning at `out[done]`. Returns where they stop."""
        self._numbering.grow_to(known := self._size.item(0))
        self._numbering.number(text, start, ends, self.ids_so_far)
        self._cut(known)
        done = _copy_ids.unchecked(self._first, self._ids, self.ids_so_far, len(ends), out, done)
        self._make_room()
        return done

    def encode_short(self, text: bytes) -> list[int]:
        """The ids of at most `SHORT_TEXT` bytes, under a pattern that has an automaton."""
        count = (self._encode_short or self._bind())(text + PADDING)
        if count < 0:
            count = ~count
            self._numbering.grow_to(self._size.item(0))
            self._make_room()
        return self._short_ids[:count].tolist()

    def _cut(self, known: int) -> None:
        """Find the ids of the pretokens from number `known` on."""
        cutter, numbering = self._cutter, self._numbering
        starts = numbering.starts[known : numbering.size + 1]
        if (longest := int(np.diff(starts).max(initial=0))) > self._longest:
            self._longest, self._work = longest, cutter.work_space(longest)
        self._keep_up(known)
        cutter.kernel.unchecked(*self._tables, numbering.text, starts, self._ids, self._first[known:], self._work)

    def _keep_up(self, known: int) -> None:
        """Have room for the ids of all that the numbering has room for."""
        if len(self._first) < len(self._numbering.starts):
            self._first = grown(self._first[: known + 1], len(self._numbering.starts))
        if len(self._ids) < len(self._numbering.text) + SLACK:
            self._ids = grown(self._ids[: self._first[known]], len(self._numbering.text) + SLACK)

    def _make_room(self) -> None:
        numbering = self._numbering
        if numbering.size > MOST_PRETOKENS or numbering.length > self._most_bytes:
            self._start()
            return
        numbering.make_room(SHORT_TEXT, SHORT_TEXT + _PADDING_BYTES)
        self._keep_up(numbering.size)
        self._size[0] = numbering.size
        self._encode_short = None  # since the arrays may have moved

    def _bind(self) -> Callable[[bytes], int]:
        assert self._automaton is not None
        numbering = self._numbering
        arguments: tuple[object, ...]
        arguments = (*self._automaton, self._tables, numbering.slots, numbering.text, numbering.starts)
        arguments += self._size, self._first, self._ids, self._work, self._ends, self.ids_so_far, self._short_ids.obj
        self._encode_short = _in_one_call(self._cutter.kernel).bound(arguments, (PADDING,))
        return self._encode_short


@kernel(allocates=False)
def _copy_ids(first: np.ndarray, ids: np.ndarray, numbers: np.ndarray, count: int, out: np.ndarray, done: int) -> int:
    """Each of `numbers` is replaced by where its ids stop."""
    for place in range(count):
        at, stop = first[unsigned(numbers[place])], first[unsigned(numbers[place] + 1)]
        for offset in range(SLACK):  # nearly always enough, so the processor can predict the branch below
            out[unsigned(done + offset)] = ids[unsigned(at + offset)]
        if stop - at > SLACK:
            for offset in range(SLACK, stop - at):
                out[unsigned(done + offset)] = ids[unsigned(at + offset)]
        done = numbers[place] = done + stop - at
    return done


@cache
def _in_one_call(cut: Kernel) -> Kernel:
    """All the steps for a short text under one rule. Python's work between them would take longer than they do."""

    @kernel(allocates=False, nogil=False)
    def encode_short(
        symbols: np.ndarray,
        moves: np.ndarray,
        pairs: np.ndarray,
        tables: tuple[np.ndarray, ...],
        slots: np.ndarray,
        held: np.ndarray,
        starts: np.ndarray,
        size: np.ndarray,
        first: np.ndarray,
        ids: np.ndarray,
        work: np.ndarray,
        ends: np.ndarray,
        numbers: np.ndarray,
        out: np.ndarray,
        text: bytes,
    ) -> int:
        """Returns how many ids it wrote, with its bits inverted if no room is left for another text."""
        ends[0], known = len(text) - _PADDING_BYTES, size[0]
        count = find_ends(symbols, moves, pairs, text, 0, ends[:1], True, ends[1:])
        size[0] = number_each(slots, held, starts, known, text, 0, ends[1 : count + 1], numbers)
        if size[0] > known:
            cut(*tables, held, starts[known : size[0] + 1], ids, first[known:], work)
        done = _copy_ids(first, ids, numbers, count, out, 0)
        has_room = size[0] + SHORT_TEXT < len(starts) and starts[size[0]] + SHORT_TEXT + _PADDING_BYTES <= len(held)
        return done if has_room else ~done

    return encode_short
