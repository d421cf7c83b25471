"""Documents to spans: short stretches of text, free of special tokens, that can be cut into pretokens apart."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tokenizer_models.corpus import decoding
from tokenizer_models.corpus.barriers import CONTEXT_AFTER, CONTEXT_BEFORE, last_cut
from tokenizer_models.corpus.classes import Classes
from tokenizer_models.corpus.numbering import PADDING
from tokenizer_models.corpus.patterns import pattern_name, specials_regex, split
from tokenizer_models.corpus.readers import Document
from tokenizer_models.corpus.splitter import Splitter, splitter
from tokenizer_models.errors import InputError

SPAN_LENGTH = 1 << 18  # characters, roughly
BATCH_LENGTH = 1 << 20
DOCUMENT_END = ""


class Span(NamedTuple):
    """`text[start:stop]` is to be cut. The rest is context, for patterns that look around."""

    text: str
    start: int
    stop: int
    then: str | None = DOCUMENT_END  # or the special token that follows, or None where the text goes on

    def pretokens(self, pattern: str | None) -> list[str]:
        pretokens = split(self.text, pattern, self.start)
        context, last = len(self.text) - self.stop, ""
        while context > 0:
            context -= len(last := pretokens.pop())
        if context < 0:
            pretokens.append(last[:-context])
        return pretokens


class Stretch(NamedTuple):
    """Texts in UTF-8, one after another, of which `text[start:limit]` is to be cut."""

    text: bytes  # with `PADDING`
    stops: np.ndarray
    start: int
    limit: int

    @classmethod
    def of_texts(cls, texts: list[bytes]) -> "Stretch":
        stops = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
        return cls(b"".join([*texts, PADDING]), stops, 0, int(stops[-1]))

    def windows(self, splitter: Splitter) -> Iterator[tuple[int, np.ndarray]]:
        """As `Splitter.windows`, up to the limit."""
        for start, ends in splitter.windows(self.text, self.stops, self.start):
            if start >= self.limit:
                return
            if ends[-1] > self.limit:
                ends = ends[: ends.searchsorted(self.limit) + 1]
                ends[-1] = self.limit
            yield start, ends


def stretches(batch: list[Span]) -> Iterator[Stretch]:
    """The spans in order, with a stop for each. One that has context is a stretch of its own."""
    whole: list[bytes] = []
    for text, start, stop, _ in batch:
        data = utf8(text)
        if stop - start == len(text):
            whole.append(data)
            continue
        if whole:
            yield Stretch.of_texts(whole)
            whole = []
        before, after = utf8(text[:start]), utf8(text[stop:])
        yield Stretch(data + PADDING, np.array([len(data)]), len(before), len(data) - len(after))
    if whole:
        yield Stretch.of_texts(whole)


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        near = text[max(0, error.start - 20) : error.start + 20]
        raise InputError(f"the text holds a lone surrogate, which UTF-8 cannot spell: {near!r}") from None


def batches(stream: Iterable[Span]) -> Iterator[list[Span]]:
    batch, length = [], 0
    for span in stream:
        batch.append(span)
        length += len(span.text) + 8  # an upper limit on the number of tiny spans too
        if length >= BATCH_LENGTH:
            yield batch
            batch, length = [], 0
    if batch:
        yield batch


def spans(
    documents: Iterable[Document], pattern: str | None, specials: tuple[str, ...], classes: Classes | None = None
) -> Iterator[Span]:
    """Spans whose pretokens, put together, are exactly those of the documents split whole. Some may be empty."""
    cutting = splitter(pattern, classes)
    held: list[str] = []
    start = length = scanned = 0
    for document in documents:
        if is_short_and_plain(document, specials):
            (text,) = document
            yield Span(text, 0, len(text))
            continue
        for block, then in plain_blocks(document, specials):
            length += len(block)
            if length > decoding.MAX_HELD:
                raise _too_long(pattern)
            if then is not None:
                text = "".join([*held, block]) if held else block
                yield Span(text, start, len(text), then)
                held, start, length, scanned = [], 0, 0, 0
            elif length >= SPAN_LENGTH and (cut := last_cut(block, cutting)):
                text = "".join([*held, block[: cut + CONTEXT_AFTER]])
                yield Span(text, start, len(text) - CONTEXT_AFTER, None)
                held, start, length, scanned = [block[cut - CONTEXT_BEFORE :]], CONTEXT_BEFORE, len(block) - cut, 0
            else:
                held.append(block)
                if length > 4 * max(scanned, SPAN_LENGTH) and cutting.automaton:  # no barrier, as in a run of letters
                    text = "".join(held)[start:]
                    if done := cutting.settled(text):
                        yield Span(text, 0, done, None)
                    held, start, length, scanned = [text[done:]], 0, length - done, length - done


def is_short_and_plain(document: Document, specials: tuple[str, ...]) -> bool:
    """Whether it is one short string with no special in it. Most records are, and they need no further work."""
    if type(document) is not tuple or len(document) != 1 or len(document[0]) > SPAN_LENGTH:
        return False
    return not (specials and specials_regex(specials).search(document[0]))


def _too_long(pattern: str | None) -> InputError:
    return InputError(
        f"the text has a stretch of more than {decoding.MAX_HELD:,} characters, the limit, with no known place at "
        f"which the pattern {pattern_name(pattern)!r:.60} cuts it. Divide it into shorter documents, use a pattern "
        "such as gpt4o-bounded, or count a sample with --sample-bytes (sample_bytes= in Python)"
    )


def plain_blocks(document: Document, specials: tuple[str, ...]) -> Iterator[tuple[str, str | None]]:
    """The text between specials in blocks, each with what follows it, as in `Span.then`."""
    longest = max(map(len, specials), default=1)
    rest = ""
    for block, is_last in _short_blocks(document):
        text, done = rest + block, 0
        settled = len(text) if is_last else len(text) - longest + 1  # a special from here on may be cut off
        for special in specials_regex(specials).finditer(text) if specials else ():
            if special.start() >= settled:
                break
            yield text[done : special.start()], special[0]
            done = special.end()
        settled = max(settled, done)
        yield text[done:settled], DOCUMENT_END if is_last else None
        rest = text[settled:]


def _short_blocks(document: Document) -> Iterator[tuple[str, bool]]:
    previous = ""
    for block in document:
        for at in range(0, len(block), SPAN_LENGTH):
            if previous:
                yield previous, False
            previous = block[at : at + SPAN_LENGTH]
    yield previous, True
