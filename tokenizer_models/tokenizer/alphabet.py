"""GPT-2's byte alphabet: one printable character for each byte, so that any token can be written as text."""

import codecs

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = sorted(set(range(256)) - set(_PRINTABLE))
ALPHABET = "".join(chr(256 + _OTHERS.index(byte) if byte in _OTHERS else byte) for byte in range(256))
_BYTES = codecs.charmap_build(ALPHABET)


def spell(token: bytes, alphabet: str = ALPHABET) -> str:
    """b" a\\n" -> "ĠaĊ"."""
    return codecs.charmap_decode(token, "strict", alphabet)[0]  # type: ignore[arg-type]


def unspell(spelling: str) -> bytes:
    """The inverse of `spell`. A character outside the alphabet raises UnicodeEncodeError."""
    return codecs.charmap_encode(spelling, "strict", _BYTES)[0]
