"""ToaST's split trees (Schmidt et al., arXiv 2605.22705): the n-gram table, and the trees that it fixes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenizer_models.corpus.packed import Packed
from tokenizer_models.errors import InputError
from tokenizer_models.kernels import kernel, signed, unsigned
from tokenizer_models.tokenizer.trie import ROOT, VALUE, build_trie, child, kernel_input, mirrored, prefix_values

if TYPE_CHECKING:
    from tokenizer_models.corpus import Corpus

BYTES_PER_DEFAULT_COUNT = 10_000_000
MAX_PRETOKEN_BYTES = 2048  # the n-grams of one pretoken can fill its length cubed, over 6, in bytes


@dataclass(frozen=True, eq=False, repr=False)
class NgramTable:
    """How often each frequent byte string occurs inside the pretokens of a corpus.

    `ngrams` are in lexicographic order, and every substring of one is also among them.
    """

    ngrams: Packed
    counts: np.ndarray
    min_count: int

    @classmethod
    def from_corpus(cls, corpus: Corpus, min_count: int | None = None) -> NgramTable:
        """The table of the whole corpus. By default `min_count` is 2, plus one for each 10 MB of text."""
        from tokenizer_models.corpus.substrings import frequent_substrings

        whole = corpus.whole
        if min_count is None:
            min_count = 2 + whole.total_bytes // BYTES_PER_DEFAULT_COUNT
        if min_count < 1:
            raise InputError(f"min_ngram_count must be at least 1, not {min_count}")
        if (longest := np.diff(whole.packed.starts).max()) > MAX_PRETOKEN_BYTES:
            raise InputError(
                f"the corpus has a pretoken of {longest:,} bytes, and the limit for counting n-grams is "
                f"{MAX_PRETOKEN_BYTES:,}. Use a pattern that bounds pretokens, such as gpt4o-bounded"
            )
        ngrams, counts = frequent_substrings(whole.packed, whole.counts, min_count)
        return cls(ngrams, counts, int(min_count))

    @cached_property
    def tries(self) -> tuple[np.ndarray, np.ndarray]:
        """The counts by n-gram, read forwards and read backwards. Only order matters, so huge counts are ranked."""
        counts = self.counts if self.counts.max(initial=0) < 2**31 else np.unique_inverse(self.counts)[1] + 1
        return build_trie(self.ngrams, counts, len(self)), build_trie(mirrored(self.ngrams), counts[::-1], len(self))

    def tree_edges(self, packed: Packed) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tree nodes of two or more bytes, as (first_edge, tail, head).

        Pretoken w owns edges first_edge[w] to first_edge[w + 1], sorted by (tail, head); each is the span
        w[tail:head]. If abc splits into ab and c, its spans are (0, 2) and (0, 3).
        """
        lengths = np.diff(packed.starts)
        first_edge = np.concatenate([[0], np.cumsum(np.maximum(lengths - 1, 0))]).astype(np.int64)
        spans = np.empty((2, first_edge[-1]), np.int32)
        heads = np.empty(lengths.max(initial=0) + 1, np.int64)
        _tree_spans(*self.tries, *kernel_input(packed), spans, heads)
        return first_edge, spans[0], spans[1]

    def __len__(self) -> int:
        return len(self.counts)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, NgramTable)
            and self.min_count == other.min_count
            and np.array_equal(self.counts, other.counts)
            and np.array_equal(self.ngrams.starts, other.ngrams.starts)
            and np.array_equal(self.ngrams.text, other.ngrams.text)
        )

    def __hash__(self) -> int:
        return hash((self.min_count, len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return NgramTable, (self.ngrams, self.counts, self.min_count)

    def __repr__(self) -> str:
        return f"NgramTable({len(self):,} n-grams, min_count={self.min_count})"


@kernel(allocates=False)
def _cut(forwards: np.ndarray, backwards: np.ndarray, text: np.ndarray, tail: int, head: int) -> int:
    """Where text[tail:head] splits: the leftmost cut whose rarer half is most frequent.

    Where no cut has both halves in the table, it is after the longest proper prefix that is, or one byte.
    A longer half is never more frequent. So the half that stays more frequent grows by a byte, until the two meet.
    """
    left, right, rarer = tail, head, 0  # the halves so far are text[tail:left] and text[right:head]
    prefix, suffix = child(forwards, ROOT, text[unsigned(left)]), child(backwards, ROOT, text[unsigned(right - 1)])
    on_left, on_right = signed(forwards[unsigned(prefix + VALUE)]), signed(backwards[unsigned(suffix + VALUE)])
    while left < right:
        rarer = max(on_left, on_right)
        if rarer == 0:
            return max(left, tail + 1)
        if on_left > on_right:
            left += 1
            prefix = child(forwards, prefix, text[unsigned(left)]) if left < head - 1 else 0
            on_left = signed(forwards[unsigned(prefix + VALUE)])
        else:
            right -= 1
            suffix = child(backwards, suffix, text[unsigned(right - 1)]) if right > tail + 1 else 0
            on_right = signed(backwards[unsigned(suffix + VALUE)])
    while on_right >= rarer:  # ties go to the left
        right -= 1
        suffix = child(backwards, suffix, text[unsigned(right - 1)]) if right > tail + 1 else 0
        on_right = signed(backwards[unsigned(suffix + VALUE)])
    return right


@kernel(allocates=False)
def _tree_spans(
    forwards: np.ndarray,
    backwards: np.ndarray,
    text: np.ndarray,
    starts: np.ndarray,
    spans: np.ndarray,
    heads: np.ndarray,
) -> None:
    edge = 0
    for pretoken in range(len(starts) - 1):
        start, depth = starts[pretoken], 0
        heads[0] = starts[pretoken + 1]
        for tail in range(start, heads[0]):
            top = depth
            while heads[depth] > tail + 1:
                heads[depth + 1] = _cut(forwards, backwards, text, tail, heads[depth])
                depth += 1
            for level in range(depth - 1, top - 1, -1):
                spans[0, edge], spans[1, edge] = tail - start, heads[level] - start
                edge += 1
            depth -= 1


@kernel(allocates=False)
def top_nodes(
    forwards: np.ndarray,
    backwards: np.ndarray,
    trie: np.ndarray,
    text: np.ndarray,
    starts: np.ndarray,
    ids: np.ndarray,
    first: np.ndarray,
    work: np.ndarray,
) -> None:
    """Walk down each split tree and emit the first nodes that are in the vocabulary, whose trie has ids plus 1."""
    heads, tokens = work, work[len(work) // 2 :]
    count = first[0]
    for pretoken in range(len(starts) - 1):
        tail, depth = starts[pretoken], 0
        heads[0] = starts[pretoken + 1]
        while tail < heads[0]:
            longest = prefix_values(trie, text, tail, heads[depth], tokens)
            while heads[depth] - tail > longest or tokens[heads[depth] - tail] == 0:
                heads[depth + 1] = _cut(forwards, backwards, text, tail, heads[depth])
                depth += 1
            ids[count], tail = tokens[heads[depth] - tail] - 1, heads[depth]
            count += 1
            depth -= 1
        first[pretoken + 1] = count
