"""The texts in one column of a CSV or TSV file."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from tokenizer_models.corpus import decoding
from tokenizer_models.corpus.containers import AS_TEXT
from tokenizer_models.corpus.records import no_field
from tokenizer_models.errors import InputError

_SEPARATORS = ",\t;"
_TITLE_LINES = 20  # at most so many lines above a header are recognised as such


def table_texts(path: Path, lines: Iterator[str], field: str) -> Iterator[str]:
    """The separator is the one under which the first row names the field."""
    csv.field_size_limit(max(csv.field_size_limit(), decoding.MAX_HELD))
    ended = _with_line_ends(lines)
    filled = ((number, line) for number, line in enumerate(ended, 1) if line.strip() and not _names_separator(line))
    first, header = next(filled, (0, ""))
    if not header:
        return
    number = first  # of the line on which the row that is being read starts
    try:
        separator, names, columns = _read_header(header, field)
        if not columns:
            later = next((at for at, line in islice(filled, _TITLE_LINES) if _read_header(line, field)[2]), None)
            hint = f". If line {later} is the header, remove the lines above it" if later else ""
            raise InputError(f"{no_field(f'{path}, line {first}', field, names)}{hint}")
        if len(columns) > 1:
            raise csv.Error(f"two columns are named {field!r}")
        if len(names) == 1 and ".tsv" in path.name.lower():
            separator = "\t"
        is_spaced = field not in names and len(names) > 1 and all(name.startswith(" ") for name in names[1:])
        rows = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=is_spaced)
        number += 1
        for row in rows:
            if any(row) and not (len(row) < len(names) and row[0].isspace()):
                if len(row) != len(names):
                    raise csv.Error(f"the row has {len(row)} fields, and the header {len(names)}")
                if text := row[columns[0]]:
                    yield text
            number = first + 1 + rows.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: {error}. "
            f'A field that holds the separator, a line end or " must be quoted. To read it as it is, use {AS_TEXT}'
        ) from None


def _with_line_ends(lines: Iterator[str]) -> Iterator[str]:
    """A carriage return ends a line too, in a file whose first line ends so."""
    first = next(lines, "")
    ended = (line + "\n" for line in chain([first], lines))
    return chain.from_iterable(io.StringIO(line, newline="") for line in ended) if "\r" in first[:-1] else ended


def _names_separator(line: str) -> bool:
    """Whether it is a line such as "sep=;", which is written for Excel."""
    return line.startswith("sep=") and len(line.rstrip("\r\n")) == len("sep=;")


def _read_header(line: str, field: str) -> tuple[str, list[str], list[int]]:
    """The separator, the names, and the columns that are named `field`: exactly, or else but for case and spaces."""
    readings = []
    for separator in _SEPARATORS:
        names = next(csv.reader([line], delimiter=separator))
        columns = [column for column, name in enumerate(names) if name == field]
        alike = [column for column, name in enumerate(names) if name.strip(' "').lower() == field.lower()]
        readings.append((separator, names, columns or alike))
    return max(readings, key=lambda reading: (bool(reading[2]), len(reading[1])))
