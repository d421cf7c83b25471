"""Counting the pretokens of documents in batches: on threads, in processes or on an executor."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice

import numpy as np

from tokenizer_models.arguments import as_executor, whole_number
from tokenizer_models.corpus.ordering import ordered_tally
from tokenizer_models.corpus.packed import Packed, Strings
from tokenizer_models.corpus.patterns import is_running_text
from tokenizer_models.corpus.pipeline import in_order
from tokenizer_models.corpus.readers import Document
from tokenizer_models.corpus.spans import Span, batches, spans, utf8
from tokenizer_models.corpus.splitter import splitter
from tokenizer_models.corpus.tally import Tally
from tokenizer_models.errors import InputError
from tokenizer_models.threads import all_cores

_SERIAL_BATCHES = 12  # `regex` takes less time for so few than starting processes would save
_BYTES_TO_TRAIN = 32  # for each byte of running text, at the least: this is BPE's need
_ALWAYS_FITS = 1 << 20
_EXECUTOR_WORKERS = 16  # assumed where `threads` does not say


def count_documents(
    documents: Iterable[Document],
    pattern: str | None,
    specials: tuple[str, ...],
    executor: Executor | None = None,
    threads: int | None = None,
) -> tuple[Strings, np.ndarray]:
    """A corpus's pretokens and their counts. Only a few batches of text for each worker are in memory at once."""
    if threads is not None:
        whole_number("threads", threads)
    stream = batches(spans(documents, pattern, specials))
    if is_running_text(pattern):
        stream = _while_there_is_room(stream)
    if executor is not None:
        tally = _count_on(as_executor(executor), threads or _EXECUTOR_WORKERS, stream, pattern)
    else:
        first = list(islice(stream, 2))
        if len(first) < 2:  # too little text to repay loading the kernels
            counts = Counter(chain.from_iterable(span.pretokens(pattern) for batch in first for span in batch))
            return ordered_tally(dict(zip(map(utf8, counts), counts.values(), strict=True)))
        tally = _count_here(chain(first, stream), pattern, min(threads or all_cores(), all_cores()))
    return tally.in_order()


def require_room_for_running_text(length: int, room: int = 0) -> None:
    """Refuse so many bytes of text that no method could train on them, where pretokens are seldom repeated."""
    if length > _ALWAYS_FITS and length * _BYTES_TO_TRAIN > (room := room or _room()):
        raise InputError(
            f"this pattern leaves the text whole, and training on {length / 1e6:,.0f} MB or more of it needs over "
            f"{length * _BYTES_TO_TRAIN / 1e9:.1f} GB of memory, where {room / 1e9:.1f} GB are free. Count a sample of "
            "the documents with --sample-bytes (sample_bytes= in Python), "
            f"such as {round(room // (4 * _BYTES_TO_TRAIN), -5)}"
        )


def _room() -> int:
    from tokenizer_models.memory import available_memory

    return max(available_memory(), 1)


def _while_there_is_room(stream: Iterator[list[Span]]) -> Iterator[list[Span]]:
    length, room = 0, _room()
    for batch in stream:
        length += sum(len(span.text) for span in batch)
        require_room_for_running_text(length, room)
        yield batch


def _count_here(stream: Iterator[list[Span]], pattern: str | None, cores: int) -> Tally:
    if cores > 1 and splitter(pattern).automaton:
        return _count_in_threads(stream, pattern, cores)
    tally = Tally()
    for batch in islice(stream, _SERIAL_BATCHES if cores > 1 and pattern else None):
        tally.count(pattern, batch)
    if more := next(stream, None):  # `regex` holds the GIL, so threads would not help
        from tokenizer_models.processes import process_pool

        with process_pool(cores) as pool:
            tally.add(*_count_on(pool, cores, chain([more], stream), pattern).totals())
    return tally


def _count_in_threads(stream: Iterator[list[Span]], pattern: str | None, threads: int) -> Tally:
    idle = [Tally() for _ in range(threads)]

    def count(batch: list[Span]) -> None:
        tally = idle.pop()
        try:
            tally.count(pattern, batch)
        finally:
            idle.append(tally)

    with ThreadPoolExecutor(threads) as pool:
        for _ in in_order(pool, count, stream, threads):
            pass
    for other in idle[1:]:
        idle[0].add(*other.totals())
    return idle[0]


def _count_on(executor: Executor, workers: int, stream: Iterator[list[Span]], pattern: str | None) -> Tally:
    tally = Tally()
    for totals in in_order(executor, partial(_count_batch, pattern), stream, workers):
        tally.add(*totals)
    return tally


def _count_batch(pattern: str | None, batch: list[Span]) -> tuple[Packed, np.ndarray]:
    tally = Tally()
    tally.count(pattern, batch)
    return tally.totals()
