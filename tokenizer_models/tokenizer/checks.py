"""What a tokenizer's parts must satisfy."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import index

from tokenizer_models.errors import InputError

BYTES = tuple(bytes([byte]) for byte in range(256))
MAX_VOCAB_SIZE = 1 << 24


def checked_tokens(tokens: Iterable[bytes]) -> tuple[bytes, ...]:
    tokens = tuple(tokens)
    for token in tokens:
        if not isinstance(token, bytes) or len(token) < 2:
            raise InputError(f"a learnt token must be a bytes object of two or more bytes, not {token!r:.80}")
    if len(set(tokens)) < len(tokens):
        raise InputError(f"token {Counter(tokens).most_common(1)[0][0]!r:.80} is given more than once")
    return tokens


def checked_merges(merges: Iterable[Sequence[int]], ids: Mapping[bytes, int]) -> list[tuple[int, int, int]]:
    """Rows (left, right, merged), for distinct pairs of ids that each spell a token."""
    tokens = {number: token for token, number in ids.items()}
    rows = []
    for merge in merges:
        try:
            left, right = merge
            rows.append((index(left), index(right), ids[tokens[left] + tokens[right]]))
        except (KeyError, TypeError, ValueError):
            raise InputError(f"merge {merge!r:.80} is not a pair of ids that join to make a token") from None
    if len(set(rows)) < len(rows):
        raise InputError(f"merge {Counter(rows).most_common(1)[0][0][:2]} is given more than once")
    return rows


def checked_text(text: str | bytes) -> str:
    """Text to encode as a string, in which escaped surrogates stand for bytes that are not UTF-8."""
    if isinstance(text, str):
        try:
            if not text.isascii():
                text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"the text has a lone surrogate, U+{ord(text[error.start]):04X}, at index {error.start}; "
                "remove it, or pass the original bytes to encode_bytes"
            ) from None
        return text
    if isinstance(text, bytes | bytearray | memoryview):
        return str(text, "utf-8", "surrogateescape")
    raise InputError(f"can encode a string or bytes, not {type(text).__name__}; for several, use encode_batch")
