"""A mixture: several corpora, each with a weight, that one vocabulary has to serve."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import cached_property
from numbers import Rational, Real
from operator import mul
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import numpy as np
import scipy

from tokenizer_models.arguments import whole_number
from tokenizer_models.corpus.corpus import MAX_BYTES, Corpus
from tokenizer_models.corpus.packed import Packed
from tokenizer_models.corpus.patterns import pattern_name
from tokenizer_models.display import html_table
from tokenizer_models.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Weights = Mapping[str, float | Fraction] | str | None

PER_BYTE = "per-byte"
_FINEST, _COARSEST = 2**20, 2**10  # the lightest source's multiple, where weights have to be rounded
_ROUNDED_BYTES = 2**46  # rounding leaves this many weighted bytes at most, so that bounds have bits to spare


class CountsTokens(Protocol):
    def lengths(self, pretokens: Packed, /) -> np.ndarray:
        """The number of tokens in each pretoken."""


class Mixture(Corpus):
    """Corpora by name, with a weight each: a positive number (1 by default), or "per-byte" for 1 / its bytes.

    It is the corpus of all the sources' pretokens. Its `counts` are weighted, in whole multiples of `unit`, and
    its `occurrences` are the real ones. Weights that are in no simple ratio are rounded down, to about six digits.

    Mixture({"en": english, "th": thai}, weights={"th": 2.5}) has the `multiples` 2 and 5 of the `unit` 1/2.
    """

    sources: dict[str, Corpus]
    matrix: "scipy.sparse.csr_array"  # how often each source holds each pretoken
    multiples: np.ndarray  # each source's weight, in units
    unit: Fraction

    def __init__(self, sources: Mapping[str, Corpus], weights: Weights = None) -> None:
        sources = _checked_sources(sources)
        sizes = {name: source.total_bytes for name, source in sources.items()}
        multiples, unit = _in_whole_units(exact_weights(sizes, weights), sizes.values())
        pretokens = sorted(set().union(*(source.pretokens for source in sources.values())))
        number = {pretoken: w for w, pretoken in enumerate(pretokens)}
        columns = [number[pretoken] for source in sources.values() for pretoken in source.pretokens]
        counts = np.concatenate([source.counts for source in sources.values()])
        ends = np.cumsum([0, *map(len, sources.values())])
        matrix = scipy.sparse.csr_array((counts, columns, ends), shape=(len(sources), len(pretokens)))
        weighted = multiples @ matrix
        order = np.argsort(-weighted, kind="stable")
        first = next(iter(sources.values()))
        sample = next((source.sample for source in sources.values() if source.sample is not None), None)
        ordered = tuple(pretokens[w] for w in order.tolist())
        super().__init__(ordered, weighted[order], first.pattern, first.specials, sample=sample)
        vars(self).update(sources=sources, matrix=matrix[:, order].sorted_indices(), multiples=multiples, unit=unit)

    @property
    def weights(self) -> dict[str, Fraction]:
        """The weights in use, exactly."""
        return {name: self.unit * n for name, n in zip(self.sources, self.multiples.tolist(), strict=True)}

    @cached_property
    def occurrences(self) -> np.ndarray:
        """How often each pretoken really occurs, in all sources together."""
        return self.matrix.sum(axis=0)

    def tokens_by_source(self, tokenizer: CountsTokens) -> np.ndarray:
        """The real number of tokens in each source."""
        return self.matrix @ tokenizer.lengths(self.packed)

    def table(self, tokenizer: CountsTokens) -> "pd.DataFrame":
        """One row for each source: its weight, bytes and tokens."""
        import pandas as pd

        weights, tokens = np.array(list(self.weights.values()), float), self.tokens_by_source(tokenizer)
        table = pd.DataFrame({"source": list(self.sources), "weight": weights, "bytes": self._bytes, "tokens": tokens})
        return table.assign(weighted_tokens=weights * tokens, bytes_per_token=table["bytes"] / table["tokens"])

    def top(self, n: int) -> "Mixture":
        """The n pretokens of greatest weighted count, ties going by bytes."""
        if whole_number("top", n) >= len(self):
            return self
        part = object.__new__(Mixture)
        Corpus.__init__(part, self.pretokens[:n], self.counts[:n], self.pattern, self.specials, self.whole, self.sample)
        vars(part).update(sources=self.sources, matrix=self.matrix[:, :n], multiples=self.multiples, unit=self.unit)
        return part

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the sources, their names and their weights."""
        sources = [(name, str(weight), self.sources[name].fingerprint) for name, weight in self.weights.items()]
        return hashlib.sha256(ascii((len(self), sources)).encode()).hexdigest()

    def save(self, path: object) -> NoReturn:
        raise InputError("A counts file holds one corpus, without weights: save each of the mixture's sources.")

    def __add__(self, other: object) -> NoReturn:
        raise InputError("A mixture cannot be added to: make a new Mixture with all the sources.")

    def __radd__(self, other: object) -> NoReturn:
        self.__add__(other)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mixture):
            return False
        return (self.fingerprint, self.pattern, self.specials) == (other.fingerprint, other.pattern, other.specials)

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return _rebuilt, (self.sources, self.weights, len(self))

    def __repr__(self) -> str:
        sizes = f"{len(self.sources):,} sources, {len(self):,} distinct pretokens, {self._bytes.sum():,} bytes"
        return f"Mixture({sizes}, pattern {pattern_name(self.pattern)!r})"

    def _repr_html_(self) -> str:
        rows = zip(self.weights.items(), self._bytes.tolist(), strict=True)
        return html_table(repr(self), {name: f"weight {float(w):.6g}, {size:,} bytes" for (name, w), size in rows})

    @property
    def _bytes(self) -> np.ndarray:
        return self.matrix @ np.diff(self.packed.starts)


def _rebuilt(sources: dict[str, Corpus], weights: Weights, top: int) -> Mixture:
    return Mixture(sources, weights).top(top)


def _checked_sources(sources: Mapping[str, Corpus]) -> dict[str, Corpus]:
    if not isinstance(sources, Mapping) or not sources:
        raise InputError('A Mixture takes a dict from names to corpora, such as {"en": Corpus.from_files("en.txt")}.')
    first_name, first = next(iter(sources.items()))
    for name, source in sources.items():
        if not isinstance(name, str):
            raise InputError(f"A source's name must be a string, not {name!r:.60}.")
        if not isinstance(source, Corpus) or isinstance(source, Mixture):
            raise InputError(
                f"The source {name!r} is a {type(source).__name__}: give a Corpus, from Corpus.from_files, "
                "from_texts or from_counts."
            )
        if (source.pattern, source.specials) != (first.pattern, first.specials):
            what = "specials" if source.pattern == first.pattern else "patterns"
            raise InputError(f"The sources {first_name!r} and {name!r} were counted with different {what}.")
    return dict(sources)


def exact_weights(sources: Mapping[str, int], weights: Weights) -> list[Fraction]:
    """The weight of each source, given the sources' lengths in bytes."""
    if isinstance(weights, str) and weights == PER_BYTE:
        return [Fraction(1, size) for size in sources.values()]
    if weights is not None and not hasattr(weights, "items"):
        raise InputError(f'weights must be a dict from sources\' names to numbers, or "per-byte", not {weights!r:.60}.')
    exact = dict.fromkeys(sources, Fraction(1))
    for name, weight in () if weights is None else weights.items():
        if name not in sources:
            raise InputError(f"There is a weight for {name!r}, but no such source: they are {list(sources)}.")
        if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
            raise InputError(f"The weight of {name!r} must be a positive number, not {weight!r:.60}.")
        exact[name] = Fraction(str(weight)) if isinstance(weight, Rational) else _as_meant(float(weight))
    return list(exact.values())


def _as_meant(weight: float) -> Fraction:
    """The floats 0.1 and 1 / 3 stand for a tenth and a third."""
    simple = Fraction(weight).limit_denominator(1000)
    return simple if float(simple) == weight else Fraction(repr(weight))


def _in_whole_units(weights: list[Fraction], sizes: Iterable[int]) -> tuple[np.ndarray, Fraction]:
    """Whole multiples of one unit that equal the weights or, failing that, are just under them."""
    ratios = [weight / min(weights) for weight in weights]
    size = sum(map(mul, ratios, sizes))
    exact = math.lcm(*(ratio.denominator for ratio in ratios))
    lightest = min(exact, max(_COARSEST, min(_FINEST, _ROUNDED_BYTES // size)))
    if lightest * size > MAX_BYTES:
        raise InputError(
            "The weights are too far apart, or too fine for so much text: counted in whole units, the mixture stands "
            "for more than the limit of 2**53 bytes. Give smaller whole numbers, or leave out the lightest source."
        )
    multiples = np.array([math.floor(ratio * lightest) for ratio in ratios], np.int64)
    multiples //= np.gcd.reduce(multiples)
    return multiples, min(weights) / int(multiples.min())
