"""What a result claims, and the integer multipliers that prove it.

Write x for a vocabulary, as a 0/1 vector over the candidates. Each multiplier charges some paths of a pretoken,
and adds to a polynomial Q(x) that refunds at least that charge whenever x can take the path. So

    scale * tokens(x) >= (sum over pretokens of the cheapest charged path) - Q(x),

and a bound follows from the most that Q can be within the budget.
"""

import hashlib
from dataclasses import MISSING, dataclass, field, fields
from fractions import Fraction
from typing import NamedTuple

import numpy as np

NO_WINDOW = -1


class FalseClaim(Exception):
    """A claim or a certificate that does not hold. The message says why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise FalseClaim(reason)


@dataclass(frozen=True)
class Scope:
    """The vocabularies that a bound speaks of, and the corpus that they are measured on."""

    rule: str
    pattern: str | None
    specials: tuple[str, ...]
    vocab_size: int
    min_count: int
    max_token_bytes: int | None
    min_ngram_count: int | None
    forced: tuple[bytes, ...]
    forbidden: tuple[bytes, ...]
    pretokens: int  # the figures cover this many of the most frequent pretokens
    coverage: float  # their share of all pretoken occurrences
    fingerprint: str
    user_constraints: bool = False
    max_words: int | None = None  # a candidate lies inside a word, or is at most this many whole words
    within: tuple[bytes, ...] | None = None  # the only strings that may be candidates
    weights: tuple[tuple[str, Fraction], ...] = ()  # of a mixture's sources, by name
    objective: str = "total"  # or "worst": the largest of a source's weight times its tokens
    unused_ids: int = 0  # ids of an extended tokenizer that spell nothing and hold no slot
    sample: tuple[int, int] | None = None  # the `sample_bytes` and `sample_seed` that the text was read with
    exempt: tuple[bytes, ...] = ()  # tokens that count as frequent enough, however rare they are

    def stated(self) -> dict[str, object]:
        """The fields by name, less the optional ones that hold their defaults."""
        always = [each.name for each in fields(self) if each.default is MISSING] + ["user_constraints"]
        names = [each.name for each in fields(self) if each.name in always or getattr(self, each.name) != each.default]
        return {name: getattr(self, name) for name in names}

    def digest(self) -> bytes:
        """A SHA-256 that identifies the scope in a checkpoint. A new optional field leaves it unchanged."""
        listed = ", ".join(f"{name}={value!r}" for name, value in self.stated().items())
        return hashlib.sha256(f"Scope({listed})".encode()).digest()


class Term(NamedTuple):
    """An event on a few tokens: bit i of `cells` is set if it holds where token j is selected as bit j of i says.

    Q gains `weight` times the event's indicator. A path is charged `weight` if the event holds for every
    selection that has the tokens that its edges in `window` need, and lacks those that they exclude. With NO_WINDOW
    nothing is charged.
    """

    window: int
    tokens: tuple[bytes, ...]
    cells: int
    weight: int


class Cycle(NamedTuple):
    """Link i joins token i to the next, round the cycle; an odd number of links are marked as `differ`.

    No selection makes exactly the marked links differ, so Q may gain `weight` times (the number of links that
    are not as marked, less one).
    """

    tokens: tuple[bytes, ...]
    differ: tuple[bool, ...]
    weight: int


@dataclass(frozen=True, eq=False)
class Leaf:
    """Multipliers, in units of 1 / `scale` tokens, for the vocabularies that obey `decisions`.

    A row (pretoken, tail, head, use, block) of `edges` charges `use` to that edge, for `use` * x_t in Q, and,
    under the greedy rule, `block` to each shorter edge from the same tail, for `block` * (1 - x_t). `steps` holds,
    for each byte of the packed pretokens, the rise in node potential across it, or is empty. Where the potential
    rises along a token edge by more than its count * scale and the blocks on it, the excess is a further `use`.

    Under the objective "worst", `sources` holds the cost of a token in each source. A pretoken's edges then start at
    the sum of these times its occurrences in each source, in place of count * scale.

    The pretokens of its `parts` are bounded there instead, and have no multipliers here.
    """

    scale: int
    steps: np.ndarray
    edges: np.ndarray = field(default_factory=lambda: np.zeros((0, 5), np.int64))
    terms: tuple[Term, ...] = ()
    cycles: tuple[Cycle, ...] = ()
    decisions: tuple[tuple[bytes, bool], ...] = ()
    sources: tuple[int, ...] = ()
    parts: tuple["Part", ...] = ()


class Part(NamedTuple):
    """Some pretokens with a tree of their own, whose `leaves` have their parent's scale.

    The tree bounds scale * (the tokens of these pretokens) + (the `costs` of the selected tokens), with no budget.
    That bound stands for their cheapest paths, and Q gains the costs.
    """

    pretokens: np.ndarray
    costs: tuple[tuple[bytes, int], ...]
    leaves: tuple[Leaf, ...]


@dataclass(frozen=True, eq=False)
class Certificate:
    """Leaves whose decisions, read in order, form a full binary tree; `bound` is the least of their bounds.

    `breaks` are offsets in the pretokens laid end to end. They cut those into *windows*, which are numbered in order.
    An edge lies in the window of its tail.
    """

    bound: int
    reduced: bool  # whether dominated candidates are left out
    leaves: tuple[Leaf, ...]
    breaks: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def __repr__(self) -> str:
        return f"Certificate(bound={self.bound}, leaves={len(self.leaves)})"
