"""Rewrites a pattern over the byte alphabet, so that another regex engine cuts text exactly as ours does.

Each class or literal becomes a trie of the UTF-8 sequences that `regex` itself accepts for it. So nothing
depends on the other engine's Unicode tables, case folding or dialect.
"""

from functools import cache, lru_cache
from itertools import groupby

import numpy as np
import regex

from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer.alphabet import ALPHABET, spell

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
_ANCHORS = {"^": r"\A", r"\A": r"\A", r"\Z": r"\z", "$": "(?=" + spell(b"\n") + r"?\z)"}
_MOST_REPEATS = 1000


@lru_cache(maxsize=8)
def byte_pattern(pattern: str) -> str:
    """ " ?[ab]+" -> "(?:Ġ)?(?:[ab])+", in effect. What cannot be rewritten exactly is an InputError."""
    rewriter = _Rewriter(pattern)
    flags = rewriter.take(_LEADING_FLAGS)[1] or ""
    rewritten, may_be_empty = rewriter.alternatives(flags)
    if may_be_empty:
        raise _refusal("it can match the empty string")
    return rewritten


def literal(data: bytes) -> str:
    """A regex for exactly these bytes."""
    return "".join(_ESCAPED[byte] for byte in data)


_ESCAPED = ["\\" + letter if letter in r"\.+*?()|[]{}^$-&~" else letter for letter in ALPHABET]


def _refusal(reason: str) -> InputError:
    return InputError(f"Hugging Face might not cut text as this pattern does, because {reason}")


class _Rewriter:
    """Recursive descent. Each method returns its rewritten part, and whether that can match nothing."""

    def __init__(self, pattern: str) -> None:
        self.pattern, self.at = pattern, 0

    def take(self, syntax: "regex.Pattern[str]") -> "regex.Match[str]":
        match = syntax.match(self.pattern, self.at)
        if match is None:
            raise _refusal(f"the syntax at {self.pattern[self.at : self.at + 12]!r} has no exact equivalent")
        self.at = match.end()
        return match

    def alternatives(self, flags: str) -> tuple[str, bool]:
        options: list[list[tuple[str, bool]]] = [[]]
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self.pattern[self.at] == "|":
                self.at += 1
                options.append([])
            else:
                options[-1].append(self.repeated(*self.atom(flags)))
        rewritten = "|".join("".join(part for part, _ in option) for option in options)
        return rewritten, any(all(empty for _, empty in option) for option in options)

    def atom(self, flags: str) -> tuple[str, bool]:
        for anchor, rewritten in _ANCHORS.items():
            if self.pattern.startswith(anchor, self.at):
                self.at += len(anchor)
                return rewritten, True
        if self.pattern[self.at] != "(":
            return _one_character(self.take(_ONE_CHARACTER)[0], flags), False
        group = self.take(_GROUP)
        inside, may_be_empty = self.alternatives(flags + (group["flags"] or ""))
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
    return np.arange(0x110000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@lru_cache(maxsize=256)
def _one_character(source: str, flags: str) -> str:
    """The class, escape or literal `source` as an atomic group over the byte alphabet."""
    member = np.zeros(0x140000, np.bool_)
    try:
        runs = regex.compile(f"(?{flags}:{source})+")
    except regex.error:
        raise _refusal(f"the syntax at {source!r} has no exact equivalent") from None
    for run in runs.finditer(_all_characters()):
        member[run.start() : run.end()] = True
    member[0xD800:0xE000] = False
    options = [_byte_class(np.flatnonzero(member[:0x80]).tolist())] if member[:0x80].any() else []
    for first, end, lead, trailing in (
        (0x80, 0x800, 0xC0, 1),
        (0x800, 0x10000, 0xE0, 2),
        (0x10000, 0x140000, 0xF0, 3),
    ):
        member[:first] = False
        options += _sequences(member[:end].reshape(-1, 64**trailing), lead)
    if not options:
        raise _refusal(f"{source!r} matches no character")
    return f"(?>{'|'.join(options)})"


def _sequences(rows: np.ndarray, first_byte: int) -> list[str]:
    """Row i says which characters are members, of those whose next byte is first_byte + i."""
    filled = np.flatnonzero(rows.any(axis=1)).tolist()
    if rows.shape[1] == 1:
        return [_byte_class([first_byte + row for row in filled])]
    alike: dict[bytes, list[int]] = {}
    for row in filled:
        alike.setdefault(np.packbits(rows[row]).tobytes(), []).append(row)
    options = []
    for group in alike.values():
        rests = _sequences(rows[group[0]].reshape(64, -1), 0x80)
        rest = rests[0] if len(rests) == 1 else f"(?:{'|'.join(rests)})"
        options.append(_byte_class([first_byte + row for row in group]) + rest)
    return options


def _byte_class(members: list[int]) -> str:
    if len(members) == 1:
        return _ESCAPED[members[0]]
    parts = []
    ordered = sorted(members, key=ALPHABET.__getitem__)
    for _, pairs in groupby(enumerate(ordered), lambda pair: ord(ALPHABET[pair[1]]) - pair[0]):
        run = [_ESCAPED[byte] for _, byte in pairs]
        parts.append(f"{run[0]}-{run[-1]}" if len(run) > 2 else "".join(run))
    return f"[{''.join(parts)}]"
