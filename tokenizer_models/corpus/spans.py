"""Documents to spans: short stretches of text, free of special tokens, that can be counted apart."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tokenizer_models.corpus.barriers import CONTEXT_AFTER, CONTEXT_BEFORE, last_cut
from tokenizer_models.corpus.patterns import specials_regex, split
from tokenizer_models.corpus.readers import Document

SPAN_LENGTH = 1 << 18  # characters, roughly


class Span(NamedTuple):
    """`text[start:stop]` is to be counted. The rest is context, for patterns that look around."""

    text: str
    start: int
    stop: int

    def pretokens(self, pattern: str | None) -> list[str]:
        pretokens = split(self.text, pattern, self.start)
        context, last = len(self.text) - self.stop, ""
        while context > 0:
            context -= len(last := pretokens.pop())
        if context < 0:
            pretokens.append(last[:-context])
        return pretokens


def spans(documents: Iterable[Document], pattern: str | None, specials: tuple[str, ...]) -> Iterator[Span]:
    """Spans whose pretokens, put together, are exactly those of the documents split whole."""
    held: list[str] = []
    start = length = 0
    for document in documents:
        for block, is_last in _plain_blocks(document, specials):
            length += len(block)
            if is_last:
                text = "".join([*held, block])
                if text:
                    yield Span(text, start, len(text))
                held, start, length = [], 0, 0
            elif pattern is not None and length >= SPAN_LENGTH and (cut := last_cut(block, pattern)):
                text = "".join([*held, block[: cut + CONTEXT_AFTER]])
                yield Span(text, start, len(text) - CONTEXT_AFTER)
                held, start, length = [block[cut - CONTEXT_BEFORE :]], CONTEXT_BEFORE, len(block) - cut
            else:
                held.append(block)


def _plain_blocks(document: Document, specials: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """The text between specials in blocks, each with whether a special or the document's end follows."""
    longest = max(map(len, specials), default=1)
    rest = ""
    for block, is_last in _short_blocks(document):
        text, done = rest + block, 0
        settled = len(text) if is_last else len(text) - longest + 1  # a special from here on may be cut off
        for special in specials_regex(specials).finditer(text) if specials else ():
            if special.start() >= settled:
                break
            yield text[done : special.start()], True
            done = special.end()
        settled = max(settled, done)
        yield text[done:settled], is_last
        rest = text[settled:]


def _short_blocks(document: Document) -> Iterator[tuple[str, bool]]:
    previous = ""
    for block in document:
        for at in range(0, len(block), SPAN_LENGTH):
            if previous:
                yield previous, False
            previous = block[at : at + SPAN_LENGTH]
    yield previous, True
