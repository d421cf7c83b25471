"""Distinct pretokens with their counts, as they are being counted."""

import numpy as np

from tokenizer_models.corpus.numbering import PADDING, Numbering, grown
from tokenizer_models.corpus.ordering import ordered_arrays
from tokenizer_models.corpus.packed import Packed
from tokenizer_models.corpus.spans import Span, stretches
from tokenizer_models.corpus.splitter import WINDOW, splitter
from tokenizer_models.kernels import kernel, unsigned


class Tally:
    def __init__(self) -> None:
        self._numbering, self._counts = Numbering(), np.zeros(0, np.int64)

    def count(self, pattern: str | None, batch: list[Span]) -> None:
        for stretch in stretches(batch):
            for start, ends in stretch.windows(splitter(pattern)):
                numbers = self._numbers(stretch.text, start, ends)
                _count_each(self._counts, numbers)

    def add(self, pretokens: Packed, counts: np.ndarray) -> None:
        """Add counts of distinct pretokens."""
        text = pretokens.text.tobytes() + PADDING
        for at in range(0, len(counts), WINDOW):
            numbers = self._numbers(
                text, int(pretokens.starts[at]), np.array(pretokens.starts[at + 1 : at + 1 + WINDOW])
            )
            self._counts[numbers] += counts[at : at + WINDOW]

    def totals(self) -> tuple[Packed, np.ndarray]:
        return self._numbering.pretokens(), self._counts[: self._numbering.size]

    def in_order(self) -> tuple[Packed, np.ndarray]:
        """As `totals`, in a corpus's order."""
        pretokens, counts = self.totals()
        return ordered_arrays(self._numbering.text, pretokens.starts, counts)

    def _numbers(self, text: bytes, start: int, ends: np.ndarray) -> np.ndarray:
        numbers = np.empty(len(ends), np.int64)
        self._numbering.number(text, start, ends, numbers)
        if self._numbering.size > len(self._counts):
            self._counts = grown(self._counts, 2 * self._numbering.size)
        return numbers


@kernel(allocates=False)
def _count_each(counts: np.ndarray, numbers: np.ndarray) -> None:
    for place in range(len(numbers)):
        counts[unsigned(numbers[place])] += 1
