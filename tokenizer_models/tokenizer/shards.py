"""Training shards: the ids of many documents in one file, as NumPy's .npy or as a bare .bin."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tokenizer_models.corpus.pipeline import in_order
from tokenizer_models.corpus.readers import Document
from tokenizer_models.corpus.spans import DOCUMENT_END, Span, batches, spans, stretches
from tokenizer_models.errors import InputError
from tokenizer_models.files import replacing
from tokenizer_models.tokenizer.tokenizer import Tokenizer


class Shard(NamedTuple):
    """What was written."""

    documents: int
    tokens: int
    dtype: str


def id_type(tokenizer: Tokenizer) -> np.dtype:
    """The smallest unsigned type that holds every id, little-endian."""
    return np.min_scalar_type(tokenizer.vocab_size - 1).newbyteorder("<")


def write_shard(
    tokenizer: Tokenizer,
    documents: Iterable[Document],
    path: Path,
    eos_id: int | None,
    allow_specials: bool = False,
    threads: int = 1,
) -> Shard:
    """Each document's ids and then `eos_id`. Only a few batches of text are in memory at once."""
    encoder, dtype = tokenizer.encoder, id_type(tokenizer)
    after = tokenizer.special_ids | ({} if eos_id is None else {DOCUMENT_END: eos_id})

    def encoded(batch: list[Span]) -> tuple[np.ndarray, int]:
        parts = list(stretches(batch))
        ids, all_stops, done = np.empty(sum(len(part.text) for part in parts), np.int32), [], 0
        for part in parts:
            all_stops.append(done + encoder.encode_stretch(part, ids[done:]))
            done = int(all_stops[-1][-1])
        added = {place: after[span.then] for place, span in enumerate(batch) if span.then in after}
        ended = sum(span.then == DOCUMENT_END for span in batch)
        return np.insert(ids[:done].astype(dtype), np.concatenate(all_stops)[list(added)], list(added.values())), ended

    stream = batches(spans(documents, tokenizer.pattern, tokenizer.matched(allow_specials), tokenizer.classes))
    count = tokens = 0
    with replacing(path) as file, ThreadPoolExecutor(threads) as pool:
        _write_header(file, path, dtype, 0)
        for ids, ended in in_order(pool, encoded, stream, threads):
            file.write(ids.data)
            count, tokens = count + ended, tokens + len(ids)
        if tokens == (0 if eos_id is None else count):
            raise InputError("the input is empty: it has no text")
        file.seek(0)
        _write_header(file, path, dtype, tokens)
    return Shard(count, tokens, dtype.name)


def could_be_shard(path: Path, tokenizer: Tokenizer, eos_id: int | None) -> bool:
    """Whether an existing file is like one that `write_shard` writes for this tokenizer."""
    try:
        ids = np.load(path, mmap_mode="r") if _is_npy(path) else np.memmap(path, id_type(tokenizer), "r")
        is_ids = ids.ndim == 1 and ids.dtype == id_type(tokenizer) and ids[: 1 << 16].max() < tokenizer.vocab_size
        return bool(is_ids and eos_id in (None, ids[-1]))
    except (OSError, ValueError, EOFError, AttributeError):
        return False


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _write_header(file: BinaryIO, path: Path, dtype: np.dtype, length: int) -> None:
    """NumPy pads it, so that its size does not depend on `length`."""
    if _is_npy(path):
        np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": (length,)})
