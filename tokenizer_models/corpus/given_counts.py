"""Checking counts that were made elsewhere."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

from tokenizer_models.corpus.patterns import specials_regex, split, split_specials
from tokenizer_models.errors import InputError


def checked_counts(counts: Mapping[Any, Any], source: str, escapes: bool = False) -> dict[bytes, int]:
    """{"a": 1, b"a": 2} -> {b"a": 3}. With `escapes`, U+DC80 to U+DCFF in a key stand for single bytes."""
    if set(map(type, counts.values())) == {int} and min(counts.values()) > 0 and "" not in counts:
        with suppress(TypeError, UnicodeEncodeError):  # the usual case, without a loop in Python
            return dict(zip(map(str.encode, counts), counts.values(), strict=True))
    tally: dict[bytes, int] = {}
    for key, count in counts.items():
        if isinstance(count, bool) or not isinstance(count, int | Integral) or count < 1:
            raise InputError(f"{source}: the count of {key!r:.60} is {count!r:.60}, not a positive integer")
        if not isinstance(key, str | bytes):
            raise InputError(f"{source}: a pretoken must be str or bytes, not {key!r:.60}")
        try:
            data = key.encode("utf-8", "surrogateescape" if escapes else "strict") if isinstance(key, str) else key
        except UnicodeEncodeError:
            raise InputError(f"{source}: {key!r:.60} holds a lone surrogate, which is not text") from None
        if data:
            tally[data] = tally.get(data, 0) + int(count)
    return tally


def without_specials(tally: dict[bytes, int], pattern: str | None, specials: tuple[str, ...]) -> dict[bytes, int]:
    """Replace each key that holds a special token by the pretokens of the text around it."""
    if not specials:
        return tally
    has_special = specials_regex(specials).search
    kept = Counter(tally)
    for key, count in tally.items():
        if has_special(text := key.decode("utf-8", "surrogateescape")):
            del kept[key]
            for plain in split_specials(text, specials)[::2]:
                for pretoken in split(plain, pattern):
                    kept[pretoken.encode("utf-8", "surrogateescape")] += count
    return kept
