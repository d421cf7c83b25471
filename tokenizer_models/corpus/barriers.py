r"""Places where a text can be cut without changing how a pattern splits it.

Two adjacent characters are a *barrier* if no way through the pattern, look-aheads included, reads the
first and then the second. No match spans a barrier. An attempt that starts before it sees at most two
characters past it (`$` looks that far), and one that starts at it sees at most one before (`\b`, `^`).

The pattern's text is read with a small grammar. Syntax outside it, such as a back-reference or a longer
look-behind, leaves the pattern with no known barriers.
"""

import re
from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import islice, pairwise
from typing import NamedTuple

import regex

from tokenizer_models.corpus.patterns import compiled

CONTEXT_BEFORE, CONTEXT_AFTER = 1, 2
_SEARCHED = 4096  # characters at the end of a block

_CHARACTER = (
    r"\[(?>\^?)(?:\\.|\[:\^?\w+:\]|[^][\\])+\]"
    r"|\\(?:[pP]\{[^}]*\}|[pP][A-Z]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[dDsSwWrntfv]|\W)"
    r"|[^][(){}|*+?\\^$]"
)
_SYNTAX = re.compile(
    rf"(?P<character>{_CHARACTER})"
    rf"|(?P<anchor>[$^]|\\[bBAZ]|\(\?<[=!](?:{_CHARACTER})\)|\(\?[imsu]+\))"
    r"|(?P<repeat>(?:[*+?]|\{\d+\}|\{\d*,\d*\})[+?]?)"
    r"|(?P<lookahead>\(\?[=!])|(?P<group>\((?:\?[imsu]*:|\?>|\?P?<\w+>|(?![?*])))|(?P<bar>\|)|(?P<end>\))"
    r"|(?P<unknown>.)",
    re.DOTALL,
)


class _Reads(NamedTuple):
    """What part of a pattern may read, for one pair of characters. Each is true wherever it might be."""

    nothing: bool
    ends_with_first: bool = False
    starts_with_second: bool = False
    both: bool = False

    def then(self, other: "_Reads") -> "_Reads":
        return _Reads(
            self.nothing and other.nothing,
            other.ends_with_first or (self.ends_with_first and other.nothing),
            self.starts_with_second or (self.nothing and other.starts_with_second),
            self.both or other.both or (self.ends_with_first and other.starts_with_second),
        )

    def otherwise(self, other: "_Reads") -> "_Reads":
        return _Reads(*(mine or theirs for mine, theirs in zip(self, other, strict=True)))


_EMPTY = _Reads(nothing=True)


@lru_cache(maxsize=32)
def _syntax(pattern: str) -> tuple[tuple[str | None, str], ...] | None:
    parts = tuple((match.lastgroup, match[0]) for match in _SYNTAX.finditer(pattern))
    kinds = [kind for kind, _ in parts]
    repeats_an_anchor = ("anchor", "repeat") in pairwise(kinds)  # `a(?i)+` repeats the `a`
    return None if "unknown" in kinds or repeats_an_anchor else parts


@lru_cache(maxsize=1 << 16)
def _may_match(character_class: str, character: str, pattern: str) -> bool:
    """With or without the flags that `pattern` sets, wherever it sets them."""
    flags = "".join(re.findall(r"\(\?([imsu]+)[:)]", pattern))
    return any(regex.match(f"(?{on}:{character_class})", character) for on in ("", flags))


def _group(parts: Iterator[tuple[str | None, str]], pattern: str, first: str, second: str) -> _Reads:
    branches: list[list[_Reads]] = [[]]
    for kind, text in parts:
        items = branches[-1]
        if kind == "character":
            items.append(_Reads(False, _may_match(text, first, pattern), _may_match(text, second, pattern)))
        elif kind == "group":
            items.append(_group(parts, pattern, first, second))
        elif kind == "lookahead":
            items.append(_group(parts, pattern, first, second).otherwise(_EMPTY))
        elif kind == "repeat":
            if text[0] != "?":
                items[-1] = items[-1].then(items[-1].otherwise(_EMPTY))
            if not re.match(r"\+|\{0*[1-9]", text):
                items[-1] = items[-1].otherwise(_EMPTY)
        elif kind == "bar":
            branches.append([])
        elif kind == "end":
            break
    return reduce(_Reads.otherwise, (reduce(_Reads.then, items, _EMPTY) for items in branches))


@lru_cache(maxsize=1 << 16)
def is_barrier(pattern: str, first: str, second: str) -> bool:
    r"""For r" ?\w+", "a" then " " is one; " " then "a" is not."""
    parts = _syntax(pattern)
    return parts is not None and not _group(iter(parts), pattern, first, second).both


def last_cut(block: str, pattern: str) -> int | None:
    """A barrier late in `block` at which a pretoken starts, whatever text surrounds the block."""
    places = range(len(block) - CONTEXT_AFTER, max(0, len(block) - _SEARCHED), -1)
    barriers = (at for at in places if is_barrier(pattern, block[at - 1], block[at]))
    # The last barrier is no candidate: it keeps the matches tried at the others from seeing the block's end.
    return next((at for at in islice(barriers, 1, None) if compiled(pattern).match(block, at)), None)
