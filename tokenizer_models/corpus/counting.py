"""Counting the pretokens of documents."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Executor

from tokenizer_models.corpus.patterns import split, split_specials
from tokenizer_models.corpus.readers import Document


def count_documents(
    documents: Iterable[Document],
    pattern: str | None,
    specials: tuple[str, ...],
    executor: Executor | None = None,
    threads: int | None = None,
) -> dict[bytes, int]:
    counts: Counter[str] = Counter()
    for document in documents:
        for text in split_specials("".join(document), specials)[::2]:
            counts.update(split(text, pattern))
    return {pretoken.encode(): count for pretoken, count in counts.items()}
