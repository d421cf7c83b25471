"""The options that name a mixture's sources and weights."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tokenizer_models.cli.corpora import Counting, read_corpus
from tokenizer_models.cli.options import option
from tokenizer_models.errors import InputError

if TYPE_CHECKING:
    from tokenizer_models.corpus import Corpus

Sources = Annotated[
    list[str] | None, option("NAME=PATH", "A file or folder of one source of a mixture. Repeatable.", "--source")
]
SourceCounts = Annotated[list[str] | None, option("NAME=FILE", "A counts file of one source. Repeatable.")]
Weights = Annotated[
    list[str] | None, option("NAME=W", "A source's weight, 1 by default; or per-byte. Repeatable.", "--weight")
]
Paths = Sequence[Path] | None
Inputs = tuple[Paths, Paths]  # text files, and counts files


def named_inputs(
    files: Paths, counts: Paths, sources: Sequence[str] | None, source_counts: Sequence[str] | None
) -> dict[str, Inputs]:
    """Each source's text files and counts files; none if the command was given one corpus. A name may recur."""
    named: dict[str, tuple[list[Path], list[Path]]] = {}
    for kind, texts in enumerate((sources, source_counts)):
        for text in texts or ():
            name, _, path = text.partition("=")
            if not name or not path:
                raise InputError(f"A source is given as NAME=PATH, such as en=english.txt, not {text!r}.")
            named.setdefault(name, ([], []))[kind].append(Path(path).expanduser())
    if named and (files or counts):
        stray = [*(files or ()), *(counts or ())][0]
        raise InputError(f"{stray} belongs to no source. Give each file an option of its own: --source NAME=PATH.")
    return dict(named)


def parsed_weights(given: Sequence[str] | None, named: dict[str, Inputs]) -> dict[str, Fraction] | str | None:
    """["en=1", "th=2.5"] -> {"en": 1, "th": 5/2}; ["per-byte"] -> "per-byte"."""
    if not given:
        return None
    if not named:
        raise InputError("--weight needs sources: name them with --source NAME=PATH.")
    if list(given) == ["per-byte"]:
        return "per-byte"
    weights = {}
    for text in given:
        name, _, number = text.partition("=")
        if name in weights or name not in named:
            problem = "is given twice" if name in weights else f"names no source: they are {', '.join(named)}"
            raise InputError(f"--weight {text!r} {problem}. Give NAME=W once for each, or per-byte alone.")
        try:
            weights[name] = Fraction(number)
        except (ValueError, ZeroDivisionError):
            weights[name] = Fraction(0)
        if weights[name] <= 0:
            raise InputError(f"--weight takes a positive number, such as {name}=2.5, not {text!r}.")
    return weights


def read_sources(named: dict[str, Inputs], counting: Counting, skip: Path | None) -> dict[str, "Corpus"]:
    """Each source's corpus. A text field need apply to only one source."""
    from tokenizer_models.corpus.readers import checked_files

    every = [path for files, _ in named.values() for path in files or ()]
    checked_files(every, counting.encoding, counting.text_field, counting.read_as, skip)
    return {name: read_source(*inputs, counting, skip) for name, inputs in named.items()}


def read_source(files: Paths, counts: Paths, counting: Counting, skip: Path | None) -> "Corpus":
    """`read_corpus`, without the text field if these files have no records."""
    from tokenizer_models.corpus.readers import field_for

    field = field_for(files or (), counting.text_field, counting.read_as)
    return read_corpus(files, counts, replace(counting, text_field=field), skip)
