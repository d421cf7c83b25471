"""A seeded sample of documents that does not depend on their order.

Each document is ranked by a keyed hash of its text, and the sample is the longest run from the top that fits.
"""

import hashlib
import heapq
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from tokenizer_models.arguments import whole_number
from tokenizer_models.corpus.readers import Document
from tokenizer_models.corpus.spans import DOCUMENT_END, is_short_and_plain, plain_blocks, utf8
from tokenizer_models.errors import InputError

_PASSAGES = 200  # a document counts as several passages if it is longer than the sample divided by this
_SHORTEST_PASSAGE = 256


class Sample(NamedTuple):
    """How a corpus was drawn from a text of `of_bytes`. The same text, size and seed draw it again."""

    max_bytes: int
    seed: int
    of_bytes: int

    def __str__(self) -> str:
        return f"a sample of at most {self.max_bytes:,} of {self.of_bytes:,} bytes (seed {self.seed})"


def combined(first: Sample | None, second: Sample | None) -> Sample | None:
    """What to record for the sum of two corpora. Where both are samples, no one draw repeats it."""
    if first is None or second is None:
        return first or second
    return Sample(first.max_bytes + second.max_bytes, min(first.seed, second.seed), first.of_bytes + second.of_bytes)


def draw(
    documents: Iterable[Document], specials: tuple[str, ...], max_bytes: int, seed: int
) -> tuple[list[Document], Sample]:
    """The sampled documents, free of special tokens. Only they are held in memory."""
    max_bytes, seed = whole_number("sample_bytes", max_bytes), whole_number("sample_seed", seed, 0, 2**64 - 1)
    key, length = seed.to_bytes(8, "little"), max(max_bytes // _PASSAGES, _SHORTEST_PASSAGE)
    kept: list[tuple[int, int, int, bytes]] = []
    size = total = 0
    rank_dropped = -1
    for document, passage in _passages(documents, specials, length):
        data = utf8(passage)
        rank = int.from_bytes(hashlib.sha256(key + data).digest()[:16], "little")
        total += len(data)
        if data and rank > rank_dropped:
            heapq.heappush(kept, (rank, total, document, data))
            size += len(data)
            while size > max_bytes:
                rank_dropped, _, _, dropped = heapq.heappop(kept)
                size -= len(dropped)
    if total and not kept:
        raise InputError(f"sample_bytes (--sample-bytes) is {max_bytes:,}, too few for the first passage that is drawn")
    kept.sort(key=lambda entry: entry[1])
    # If all of the text fits, its documents are put together again.
    groups = groupby(kept, lambda entry: entry[2] if size == total else entry[1])
    return [[entry[3].decode() for entry in group] for _, group in groups], Sample(max_bytes, seed, total)


def _passages(documents: Iterable[Document], specials: tuple[str, ...], length: int) -> Iterator[tuple[int, str]]:
    """Each passage with the number of its document. A special token ends a document.

    A passage ends with the first line that passes `length` characters, or at twice that length.
    """
    number, rest = 0, ""
    for document in documents:
        is_plain = is_short_and_plain(document, specials)
        for block, then in zip(document, [DOCUMENT_END], strict=True) if is_plain else plain_blocks(document, specials):
            text, done = rest + block, 0
            while len(text) - done > 2 * length:
                end = text.find("\n", done + length, done + 2 * length) + 1 or done + 2 * length
                yield number, text[done:end]
                done = end
            rest = text[done:]
            if then is not None:
                yield number, rest
                number, rest = number + 1, ""
