"""Users' tokenizers, words and labels, made ready to show."""

import unicodedata
from typing import Any

from tokenizer_models.corpus import patterns
from tokenizer_models.display import escaped, printable
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.tokenizer.checks import checked_text

MAX_WORD_BYTES = 64


def legible(token: bytes) -> str:
    r"""A token with every byte visible: b" a\n\xe4" is ␣a\n\xe4, and a backslash is doubled."""
    text = printable(token.replace(b"\\", b"\\\\").decode("utf-8", "backslashreplace"))
    lone_mark = bool(text) and unicodedata.category(text[0]).startswith("M")
    return "◌" * lone_mark + text.replace("␣", escaped("␣")).replace(" ", "␣")


def tokenizer_of(source: Any) -> Tokenizer:
    tokenizer = getattr(source, "tokenizer", source)
    if not isinstance(tokenizer, Tokenizer):
        raise InputError(f"Expected a Tokenizer or a Result with a vocabulary, not {type(source).__name__}.")
    return tokenizer


def word_bytes(word: str | bytes) -> bytes:
    data = checked_text(word).encode("utf-8", "surrogateescape")
    if not 0 < len(data) <= MAX_WORD_BYTES:
        raise InputError(f"A word or excerpt to draw must have 1 to {MAX_WORD_BYTES} bytes, not {len(data):,}.")
    return data


def pretokens_of(tokenizer: Tokenizer, word: bytes) -> list[bytes]:
    parts = patterns.split(checked_text(word), tokenizer.pattern)
    return [part.encode("utf-8", "surrogateescape") for part in parts]
