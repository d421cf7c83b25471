"""Summaries for notebooks, terminals and figures, in which users' text stays text."""

import html
from collections.abc import Mapping


def html_table(title: str, lines: Mapping[str, str]) -> str:
    cell = '<{0} style="text-align:left; white-space:pre-wrap">{1}</{0}>'.format
    rows = (cell("th", html.escape(name)) + cell("td", html.escape(text)) for name, text in lines.items())
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(title)}</caption>{body}</table>'


def escaped(character: str) -> str:
    r"""An ASCII spelling. Beyond ASCII it is always \u or \U, so that \x80 to \xff stand for stray bytes."""
    return f"\\u{ord(character):04x}" if "\x80" <= character <= "\xff" else ascii(character)[1:-1]


def printable(text: str, keep: str = "") -> str:
    """`text` with escapes for the characters that would be hidden or acted on, other than those to `keep`."""
    return "".join(c if c.isprintable() or c in keep else escaped(c) for c in text)


def quoted(token: bytes) -> str:
    """As Python writes text. What is not UTF-8 is shown as bytes, and what is long is cut short."""
    try:
        return f"{token.decode()!r:.60}"
    except UnicodeDecodeError:
        return f"{token!r:.60}"
