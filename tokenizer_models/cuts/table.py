"""Lifted cuts as arrays, and their right sides as polynomials in the tokens."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tokenizer_models.cuts.events import polynomial
from tokenizer_models.lattice.ragged import runs

CYCLE = -2
LARGEST_SET = 3
_BITS = 21  # for each token in a product's key
MOST_TOKENS = (1 << _BITS) - 1


class LiftedCuts(NamedTuple):
    """Each cut is a *term* or a *cycle*, as `proof/certificate.py` defines them.

    A term says that the choices of one group imply an event no more often than the event holds. Its tokens ascend.
    """

    group: np.ndarray  # or -1 for a term that holds no choices, or CYCLE
    pattern: np.ndarray  # a term's truth table, or a cycle's marked links, as bits
    size: np.ndarray  # how many tokens each has
    weight: np.ndarray  # its multiplier
    age: np.ndarray  # for how many solves it has had none
    token: np.ndarray  # the tokens of all, end to end

    @classmethod
    def of(cls, group: np.ndarray | int, pattern: np.ndarray | int, sets: np.ndarray) -> "LiftedCuts":
        """Cuts with no weight, one for each row of `sets`. Negative numbers fill up the shorter rows."""
        zeros = np.zeros(len(sets), np.int64)
        return cls(zeros + group, zeros + pattern, (sets >= 0).sum(axis=1), zeros, zeros, sets[sets >= 0])

    @classmethod
    def joined(cls, tables: Sequence["LiftedCuts"]) -> "LiftedCuts":
        return cls._make(np.concatenate(arrays) for arrays in zip(NO_CUTS, *tables, strict=True))

    @property
    def rows(self) -> int:
        return len(self.size)

    @property
    def first(self) -> np.ndarray:
        return np.cumsum(self.size) - self.size

    @property
    def owner(self) -> np.ndarray:
        """The cut of each entry of `token`."""
        return np.repeat(np.arange(self.rows), self.size)

    @property
    def place(self) -> np.ndarray:
        """Where each entry of `token` stands in its cut."""
        return runs(np.zeros_like(self.size), self.size)

    def only(self, which: np.ndarray) -> "LiftedCuts":
        """The cuts that `which` lists or marks."""
        token = self.token[runs(self.first[which], self.size[which])]
        return LiftedCuts._make([*(array[which] for array in self[:-1]), token])

    def fingerprints(self) -> np.ndarray:
        """A hash of each cut, whatever its weight and age."""
        return mixed(mixed(hashed_runs(self.token << 6 | self.place, self.size) + self.group) + self.pattern)

    def products(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The right sides as entries (cut, `product_keys` of a set of tokens, coefficient), which may repeat."""
        found, first = [], self.first
        for size in range(1, LARGEST_SET + 1):
            terms = np.flatnonzero((self.group != CYCLE) & (self.size == size))
            sets, table = self.token[first[terms, None] + np.arange(size)], _polynomials(size)[self.pattern[terms]]
            for corner in range(1 << size):
                some = np.flatnonzero(table[:, corner])
                members = [j for j in range(size) if corner >> j & 1]
                found.append((terms[some], product_keys(sets[some][:, members]), table[some, corner]))
        cycles = np.flatnonzero(self.group == CYCLE)
        links = self.only(cycles)
        owner, place = links.owner, links.place
        ends = np.column_stack([links.token, links.token[links.first[owner] + (place + 1) % links.size[owner]]])
        marked = links.pattern[owner] >> place & 1
        sign, cut = 1 - 2 * marked, cycles[owner]
        found.append((cut, np.zeros_like(cut), marked - (place == 0)))
        found += [(cut, product_keys(ends[:, [j]]), sign) for j in range(2)]
        found.append((cut, product_keys(np.sort(ends, axis=1)), -2 * sign))
        cuts, keys, coefficients = map(np.concatenate, zip(*found, strict=True))
        return cuts, keys, coefficients


NO_CUTS = LiftedCuts._make([np.zeros(0, np.int64)] * len(LiftedCuts._fields))


def product_keys(sets: np.ndarray) -> np.ndarray:
    """One integer for each row of ascending tokens: 0 for no token, and t + 1 for t alone. -1 stands for none."""
    return ((sets.astype(np.int64) + 1) << _BITS * np.arange(sets.shape[1])).sum(axis=1)


def product_tokens(keys: np.ndarray) -> np.ndarray:
    """The inverse of `product_keys`, with three tokens a row."""
    return (keys[:, None] >> _BITS * np.arange(LARGEST_SET) & MOST_TOKENS) - 1


def mixed(numbers: np.ndarray) -> np.ndarray:
    """A hash of each integer."""
    numbers = (numbers + 1) * 0x2545F4914F6CDD1D
    numbers = (numbers ^ numbers >> 29) * 0x5851F42D4C957F2D
    return numbers ^ numbers >> 32


def hashed_runs(numbers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A hash of each run of integers, whatever their order."""
    sums = np.append(0, np.cumsum(mixed(numbers)))
    return np.diff(sums[np.append(0, np.cumsum(sizes))])


def positions(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """[7, 5, 9], [9, 8, 7] -> [2, -1, 0]"""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)


@cache
def _polynomials(size: int) -> np.ndarray:
    return np.array([polynomial(size, cells) for cells in range(1 << (1 << size))])
