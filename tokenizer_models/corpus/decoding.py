"""A file's text, in blocks or in lines."""

import codecs
from collections.abc import Iterable, Iterator
from pathlib import Path

from tokenizer_models.corpus.containers import AS_TEXT, open_bytes, reading
from tokenizer_models.errors import InputError

DEFAULT_ENCODING = "utf-8-sig"
BLOCK_BYTES = 1 << 18
MAX_HELD = 1 << 28  # characters in a line, a record or a pretoken, each of which is held whole

_HEAD_BYTES = 1 << 16
_CONTROL = bytes([*range(0x07), *range(0x0E, 0x1B), *range(0x1C, 0x20)])  # but for white space and terminals' escapes
_NAME_THE_ENCODING = "with --encoding (encoding= in Python)"


def blocks(path: Path, encoding: str, refuse_binary: bool = True) -> Iterator[str]:
    """The decoded file. The first block holds at least `_HEAD_BYTES` of it."""
    try:
        "".encode(encoding)
    except (LookupError, UnicodeError):
        raise InputError(f"unknown text encoding {encoding!r} (--encoding)") from None
    decoder = codecs.getincrementaldecoder(encoding)()
    with reading(path), open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)
        offset = len(head)
        if refuse_binary and head[257:262] == b"ustar" and b"\0" in head[:257]:
            raise InputError(f"{path} is a tar archive. Unpack it, and name the files or their folder")
        try:
            text = decoder.decode(head)
            if refuse_binary and _looks_binary(text):
                raise InputError(
                    f"{path} is not {encoding} text: it is full of NULs or other control characters. If it is UTF-16 "
                    f"or UTF-32, say so {_NAME_THE_ENCODING}, such as utf-16-le. If it is binary, leave it out. "
                    f"To read it as it is, use {AS_TEXT}"
                )
            yield text
            while data := file.read(BLOCK_BYTES):
                offset += len(data)
                yield decoder.decode(data)
            yield decoder.decode(b"", final=True)
            if rest := decoder.getstate()[0]:  # utf-8-sig would drop the start of a byte order mark
                raise UnicodeDecodeError(encoding, rest, 0, len(rest), "unexpected end of data")
        except UnicodeError as error:
            raise _undecodable(path, encoding, error, offset, head) from None


def _looks_binary(text: str) -> bool:
    """Random bytes are 9% control characters, and most UTF-16 that is read as bytes has more."""
    data = text.encode("latin-1", "ignore")
    return len(data) - len(data.translate(None, _CONTROL)) > 1 + len(text) // 25


def _undecodable(path: Path, encoding: str, error: UnicodeError, offset: int, head: bytes) -> InputError:
    start = 0  # a UTF-16 file without a byte order mark fails with no position
    if isinstance(error, UnicodeDecodeError):
        start = offset - len(error.object) + error.start
    advice = f"Name its encoding {_NAME_THE_ENCODING}, such as utf-16 or latin-1"
    if _looks_binary(head.decode("latin-1")):
        advice = f"If it is binary, leave it out. If it is text, name its encoding {_NAME_THE_ENCODING}, such as utf-16"
    reason = getattr(error, "reason", error)
    return InputError(f"{path} is not {encoding} text: {reason} at byte offset {start}. {advice}")


def lines(path: Path, text: Iterable[str]) -> Iterator[str]:
    """Only a line feed ends a line: JSON strings may hold U+2028 and its like unescaped."""
    unfinished: list[str] = []
    held = 0
    for block in text:
        *finished, rest = block.split("\n")
        if finished:
            finished[0] = "".join([*unfinished, finished[0]])
            unfinished, held = [], 0
        yield from finished
        unfinished.append(rest)
        held += len(rest)
        if held > MAX_HELD:
            raise too_long(path, "a line")
    yield "".join(unfinished)


def too_long(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} has {what} of more than {MAX_HELD:,} characters, the limit for one that is held whole. "
        "Save its text as JSON Lines with shorter records, or as plain text"
    )
