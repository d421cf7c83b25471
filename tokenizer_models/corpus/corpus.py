"""A corpus: distinct pretokens with their counts."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from operator import mul
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np

from tokenizer_models.arguments import whole_number
from tokenizer_models.corpus.counting import count_documents, require_room_for_running_text
from tokenizer_models.corpus.counts_file import CountsFile, read_counts, write_counts
from tokenizer_models.corpus.decoding import DEFAULT_ENCODING
from tokenizer_models.corpus.given_counts import checked_counts, without_specials
from tokenizer_models.corpus.given_texts import as_texts
from tokenizer_models.corpus.ordering import ordered_tally
from tokenizer_models.corpus.packed import Packed, Strings, head, pack, unpack
from tokenizer_models.corpus.patterns import (
    DEFAULT_PATTERN,
    checked_specials,
    is_running_text,
    pattern_name,
    pattern_text,
)
from tokenizer_models.corpus.readers import Document, checked_files, documents_in, plain_text_bytes
from tokenizer_models.corpus.sample import Sample, combined, draw
from tokenizer_models.display import html_table, quoted
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike

MAX_BYTES = 2**53  # up to here, every token count is exact in a float


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Pretokens, most frequent first and then by bytes, with their counts. Make one with a `from_` method."""

    _strings: Strings  # the other form is made when it is first needed
    counts: np.ndarray
    pattern: str | None
    specials: tuple[str, ...]
    _whole: "Corpus | None" = None
    sample: Sample | None = None

    @classmethod
    def from_files(
        cls,
        paths: PathLike | Iterable[PathLike],
        *,
        pattern: str | None = DEFAULT_PATTERN,
        specials: str | Iterable[str] = (),
        encoding: str = DEFAULT_ENCODING,
        text_field: str | None = None,
        read_as: str | None = None,
        sample_bytes: int | None = None,
        sample_seed: int | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
    ) -> "Corpus":
        """Count files and folders: text, JSON Lines, JSON, CSV, TSV or Parquet, plain or compressed.

        A text file is one document, and so is the `text_field` ("text" by default) of each record. A file's name
        tells its form, unless `read_as` does. `sample_bytes` counts only a sample of the documents, drawn by
        `sample_seed`. Large input is counted on `threads` cores (all, by default), or on `executor`.
        """
        files = checked_files(paths, encoding, text_field, read_as)
        if sample_bytes is None and is_running_text(pattern_text(pattern)):
            require_room_for_running_text(plain_text_bytes(files, read_as))
        documents = documents_in(files, encoding, text_field, read_as)
        return cls._from_documents(documents, pattern, specials, sample_bytes, sample_seed, executor, threads)

    @classmethod
    def from_texts(
        cls,
        texts: str | Iterable[str],
        *,
        pattern: str | None = DEFAULT_PATTERN,
        specials: str | Iterable[str] = (),
        sample_bytes: int | None = None,
        sample_seed: int | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
    ) -> "Corpus":
        """Count strings, each one document. An iterator is read once, and is not held in memory."""
        documents = zip(as_texts(texts))
        return cls._from_documents(documents, pattern, specials, sample_bytes, sample_seed, executor, threads)

    @classmethod
    def from_gutenberg(cls, *numbers: int, **options: Any) -> "Corpus":
        """Count Project Gutenberg books, by number. Each is downloaded once, and counted whole.

        `mirror` and `cache` go to `gutenberg.fetch`, and the other options to `from_files`.
        """
        from tokenizer_models.corpus.gutenberg import fetch

        source = {name: options.pop(name) for name in ("mirror", "cache") if name in options}
        return cls.from_files([fetch(number, **source) for number in numbers], **options)

    @classmethod
    def from_counts(
        cls,
        counts: Mapping[str, int] | Mapping[bytes, int] | PathLike,
        *,
        pattern: str | EllipsisType | None = ...,
        specials: str | Iterable[str] = (),
    ) -> "Corpus":
        """Take pretokens that are already counted: a mapping, or the path of a counts file.

        `pattern` is the one that cut them. Left out, it is the one that the file records, or else the
        default. `specials` are added to any that the file records.
        """
        if isinstance(counts, str | os.PathLike):
            source, given = str(counts), read_counts(Path(os.path.expanduser(counts)))
        elif hasattr(counts, "items"):
            source, given = "counts", CountsFile(counts if isinstance(counts, dict) else dict(counts.items()))
        else:
            raise InputError(f"counts must be a mapping or a counts file's path, not {type(counts).__name__}")
        known = pattern_text(given.pattern if given.recorded else DEFAULT_PATTERN)
        text = known if isinstance(pattern, EllipsisType) else pattern_text(pattern)
        if given.recorded and text != known:
            raise InputError(
                f"{source} was counted with the pattern {pattern_name(known)!r}, not {pattern_name(text)!r}. "
                "Leave out --pattern, or count the text again"
            )
        specials = checked_specials((*given.specials, *checked_specials(specials)))
        tally = without_specials(checked_counts(given.counts, source, given.recorded), text, specials)
        return cls._from_tally(tally, text, specials, given.sample)

    @classmethod
    def _from_documents(
        cls,
        documents: Iterable[Document],
        pattern: str | None,
        specials: str | Iterable[str],
        sample_bytes: int | None,
        sample_seed: int | None,
        executor: Executor | None,
        threads: int | None,
    ) -> "Corpus":
        pattern, specials = pattern_text(pattern), checked_specials(specials)
        sample = None
        if sample_bytes is not None:
            documents, sample = draw(documents, specials, sample_bytes, 0 if sample_seed is None else sample_seed)
        elif sample_seed is not None:
            raise InputError("sample_seed (--sample-seed) draws nothing without sample_bytes (--sample-bytes)")
        return cls._unless_empty(
            *count_documents(documents, pattern, specials, executor, threads), pattern, specials, sample
        )

    @classmethod
    def _from_tally(
        cls, tally: dict[bytes, int], pattern: str | None, specials: tuple[str, ...], sample: Sample | None
    ) -> "Corpus":
        if sum(map(mul, map(len, tally), tally.values())) > MAX_BYTES:
            raise InputError("the corpus stands for more than the limit of 2**53 bytes; scale its counts down")
        return cls._unless_empty(*ordered_tally(tally), pattern, specials, sample)

    @classmethod
    def _unless_empty(
        cls,
        pretokens: Strings,
        counts: np.ndarray,
        pattern: str | None,
        specials: tuple[str, ...],
        sample: Sample | None,
    ) -> "Corpus":
        if not len(counts):
            raise InputError("the corpus is empty: it has no text" + " besides special tokens" * bool(specials))
        return cls(pretokens, counts, pattern, specials, None, sample)

    def save(self, path: PathLike) -> None:
        """Write a counts file, gzipped if its name ends in `.gz`."""
        write_counts(Path(os.path.expanduser(path)), self.to_dict(), self.pattern, self.specials, self.sample)

    def to_dict(self) -> dict[bytes, int]:
        """Each pretoken's count."""
        return dict(zip(self.pretokens, self.counts.tolist(), strict=True))

    def top(self, n: int) -> "Corpus":
        """The n most frequent pretokens, ties going by bytes."""
        if whole_number("top", n) >= len(self):
            return self
        return Corpus(head(self.packed, n), self.counts[:n], self.pattern, self.specials, self.whole, self.sample)

    @property
    def whole(self) -> "Corpus":
        """The corpus before any `top`."""
        return self if self._whole is None else self._whole

    @property
    def occurrences(self) -> np.ndarray:
        """How often each pretoken really occurs. These are its `counts`, which in a `Mixture` are weighted."""
        return self.counts

    @property
    def coverage(self) -> float:
        """The share of the whole corpus's pretoken occurrences that this one holds."""
        return int(self.counts.sum()) / int(self.whole.counts.sum())

    @cached_property
    def packed(self) -> Packed:
        """The pretokens as arrays."""
        return self._strings if isinstance(self._strings, Packed) else pack(self._strings)

    @cached_property
    def pretokens(self) -> tuple[bytes, ...]:
        return tuple(unpack(self._strings)) if isinstance(self._strings, Packed) else self._strings

    @cached_property
    def total_bytes(self) -> int:
        """The length of the text that was counted."""
        return int(np.diff(self.packed.starts) @ self.counts)

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the pretokens and their counts."""
        digest = hashlib.sha256(len(self).to_bytes(8, "little"))
        for array in (self.packed.starts.astype("<i8"), self.counts.astype("<i8"), self.packed.text):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.counts)

    def __add__(self, other: "Corpus") -> "Corpus":
        if not isinstance(other, Corpus):
            return NotImplemented
        if self.pattern != other.pattern:
            names = f"{pattern_name(self.pattern)!r} and {pattern_name(other.pattern)!r}"
            raise InputError(f"cannot add corpora with different patterns: {names}")
        if self.specials != other.specials:
            raise InputError(f"cannot add corpora with different specials: {self.specials} and {other.specials}")
        tally = Counter(self.to_dict())
        tally.update(other.to_dict())
        return self._from_tally(tally, self.pattern, self.specials, combined(self.sample, other.sample))

    def __radd__(self, other: int) -> "Corpus":
        """Lets `sum(corpora)` start from 0."""
        return self if other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Corpus):
            return NotImplemented
        same = (self.pattern, self.specials) == (other.pattern, other.specials)
        return same and all(map(np.array_equal, (*self.packed, self.counts), (*other.packed, other.counts)))

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Corpus, (self._strings, self.counts, self.pattern, self.specials, self._whole, self.sample)

    def __repr__(self) -> str:
        return f"Corpus({self._summary()})"

    def _repr_html_(self) -> str:
        words = unpack(head(self.packed, 10))
        commonest = {f"{w + 1}": f"{self.counts[w]:,} × {quoted(word)}" for w, word in enumerate(words)}
        return html_table(f"Corpus: {self._summary()}", commonest)

    def _summary(self) -> str:
        parts = [
            f"{len(self):,} distinct pretokens",
            f"{int(self.counts.sum()):,} in all",
            f"{self.total_bytes:,} bytes",
            f"pattern {pattern_name(self.pattern)!r}",
        ]
        if self.specials:
            parts.append(f"specials {list(self.specials)}")
        if self.sample is not None:
            parts.append(str(self.sample))
        if self._whole is not None:
            parts.append(f"covering {self.coverage:.2%} of the whole")
        return ", ".join(parts)
