"""Each inference rule's kernel, with the tables that it needs for one vocabulary.

`ids` maps each token, and all 256 bytes, to its id. The ids need follow no order.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tokenizer_models.corpus.packed import Packed, pack
from tokenizer_models.kernels import Kernel
from tokenizer_models.tokenizer import merging, segmenting
from tokenizer_models.tokenizer.matcher import build_matcher
from tokenizer_models.tokenizer.split_tree import NgramTable, top_nodes
from tokenizer_models.tokenizer.trie import build_trie, empty_trie, kernel_input, mirrored


class Cutter(NamedTuple):
    """Cuts pretokens into tokens."""

    kernel: Kernel
    tables: tuple[np.ndarray, ...]
    tokens: Packed
    words_per_byte: int = 1  # of work space
    tables_for_others: tuple[np.ndarray, ...] = ()  # quicker ones, if any, for pretokens that are not tokens

    def cut(self, pretokens: Packed) -> tuple[np.ndarray, np.ndarray]:
        """(ids, first): pretoken w becomes ids[first[w]:first[w + 1]]."""
        text, starts = kernel_input(pretokens)
        longest = len(text) if len(text) < 1024 else int(np.diff(starts).max())
        ids, first = np.empty(len(text) + 1, np.int32), np.zeros(len(starts), np.int64)
        self.kernel(*self.tables, text, starts, ids, first, self.work_space(longest))
        return ids[: first[-1]], first

    def work_space(self, longest: int) -> np.ndarray:
        """What the kernel needs for pretokens of at most `longest` bytes."""
        return np.empty(self.words_per_byte * (longest + 2), np.int64)


def shortest_cutter(ids: Mapping[bytes, int]) -> Cutter:
    tokens, numbers = _as_arrays(ids)
    return Cutter(segmenting.shortest, build_matcher(tokens, numbers), tokens)


def greedy_cutter(ids: Mapping[bytes, int]) -> Cutter:
    tokens, numbers = _as_arrays(ids)
    return Cutter(segmenting.greedy, build_matcher(mirrored(tokens), numbers[::-1]), tokens)


def tree_cutter(ids: Mapping[bytes, int], ngrams: NgramTable) -> Cutter:
    tokens, numbers = _as_arrays(ids)
    return Cutter(top_nodes, (*ngrams.tries, build_trie(tokens, numbers + 1, len(tokens.text))), tokens, 2)


def merge_cutter(ids: Mapping[bytes, int], merges: Sequence[Sequence[int]], whole: bool = False) -> Cutter:
    """`merges` has rows (left, right, merged) by rank. With `whole`, a pretoken that is a token is taken as it is."""
    tokens, numbers = _as_arrays(ids)
    table = merging.merge_table(np.array(merges, np.int64).reshape(-1, 3))
    byte_ids = np.array([ids[bytes([byte])] for byte in range(256)], np.int64)
    trie = build_trie(tokens, numbers + 1, len(tokens.text)) if whole else empty_trie()
    return Cutter(merging.ranked_merges, (table, byte_ids, trie), tokens, 8, (table, byte_ids, empty_trie()))


def _as_arrays(ids: Mapping[bytes, int]) -> tuple[Packed, np.ndarray]:
    return pack(list(ids)), np.fromiter(ids.values(), np.int64)
