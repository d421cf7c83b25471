"""Text coloured by token, as HTML."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from tokenizer_models.display import printable
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike, write_file
from tokenizer_models.tokenizer import Tokenizer
from tokenizer_models.tokenizer.checks import checked_text
from tokenizer_models.workbench.plots.words import tokenizer_of

MAX_CHARACTERS = 50_000
_TINTS = ("#cfe5f6", "#fde0bd", "#cdeed8", "#f6d5e6", "#f6f0b5")
_SMALL = '<span style="font-size:75%;color:#555">{}</span>'.format


@dataclass(frozen=True)
class Colored:
    """An HTML fragment, which a notebook shows."""

    html: str
    headings: tuple[str, ...]

    def save(self, path: PathLike) -> None:
        """Write a page of its own."""
        write_file(path, f'<!doctype html><meta charset="utf-8"><title>Tokens</title>{self.html}\n'.encode())

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return f"Colored({'; '.join(self.headings)})"


def colored(text: str | bytes, *tokenizers: Any, labels: Sequence[str] | None = None) -> Colored:
    """`text` as each tokenizer or Result cuts it, side by side. Hovering over a token shows its id."""
    if not tokenizers:
        raise InputError("colored takes a text and at least one tokenizer.")
    if (length := len(checked_text(text))) > MAX_CHARACTERS:
        raise InputError(f"colored takes at most {MAX_CHARACTERS:,} characters, not {length:,}: give an excerpt.")
    each = [tokenizer_of(source) for source in tokenizers]
    if labels is None:
        labels = [getattr(source, "formulation", t.rule) for source, t in zip(tokenizers, each, strict=True)]
    if isinstance(labels, str) or len(labels) != len(each):
        raise InputError(f"labels must be a list of {len(each)}: one for each tokenizer.")
    headings, columns = [], []
    for label, tokenizer in zip(labels, each, strict=True):
        ids = tokenizer.encode(text)
        headings.append(f"{printable(str(label))}: {len(ids):,} token{'s' * (len(ids) != 1)}")
        columns.append(
            f'<div style="flex:1 1 16em;min-width:0"><b>{escape(headings[-1])}</b>'
            '<div dir="auto" style="font-family:monospace;line-height:1.7;white-space:pre-wrap;'
            f'overflow-wrap:anywhere;color:#000">{"".join(_spans(tokenizer, ids))}</div></div>'
        )
    frame = '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;gap:1em 2em">{}</div>'
    return Colored(frame.format("".join(columns)), tuple(headings))


def _spans(tokenizer: Tokenizer, ids: list[int]) -> Iterator[str]:
    """One span for each token. A character that is cut shows as its bytes, and then whole in brackets."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for number, token_id in enumerate(ids):
        token, was_cut = tokenizer.vocabulary[token_id], bool(decoder.getstate()[0])
        finished = decoder.decode(token)[:1]
        parts = [_character(c) for c in token.decode("utf-8", "surrogateescape")]
        if was_cut and finished not in ("", "\ufffd"):
            rest = next((i for i, byte in enumerate(token) if byte & 0xC0 != 0x80), len(token))
            parts.insert(rest, _SMALL(f"[{escape(printable(finished))}]"))
        tint = _TINTS[number % len(_TINTS)]
        yield f'<span title="{token_id}" style="background:{tint}">{"".join(parts)}</span>'


def _character(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return _SMALL(f"\\x{ord(character) - 0xDC00:02x}")
    if character.isprintable():
        return escape(character)
    return _SMALL(printable(character)) + "\n" * (character == "\n")
