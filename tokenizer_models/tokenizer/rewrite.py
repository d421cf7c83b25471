"""Rewrites a pattern so that other regex engines cut text exactly as ours does.

Each class or literal is replaced by the characters that `regex` itself accepts for it, so nothing depends
on another engine's Unicode tables or case folding. Syntax whose meaning differs by engine is refused.
"""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import regex

from tokenizer_models.errors import InputError

Ranges = tuple[tuple[int, int], ...]  # of code points, each from its first to one past its last

_ONE_CHARACTER = regex.compile(
    r"""\[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]\\] )* \]
      | \\ (?: [pPN]\{[^}]*\} | [pP][A-Z] | x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} | U[0-9a-fA-F]{8}
             | [dDsSwWafnrtv] | [^0-9A-Za-z] )
      | [^\\\[()|*+?{^$]""",
    regex.VERBOSE | regex.DOTALL,
)
_QUANTIFIER = regex.compile(r"(?:([*+?])|\{([0-9]+)\}|\{([0-9]*),([0-9]*)\})([?+]?)")
_GROUP = regex.compile(r"\((?:\?(?:(?P<kind>[>=!])|P?<\w+>|(?P<flags>[isu]*):)|(?![?*]))")
_LEADING_FLAGS = regex.compile(r"(?:\(\?([isu]+)\))?")
_MOST_REPEATS = 256
_DEEPEST = 12


def rewrite(pattern: str, one_of: Callable[[Ranges], str]) -> str:
    """`pattern` with each class and literal as `one_of` writes it. An InputError if that may not be exact."""
    rewriter = _Rewriter(pattern, one_of)
    rewritten, may_be_empty = rewriter.alternatives(rewriter.take(_LEADING_FLAGS)[1] or "", 0)
    if may_be_empty:
        raise _refusal("it can match the empty string")
    return rewritten


def _refusal(reason: str) -> InputError:
    return InputError(f"another regex engine might cut text differently under this pattern, because {reason}")


class _Rewriter:
    """Recursive descent. Each method returns its part rewritten, and whether that can match nothing."""

    def __init__(self, pattern: str, one_of: Callable[[Ranges], str]) -> None:
        self.pattern, self.one_of, self.at = pattern, cache(one_of), 0
        self.anchors = {"^": r"\A", r"\A": r"\A", r"\Z": r"\z", "$": rf"(?={one_of(((10, 11),))}?\z)"}

    def take(self, syntax: "regex.Pattern[str]") -> "regex.Match[str]":
        match = syntax.match(self.pattern, self.at)
        if match is None:
            raise _refusal(f"the syntax at {self.pattern[self.at : self.at + 12]!r} has no exact equivalent")
        self.at = match.end()
        return match

    def alternatives(self, flags: str, depth: int) -> tuple[str, bool]:
        if depth > _DEEPEST:
            raise _refusal(f"its groups nest more than {_DEEPEST} deep")
        options: list[list[tuple[str, bool]]] = [[]]
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self.pattern[self.at] == "|":
                self.at += 1
                options.append([])
            else:
                options[-1].append(self.repeated(*self.atom(flags, depth)))
        rewritten = "|".join("".join(part for part, _ in option) for option in options)
        return rewritten, any(all(empty for _, empty in option) for option in options)

    def atom(self, flags: str, depth: int) -> tuple[str, bool]:
        for anchor, rewritten in self.anchors.items():
            if self.pattern.startswith(anchor, self.at):
                self.at += len(anchor)
                return rewritten, True
        if self.pattern[self.at] != "(":
            return self.one_of(_accepted(self.take(_ONE_CHARACTER)[0], flags)), False
        group = self.take(_GROUP)
        inside, may_be_empty = self.alternatives(flags + (group["flags"] or ""), depth + 1)
        self.at += 1
        return f"(?{group['kind'] or ':'}{inside})", may_be_empty or group["kind"] in ("=", "!")

    def repeated(self, atom: str, may_be_empty: bool) -> tuple[str, bool]:
        if not _QUANTIFIER.match(self.pattern, self.at):
            return atom, may_be_empty
        sign, exactly, least, most, manner = self.take(_QUANTIFIER).groups("")
        if may_be_empty:
            raise _refusal("it repeats a part that can match the empty string")
        least, most = exactly or least or "0", exactly or most
        if max(int(least), int(most or 0)) > _MOST_REPEATS:
            raise _refusal(f"it counts more than {_MOST_REPEATS} repeats")
        rewritten = atom + (sign or f"{{{least},{most}}}")
        if manner == "+":
            rewritten = f"(?>{rewritten})"
        elif manner == "?" and least != most:
            rewritten += "?"
        return rewritten, sign != "+" and int(least) == 0


@cache
def _all_characters() -> str:
    return str(np.arange(0x110000, dtype="<u4").data, "utf-32-le", "surrogatepass")


@lru_cache(maxsize=256)
def _accepted(source: str, flags: str) -> Ranges:
    """The characters that a class, escape or literal matches: "[a-c]" -> ((97, 100),)."""
    try:
        runs = regex.compile(f"(?{flags}:{source})+")
    except regex.error:
        raise _refusal(f"the syntax at {source!r} has no exact equivalent") from None
    text = _all_characters()
    around_surrogates = ((0, 0xD800), (0xE000, len(text)))
    ranges = tuple(run.span() for part in around_surrogates for run in runs.finditer(text, *part))
    if not ranges:
        raise _refusal(f"{source!r} matches no character")
    return ranges
