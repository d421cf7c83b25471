"""The options that name a corpus, and the command `count`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenizer_models.cli.options import option
from tokenizer_models.cli.outputs import require_counts_file
from tokenizer_models.cli.printing import AsJson, printable, show_json, show_lines
from tokenizer_models.errors import InputError

if TYPE_CHECKING:
    from tokenizer_models.corpus import Corpus


Files = Annotated[
    list[Path] | None, typer.Argument(metavar="FILE", help="Text, JSON, CSV or Parquet files, or folders of them.")
]
Counts = Annotated[list[Path] | None, option("FILE", "A counts file, added to any text. Repeatable.")]
Encoding = Annotated[str, option("NAME", "The encoding of the text files.")]
TextField = Annotated[str | None, option("NAME", "The field or column that holds records' text; text by default.")]
ReadAs = Annotated[
    str | None, option("FORM", "text, jsonl, json, csv, tsv or parquet; by default each file's name tells.")
]
Scheduler = Annotated[str | None, option("ADDRESS", "Work on the Dask cluster of this scheduler.")]
Threads = Annotated[int | None, option("N", "Cores to use; all by default.")]
DEFAULT_ENCODING = "utf-8-sig"
_PATTERNS = "gpt4o-bounded (the default), gpt4o, gpt4, gpt2, nanochat, superwords, none, or a regex."


@dataclass(frozen=True)
class Reading:
    """The options that say how files become documents."""

    encoding: Encoding = DEFAULT_ENCODING
    text_field: TextField = None
    read_as: ReadAs = None


@dataclass(frozen=True)
class Counting(Reading):
    """The options that say how files become a corpus."""

    pattern: Annotated[str | None, option("NAME|REGEX", _PATTERNS)] = None
    specials: Annotated[list[str] | None, option("TEXT", "A special token. Repeatable.", "--special")] = None
    sample_bytes: Annotated[int | None, option("N", "Count only a sample of the documents, of at most N bytes.")] = None
    sample_seed: Annotated[int | None, option("N", "Draws the sample; 0 by default.")] = None
    scheduler: Scheduler = None
    threads: Threads = None


def count(
    files: Files = None,
    *,
    out: Annotated[Path, option("FILE", "The counts file to write; a name ending in .gz is gzipped.")],
    counts: Counts = None,
    counting: Counting,
    as_json: AsJson = False,
) -> None:
    """Count the pretokens of a corpus once, for use with --counts."""
    require_counts_file(out := out.expanduser())
    corpus = read_corpus(files, counts, counting, skip=out)
    corpus.save(out)
    figures = {"pretokens": len(corpus), "occurrences": int(corpus.counts.sum()), "bytes": corpus.total_bytes}
    if as_json:
        show_json(figures)
    else:
        show_lines({name: f"{value:,}" for name, value in figures.items()} | {"saved in": str(out)})


def read_corpus(
    files: Sequence[Path] | None, counts: Sequence[Path] | None, counting: Counting, skip: Path | None = None
) -> "Corpus":
    """The sum of text and counts files. With no `pattern`, the text is cut as the counts files were.

    `skip` is our own output, which is no part of the corpus if it lies inside one of the input folders.
    """
    from tokenizer_models.corpus import DEFAULT_PATTERN, Corpus
    from tokenizer_models.corpus.readers import checked_files

    require_corpus(files, counts)
    pattern, specials = counting.pattern, counting.specials or ()
    parts = [
        Corpus.from_counts(path, pattern=... if pattern is None else pattern, specials=specials)
        for path in counts or ()
    ]
    if files:
        with cluster(counting.scheduler) as executor:
            text = Corpus.from_files(
                checked_files(files, counting.encoding, counting.text_field, counting.read_as, skip),
                pattern=parts[0].pattern if parts else DEFAULT_PATTERN if pattern is None else pattern,
                specials=parts[0].specials if parts else specials,
                encoding=counting.encoding,
                text_field=counting.text_field,
                read_as=counting.read_as,
                sample_bytes=counting.sample_bytes,
                sample_seed=counting.sample_seed,
                executor=executor,
                threads=counting.threads,
            )
        parts.append(text)
    corpus = sum(parts[1:], parts[0])
    is_sampled = counting.sample_bytes is not None or counting.sample_seed is not None
    asked = counting.sample_bytes, counting.sample_seed or 0
    if is_sampled and not files and asked != (corpus.sample and corpus.sample[:2]):
        raise InputError("Counts cannot be sampled, since they hold no documents: give --sample-bytes to count.")
    return corpus


def require_corpus(files: Sequence[Path] | None, counts: Sequence[Path] | None) -> None:
    if not files and not counts:
        raise InputError("There is no corpus: name some text files, or a counts file with --counts.")


@contextmanager
def cluster(scheduler: str | None) -> Iterator[Any]:
    """An executor on the Dask scheduler at this address, or None without one."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install tokenizer-models[dask].") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            print(f"The scheduler at {printable(scheduler)} has no workers yet. Waiting for one.", file=sys.stderr)
        yield client.get_executor()
