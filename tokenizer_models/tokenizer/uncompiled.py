"""Encoding one small text, which may be the only one. Python runs the rule's kernel sooner than numba loads it."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from tokenizer_models.cache import has_any
from tokenizer_models.corpus.packed import pack
from tokenizer_models.corpus.patterns import split, split_specials
from tokenizer_models.corpus.splitter import splitter
from tokenizer_models.kernels import interpreted, is_numba_loaded
from tokenizer_models.tokenizer.encoder import utf8

if TYPE_CHECKING:
    from tokenizer_models.tokenizer.tokenizer import Tokenizer

_MOST_BYTES = 1 << 18
_MOST_STEPS = 60_000  # bytes of distinct pretokens and of the tables' strings; each takes about 10 microseconds
_first_call = [True]


def encode_if_small(tokenizer: Tokenizer, data: bytes, allow_specials: bool) -> list[int] | None:
    """The ids that `tokenizer.encode` gives, or None where that would be quicker."""
    steps = 0 if tokenizer.ngrams is None else len(tokenizer.ngrams.ngrams.text)
    if len(data) > _MOST_BYTES or steps > _MOST_STEPS:
        return None
    parts = split_specials(data.decode("utf-8", "surrogateescape"), tokenizer.matched(allow_specials))
    pattern = splitter(tokenizer.pattern, tokenizer.classes).regex
    texts = [[pretoken.encode("utf-8", "surrogateescape") for pretoken in split(part, pattern)] for part in parts[::2]]
    distinct = list({pretoken for text in texts for pretoken in text})
    steps += sum(map(len, distinct))
    if steps > _MOST_STEPS:
        return None
    smaller = _with_tokens_in(tokenizer, distinct)
    if steps + sum(map(len, smaller.tokens)) > _MOST_STEPS:
        return None
    with interpreted(), np.errstate(over="ignore"):
        ids, first = smaller.segment(pack(distinct))
    ids_of = {
        pretoken: ids[start:stop].tolist() for pretoken, (start, stop) in zip(distinct, pairwise(first), strict=True)
    }
    encoded = []
    for text, special in zip(texts, [*parts[1::2], None], strict=True):
        encoded += [number for pretoken in text for number in ids_of[pretoken]]
        encoded += [] if special is None else [tokenizer.special_ids[special]]
    return encoded


def encode_if_first(tokenizer: Tokenizer, text: str | bytes, allow_specials: bool) -> list[int] | None:
    """The same for a process's first text, if it would have to wait for the compiler. A second text does wait."""
    is_first, _first_call[0] = _first_call[0], False
    if not is_first or is_numba_loaded() or has_any("encode_short"):
        return None
    return encode_if_small(tokenizer, utf8(text), allow_specials)


def _with_tokens_in(tokenizer: Tokenizer, pretokens: list[bytes]) -> Tokenizer:
    """The tokenizer without most tokens that no pretoken holds. No rule's ids depend on those."""
    joined = b"".join(pretokens)
    pieces = {joined[at : at + length] for at in range(len(joined)) for length in (2, 3, 4)}

    def may_occur(token: bytes) -> bool:
        return all(token[at : at + 4] in pieces for at in range(max(len(token) - 3, 1)))

    tokens = list(filter(may_occur, tokenizer.tokens))
    ids = [*tokenizer.numbering[:256], *map(tokenizer.token_ids.__getitem__, tokens), *tokenizer.special_ids.values()]
    spelt = tokenizer.vocabulary
    merges = tokenizer.merges and [pair for pair in tokenizer.merges if may_occur(spelt[pair[0]] + spelt[pair[1]])]
    return replace(tokenizer, tokens=tokens, ids=ids, merges=merges)
