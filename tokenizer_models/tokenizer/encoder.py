"""Text to ids: added tokens are taken out, the splitter cuts the rest, and each new pretoken goes to the rule."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from operator import length_hint

import numpy as np

from solvers.garbage import paused_gc
from tokenizer_models.corpus.classes import Classes
from tokenizer_models.corpus.given_texts import require_no_table
from tokenizer_models.corpus.numbering import grown
from tokenizer_models.corpus.patterns import specials_regex
from tokenizer_models.corpus.spans import Stretch
from tokenizer_models.corpus.splitter import splitter
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer.checks import checked_text
from tokenizer_models.tokenizer.cutters import Cutter
from tokenizer_models.tokenizer.memo import SHORT_TEXT, SLACK, Memo

_BATCH_BYTES = 1 << 20


class Encoder:
    """Threads may share one. In each method, `matched` are those of `added_ids` to look for in the text."""

    def __init__(
        self, cutter: Cutter, pattern: str | None, classes: Classes | None, added_ids: Mapping[str, int]
    ) -> None:
        self.cutter = cutter
        self._splitter = splitter(pattern, classes)
        self._added_ids = {token.encode(): number for token, number in added_ids.items()}
        self._idle: list[Memo] = []

    def encode(self, text: str | bytes, matched: tuple[str, ...] = ()) -> list[int]:
        data = utf8(text)
        if len(data) > SHORT_TEXT or self._splitter.automaton is None or (matched and _finder(matched).search(data)):
            return _listed(self.encode_to_numpy([data], matched)[0])
        memo = self._memo()
        ids = memo.encode_short(data)
        self._idle.append(memo)
        return ids

    def encode_batch(self, texts: Iterable[str | bytes], matched: tuple[str, ...] = ()) -> list[list[int]]:
        ids, starts = self.encode_to_numpy(texts, matched)
        with paused_gc():  # which would scan every list of ids, again and again
            flat = _listed(ids)
            return [flat[start:stop] for start, stop in pairwise([*starts.tolist(), len(flat)])]

    def encode_to_numpy(
        self, texts: Iterable[str | bytes], matched: tuple[str, ...] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        # Memory that is never written costs nothing, so there is ample room for the usual number of tokens.
        expected = sum(map(length_hint, texts)) // 2 if isinstance(texts, list | tuple) else 0
        ids, all_stops, done = np.empty(expected, np.int32), [np.zeros(1, np.int64)], 0
        for batch in _batches(texts):
            if (needed := done + sum(map(len, batch)) + SLACK) > len(ids):
                ids = grown(ids[:done], done + needed)
            all_stops.append(done + self._encode_texts(batch, matched, ids[done:]))
            done = int(all_stops[-1][-1])
        ids.resize(done, refcheck=False)
        return ids.view(np.uint32), np.concatenate(all_stops)[:-1]

    def encode_stretch(self, stretch: Stretch, ids: np.ndarray) -> np.ndarray:
        """Fill `ids`, which has an int32 for each byte of the text, and say where those of each of its texts stop."""
        memo, stops, done = self._memo(), np.zeros(len(stretch.stops), np.int64), 0
        for start, ends in stretch.windows(self._splitter):
            done = memo.encode(stretch.text, start, ends, ids, done)
            ended = slice(*stretch.stops.searchsorted((start, ends[-1]), "right"))
            stops[ended] = memo.ids_so_far[ends.searchsorted(stretch.stops[ended])]
        stops[-1] = done
        self._idle.append(memo)
        return stops

    def _encode_texts(self, texts: list[bytes], matched: tuple[str, ...], ids: np.ndarray) -> np.ndarray:
        if not matched:
            return self.encode_stretch(Stretch.of_texts(texts), ids)
        parts = list(map(_finder(matched).split, texts))  # plain text at the even places
        stops = self.encode_stretch(Stretch.of_texts([plain for text in parts for plain in text[::2]]), ids)
        added = [self._added_ids[token] for text in parts for token in text[1::2]]
        added_so_far = np.cumsum([len(text) // 2 for text in parts])
        last_plain = added_so_far + np.arange(len(texts))
        ids[: stops[-1] + len(added)] = np.insert(ids[: stops[-1]], np.delete(stops, last_plain), added)
        return stops[last_plain] + added_so_far

    def _memo(self) -> Memo:
        """One that no other thread has. After an interruption it is not given back, since it may be half written."""
        try:
            return self._idle.pop()
        except IndexError:
            return Memo(self.cutter, self._splitter.automaton)


def utf8(text: str | bytes) -> bytes:
    """Bytes stay as they are, whether they are UTF-8 or not."""
    try:
        return text.encode()  # type: ignore[union-attr]
    except (AttributeError, UnicodeEncodeError):
        if isinstance(text, bytes | bytearray | memoryview):
            return bytes(text)
    return checked_text(text).encode()


def _listed(ids: np.ndarray) -> list[int]:
    """In a long list, equal ids share one object, which takes less time and a fifth of the memory."""
    most = int(ids.max(initial=0))
    return (np.arange(most + 1, dtype=object).take(ids) if len(ids) > 2 * most else ids).tolist()


def _batches(texts: Iterable[str | bytes]) -> Iterator[list[bytes]]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"expected a list of texts, not one {type(texts).__name__}; for one text, use encode")
    require_no_table(texts)
    batch, length = [], 0
    for data in map(utf8, texts):
        batch.append(data)
        length += len(data) + 1
        if length >= _BATCH_BYTES:
            yield batch
            batch, length = [], 0
    if batch:
        yield batch


@lru_cache(maxsize=32)
def _finder(matched: tuple[str, ...]) -> re.Pattern[bytes]:
    return re.compile(specials_regex(matched).pattern.encode())
