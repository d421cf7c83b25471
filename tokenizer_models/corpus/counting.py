"""Counting the pretokens of documents in batches: in this process, on all cores or on an executor."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import chain, islice

from tokenizer_models.arguments import as_executor, whole_number
from tokenizer_models.corpus.patterns import is_named
from tokenizer_models.corpus.readers import Document
from tokenizer_models.corpus.spans import Span, spans
from tokenizer_models.errors import InputError
from tokenizer_models.processes import process_pool

BATCH_LENGTH = 3_000_000  # characters
CHUNKED_LENGTH = 1_000_000  # from here, counting by chunks repays loading its kernel
_SERIAL_BATCHES = 4  # so few take less time than starting workers would save
_SERIAL_NAMED_BATCHES = 20
_EXECUTOR_WORKERS = 16  # assumed where `threads` does not say


def count_documents(
    documents: Iterable[Document],
    pattern: str | None,
    specials: tuple[str, ...],
    executor: Executor | None = None,
    threads: int | None = None,
) -> dict[bytes, int]:
    """Each pretoken's count. Only a few batches of text for each worker are in memory at once."""
    if threads is not None:
        whole_number("threads", threads)
    batches = _batches(spans(documents, pattern, specials))
    if executor is not None:
        return _count_on(as_executor(executor), threads or _EXECUTOR_WORKERS, batches, pattern)
    few = _SERIAL_NAMED_BATCHES if is_named(pattern) else _SERIAL_BATCHES
    first = deque(islice(batches, few + 1))
    batches = chain((first.popleft() for _ in range(len(first))), batches)
    if len(first) > few and pattern is not None:
        import loky

        if (workers := min(threads or loky.cpu_count(), loky.cpu_count())) > 1:
            with process_pool(workers) as pool:
                if pool:
                    return _count_on(pool, workers, batches, pattern)
    total: Counter[bytes] = Counter()
    for batch in batches:
        total.update(count_batch(batch, pattern))
    return total


def _batches(stream: Iterable[Span]) -> Iterator[list[Span]]:
    batch, length = [], 0
    for span in stream:
        batch.append(span)
        length += len(span.text) + 8  # an upper limit on the number of tiny spans too
        if length >= BATCH_LENGTH:
            yield batch
            batch, length = [], 0
    if batch:
        yield batch


def _count_on(executor: Executor, workers: int, batches: Iterable[list[Span]], pattern: str | None) -> dict[bytes, int]:
    total: Counter[bytes] = Counter()
    running: deque[Future[dict[bytes, int]]] = deque()
    try:
        for batch in batches:
            running.append(executor.submit(count_batch, batch, pattern))
            if len(running) > 2 * workers:
                total.update(running.popleft().result())
        while running:
            total.update(running.popleft().result())
    finally:
        for future in running:
            future.cancel()
    return total


def count_batch(batch: list[Span], pattern: str | None) -> dict[bytes, int]:
    """Each pretoken's count in some spans."""
    try:
        if is_named(pattern) and sum(len(span.text) for span in batch) >= CHUNKED_LENGTH:
            from tokenizer_models.corpus.chunks import count_by_chunks

            return count_by_chunks((text[start:stop] for text, start, stop in batch), pattern)
        tally = Counter(chain.from_iterable(span.pretokens(pattern) for span in batch))
        return dict(zip(map(str.encode, tally), tally.values(), strict=True))
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 20) : error.start + 20]
        raise InputError(f"the text holds a lone surrogate, which UTF-8 cannot spell: {near!r}") from None
