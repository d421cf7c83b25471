"""What all nodes of one proof share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tokenizer_models.lattice import Edges, Lattice
from tokenizer_models.lattice.ragged import runs
from tokenizer_models.lattice.side_rows import SideRows
from tokenizer_models.methods.branch_cut_price.windows import in_windows
from tokenizer_models.methods.first_order.bound import safe_scale

LENGTH_BITS = 24  # in a span's key


class TokenCosts(NamedTuple):
    """What stands for the budget in a part of a larger problem, whose `scale` and `worth` of a slot these are."""

    each: np.ndarray
    scale: int
    worth: float


@dataclass(frozen=True, eq=False)
class ProofData:
    """The lattice with some indexes into it, the budget, and the model's side rows if it has any.

    A *window* is a pretoken, or the stretch of a long one between two `breaks`.
    """

    lattice: Lattice
    slots: int
    side: SideRows | None = None
    breaks: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    token_costs: TokenCosts | None = None

    @cached_property
    def _in_windows(self) -> tuple[Edges, np.ndarray]:
        return in_windows(self.lattice.edges, self.breaks)

    @property
    def edges(self) -> Edges:
        """The lattice's, in the same order, but by window."""
        return self._in_windows[0]

    @property
    def pretoken_of(self) -> np.ndarray:
        """For each window."""
        return self._in_windows[1]

    @cached_property
    def first_entry(self) -> np.ndarray:
        """A path can enter window w at its first `first_entry[w + 1] - first_entry[w]` nodes. One more follows all."""
        edges, entries = self.edges, np.ones(len(self.start) + 1, np.int64)
        if len(self.breaks):
            np.maximum.at(entries, self.window + 1, edges.head - edges.length[self.window] + 1)
        return np.append(0, np.cumsum(entries))

    @cached_property
    def is_linked(self) -> np.ndarray:
        """For each window, whether an edge crosses either of its ends."""
        return self.first_entry[2:] - self.first_entry[:-2] > 2

    @cached_property
    def scale(self) -> int:
        """Multipliers are whole numbers of 1 / scale tokens."""
        return self.token_costs.scale if self.token_costs else safe_scale(self.lattice.edges, spare_bits=4)

    @cached_property
    def window(self) -> np.ndarray:
        """The window of each edge."""
        return self.edges.pretoken

    @cached_property
    def start(self) -> np.ndarray:
        """The position of each window, when the bytes of all are laid end to end."""
        return np.cumsum(self.edges.length, dtype=np.int64) - self.edges.length

    @cached_property
    def span(self) -> np.ndarray:
        """The `span_keys` of the edges, which ascend."""
        edges = self.edges
        return span_keys(self.start[self.window] + edges.tail, edges.head - edges.tail)

    @cached_property
    def fixed(self) -> np.ndarray:
        """For each candidate, 1 if it must be selected, -1 if it must not, and otherwise 0."""
        by_rows = 0 if self.side is None else self.side.fixed
        return np.where(self.lattice.forced, 1, by_rows).astype(np.int8)

    @cached_property
    def by_token(self) -> tuple[np.ndarray, np.ndarray]:
        """Token t has the edges `order[first[t] : first[t + 1]]`."""
        sizes = np.bincount(self.edges.token, minlength=self.lattice.candidates)
        order = np.sort(self.edges.token.astype(np.int64) << 32 | np.arange(len(self.edges.token))) & 0xFFFFFFFF
        return np.append(0, np.cumsum(sizes)), order

    @cached_property
    def first_copy(self) -> np.ndarray:
        """For each edge whose token has several in its window, the first of them; otherwise -1."""
        order, keys = self.by_token[1], self._token_in_window
        later = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        earliest, found = order[np.searchsorted(keys, keys[later])], np.full(len(order), -1, np.int32)
        found[order[later]] = found[earliest] = earliest
        return found

    def edges_spelling(self, windows: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges that spell each token in its window, beside the index of the pair that each belongs to."""
        wanted = tokens * len(self.edges.counts) + windows
        low, high = (np.searchsorted(self._token_in_window, wanted, side) for side in ("left", "right"))
        return self.by_token[1][runs(low, high - low)], np.repeat(np.arange(len(low)), high - low)

    def window_at(self, position: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.start, position, side="right") - 1

    def edges_in(self, windows: np.ndarray) -> np.ndarray:
        first = self.edges.first
        return runs(first[windows], first[windows + 1] - first[windows])

    @cached_property
    def _token_in_window(self) -> np.ndarray:
        order = self.by_token[1]
        return self.edges.token[order].astype(np.int64) * len(self.edges.counts) + self.window[order]


def span_keys(position: np.ndarray, length: np.ndarray | int) -> np.ndarray:
    """One integer for each run of bytes, in the order of position and then length."""
    return position.astype(np.int64) << LENGTH_BITS | length


def spans_of(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `span_keys`."""
    return keys >> LENGTH_BITS, keys & (1 << LENGTH_BITS) - 1
