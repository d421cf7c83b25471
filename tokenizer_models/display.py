"""Summaries for notebooks, in which users' text stays text."""

import html
from collections.abc import Mapping


def html_table(title: str, lines: Mapping[str, str]) -> str:
    cell = '<{0} style="text-align:left; white-space:pre-wrap">{1}</{0}>'.format
    rows = (cell("th", html.escape(name)) + cell("td", html.escape(text)) for name, text in lines.items())
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(title)}</caption>{body}</table>'


def quoted(token: bytes) -> str:
    """As Python writes text. What is not UTF-8 is shown as bytes, and what is long is cut short."""
    try:
        return f"{token.decode()!r:.60}"
    except UnicodeDecodeError:
        return f"{token!r:.60}"
