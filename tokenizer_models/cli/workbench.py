"""The commands `evaluate`, `audit` and `sizes`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tokenizer_models as tm
from tokenizer_models.cli import corpora, training
from tokenizer_models.cli.corpora import Counting, Reading, read_corpus
from tokenizer_models.cli.options import listed_names, option
from tokenizer_models.cli.printing import AsJson, logs_to_stderr, show, show_json, show_lines
from tokenizer_models.cli.sources import SourceCounts, Sources, Weights, named_inputs, parsed_weights
from tokenizer_models.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Subject = Annotated[
    str, typer.Argument(metavar="TOKENIZER", help="A folder, a tokenizer.json, a hub name or tiktoken ranks.")
]
SubjectPattern = Annotated[
    str | None, option("NAME|REGEX", "The pattern of ranks or a counts file that does not record its own.")
]
Paths = list[Path] | None
Names = list[str] | None
Sizes = Annotated[list[str], option("N,N", "Sizes, separated by commas.", "--vocab-sizes", "--vocab-size")]
_BY_SOURCE = ("tokenizer", "rule", "source", "tokens", "lost_share", "bytes_per_token", "ratio_to_best", "gini")


def evaluate(
    tokenizer: Subject,
    files: corpora.Files = None,
    counts: corpora.Counts = None,
    sources: Sources = None,
    source_counts: SourceCounts = None,
    weights: Weights = None,
    against: Annotated[Names, option("TOKENIZER", "Another tokenizer to compare. Repeatable.")] = None,
    train: Annotated[Paths, option("FILE", "Training text, for figures side by side. Repeatable.")] = None,
    train_counts: Annotated[Paths, option("FILE", "The same as a counts file. Repeatable.")] = None,
    rules: Annotated[Names, option("NAMES", "Inference rules, separated by commas, or all.")] = None,
    pattern: SubjectPattern = None,
    *,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Measure tokenizers on held-out text."""
    counting = Counting(**vars(reading), pattern=pattern)
    training_text = _text(train, train_counts, counting) if train or train_counts else None
    named = named_inputs(files, counts, sources, source_counts)
    options = {"train": training_text, "weights": parsed_weights(weights, named), "rules": listed_names(rules)}
    text = {name: _text(*inputs, counting) for name, inputs in named.items()} or _text(files, counts, counting)
    table = tm.evaluate([tokenizer, *(against or ())], text, pattern=pattern, **options, **vars(reading))
    if named and not as_json:
        table = table.filter([*_BY_SOURCE, "bigram_bits_per_byte"])
    show_table(table, as_json, sideways=not named)


def audit(
    tokenizer: Subject,
    files: corpora.Files = None,
    counts: corpora.Counts = None,
    pattern: SubjectPattern = None,
    gap: training.Gap = 0.001,
    time_limit: training.TimeLimit = None,
    seed: training.Seed = 0,
    top: training.Top = None,
    *,
    reading: Reading,
    threads: corpora.Threads = None,
    progress: training.Progress = None,
    as_json: AsJson = False,
) -> None:
    """Prove how far a tokenizer is from the best of its size."""
    from tokenizer_models.tokenizer.alphabet import spell

    text = _text(files, counts, Counting(**vars(reading), pattern=pattern, threads=threads))
    search = {"gap": gap, "time_limit": time_limit, "seed": seed, "threads": threads, "progress": progress}
    with logs_to_stderr():
        found = tm.audit(tokenizer, text, pattern=pattern, top=top, **vars(reading), **search)
    if as_json:
        show_json(found.to_dict() | {"drop": list(map(spell, found.drop)), "add": list(map(spell, found.add))})
    else:
        show_lines(found.summary())


def sizes(
    files: corpora.Files = None,
    *,
    vocab_sizes: Sizes,
    counts: corpora.Counts = None,
    formulation: training.Formulation = "convextok",
    backend: training.Backend = "auto",
    gap: training.Gap = 0.001,
    time_limit: training.TimeLimit = None,
    seed: training.Seed = 0,
    candidates: training.Candidates,
    counting: Counting,
    progress: training.Progress = None,
    as_json: AsJson = False,
) -> None:
    """Train at several sizes, with the price of one more slot."""
    numbers, corpus = listed_sizes(vocab_sizes), read_corpus(files, counts, counting)
    search = {"gap": gap, "time_limit": time_limit, "seed": seed, "threads": counting.threads, "progress": progress}
    with logs_to_stderr():
        table = tm.size_sweep(corpus, numbers, formulation=formulation, backend=backend, **search, **vars(candidates))
    show_table(table.drop(columns="result"), as_json)


def _text(files: Sequence[Path] | None, counts: Sequence[Path] | None, counting: Counting) -> Any:
    """Files stay text, for each tokenizer to cut in its own way, unless they are added to counts."""
    return files if files and not counts else read_corpus(files, counts, counting)


def listed_sizes(given: Sequence[str]) -> list[int]:
    try:
        return list(map(int, listed_names(given)))
    except ValueError:
        raise InputError(f"--vocab-sizes takes numbers such as 512,1024, not {','.join(given)!r}.") from None


def show_table(table: "pd.DataFrame", as_json: bool, sideways: bool = False) -> None:
    values = table.astype(object).where(table.notna(), None)
    if as_json:
        show_json({"rows": values.to_dict("records")})
    elif table.empty:
        show("No row was finished.")
    else:
        cells = values.map(_cell)
        show(cells.T.to_string(header=False) if sideways else cells.to_string(index=False))


def _cell(value: Any) -> str:
    if isinstance(value, bool | str | None):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"
