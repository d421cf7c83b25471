"""The lattice as arrays: one DAG for each pretoken, whose edges are occurrences of candidates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tokenizer_models.kernels import kernel
from tokenizer_models.lattice.edges import Chains, Edges
from tokenizer_models.memory import require_memory

_HASH_BITS = 23
_BYTES_PER_LISTED_EDGE = 40  # with the arrays that a caller lays beside them


@dataclass(frozen=True, eq=False)
class Lattice:
    """Edges, and the candidates that they spell: candidate t is `text[offset[t] : offset[t] + size[t]]`."""

    chains: Chains
    text: bytes
    offset: np.ndarray
    size: np.ndarray
    forced: np.ndarray  # for each candidate, whether every vocabulary must hold it
    reduced: bool = False  # whether dominated candidates are left out
    excludes_longer: bool = False  # whether a path rules out the longer tokens that start where its own do

    @property
    def candidates(self) -> int:
        return len(self.size)

    @property
    def counts(self) -> np.ndarray:
        """Each pretoken's count."""
        return self.chains.counts

    @property
    def starts(self) -> np.ndarray:
        """Where each pretoken starts among the bytes of all, and last how many bytes there are."""
        return self.chains.starts

    @property
    def lengths(self) -> np.ndarray:
        """Each pretoken's length in bytes."""
        return np.diff(self.chains.starts)

    @cached_property
    def edge_count(self) -> int:
        """How many token edges there are, found without listing them."""
        return int(self.chains.first_edges()[-1])

    @cached_property
    def edges(self) -> Edges:
        """Every token edge, listed on first use. The sweep and the search do without."""
        return _listed(self.chains)

    def edges_of(self, tokens: np.ndarray) -> Edges:
        """The edges of the candidates marked in `tokens`."""
        return _listed(self.chains.only(tokens))

    def reweighted(self, counts: np.ndarray) -> "Lattice":
        """The same lattice with other counts for its pretokens."""
        return replace(self, chains=self.chains._replace(counts=counts))

    def spell(self, tokens: Iterable[int] | np.ndarray) -> list[bytes]:
        """The bytes of the candidates with these numbers."""
        numbers = np.fromiter(tokens, np.int64)
        spans = zip(self.offset[numbers].tolist(), self.size[numbers].tolist(), strict=True)
        return [self.text[offset : offset + size] for offset, size in spans]

    @cached_property
    def tokens(self) -> list[bytes]:
        """The bytes of every candidate."""
        return self.spell(range(self.candidates))

    def select(self, tokens: Iterable[bytes]) -> np.ndarray:
        """A mask over the candidates that marks `tokens`; those that are no candidate are left out."""
        wanted = {token for token in tokens if len(token) > 1}
        text = np.frombuffer(self.text, np.uint8)
        hashes = _hashes(text, self.offset, self.size)
        sizes = np.array([len(token) for token in wanted], np.int64)
        theirs = _hashes(np.frombuffer(b"".join(wanted), np.uint8), np.cumsum(sizes) - sizes, sizes)
        likely = np.flatnonzero(np.isin(hashes, theirs, kind="table"))
        mask = np.zeros(self.candidates, np.bool_)
        mask[likely] = [token in wanted for token in self.spell(likely)]
        return mask

    def with_edges(self, edges: Edges) -> "Lattice":
        """The lattice of some of its edges, without the candidates that have none of them."""
        alive = self.forced.copy()
        alive[edges.token] = True
        number = np.cumsum(alive, dtype=np.int32) - 1
        chains = Chains.of(edges._replace(token=number[edges.token]))
        return replace(self, chains=chains, offset=self.offset[alive], size=self.size[alive], forced=self.forced[alive])

    def __repr__(self) -> str:
        pretokens, edges = len(self.counts), self.edge_count
        return f"Lattice({pretokens:,} pretokens, {self.candidates:,} candidates, {edges:,} token edges)"


def _listed(chains: Chains) -> Edges:
    first = chains.first_edges()
    way_out = "Models and proofs need that list; `train` to a gap above zero does without it. "
    require_memory(_BYTES_PER_LISTED_EDGE * int(first[-1]), f"A list of {first[-1]:,} edges", way_out)
    return chains.listed(first)


@kernel
def _hashes(text: np.ndarray, offset: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Short enough to index a table."""
    hashes = np.empty(len(size), np.int32)
    for t in range(len(size)):
        value = size[t]
        for at in range(offset[t], offset[t] + size[t]):
            value = value * 1099511628211 + text[at]
        hashes[t] = (value * 6364136223846793005 >> 40) & (1 << _HASH_BITS) - 1
    return hashes
