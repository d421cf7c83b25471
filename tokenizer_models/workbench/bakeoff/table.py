"""A bake-off's rows, as a DataFrame and as a CSV file."""

import csv
import io
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike, write_file

Row = dict[str, Any]
LABELS: dict[str, type] = {
    "corpus": str,
    "vocab_size": int,
    **dict.fromkeys(["formulation", "backend", "backend_options", "method", "cuts"], str),
    "seed": int,
}
COLUMNS: dict[str, type] = {
    **LABELS,
    "status": str,
    **dict.fromkeys(["tokens", "heldout_tokens", "lower_bound"], int),
    **dict.fromkeys(["lp_value", "gap", "seconds", "build_seconds", "solve_seconds", "presolve_seconds"], float),
    "peak_memory_mb": float,
    **dict.fromkeys(["rows", "columns", "nonzeros", "iterations", "nodes", "min_count"], int),
    "backend_called": bool,
    **dict.fromkeys(["error", "notes", "versions", "options", "key"], str),
}
VERSION = "2"
_NEW_IN_2 = ("seed", "lp_value", "presolve_seconds", "iterations", "nodes", "min_count", "notes")
_HEADERS = {
    "1": [*(name for name in COLUMNS if name not in _NEW_IN_2), "format_version"],
    VERSION: [*COLUMNS, "format_version"],
}
_DTYPES = {str: str, int: "Int64", float: float, bool: "boolean"}


def read_bakeoff(path: PathLike) -> pd.DataFrame:
    """Every row in a file that `bakeoff` wrote."""
    if not (path := Path(path).expanduser()).exists():
        raise InputError(f"There is no file {path}.")
    return as_frame(read_rows(path).values())


def as_frame(rows: Iterable[Row]) -> pd.DataFrame:
    """Missing text is empty, and missing figures are NA."""
    rows = list(rows)
    return pd.DataFrame(
        {
            name: pd.Series([row.get(name, "" if kind is str else None) for row in rows], dtype=_DTYPES[kind])
            for name, kind in COLUMNS.items()
        }
    )


def read_rows(path: Path) -> dict[str, Row]:
    """The saved rows by key; none for a new or empty file. Any other file than our table is refused."""
    if not path.exists():
        return {}
    try:
        if not path.is_file():
            raise ValueError("it is not a file")
        with path.open(encoding="utf-8-sig", errors="surrogatepass", newline="") as file:
            lines = csv.reader(file, strict=True)
            if (header := next(lines, _HEADERS[VERSION])) not in _HEADERS.values():
                raise ValueError("its columns differ")
            rows = [_parsed(header, line) for line in lines if line]
    except (ValueError, KeyError, csv.Error) as error:
        raise InputError(
            f"{path} is not a table that bakeoff wrote, or it is damaged ({error}). Choose another file."
        ) from None
    return {row["key"]: row for row in rows}


def save_rows(path: Path, rows: Iterable[Row]) -> None:
    """Add `rows` to those in the file."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_HEADERS[VERSION])
    for row in (read_rows(path) | {row["key"]: row for row in rows}).values():
        writer.writerow([*(_as_text_in_spreadsheets(row.get(name)) for name in COLUMNS), VERSION])
    write_file(path, text.getvalue().encode("utf-8", "surrogatepass"))


def _as_text_in_spreadsheets(value: Any) -> Any:
    """A spreadsheet would run "=1+1", and shows "'=1+1" as text."""
    risky = isinstance(value, str) and value and (value[0] in "=+-@'" or value[0].isspace())
    return f"'{value}" if risky else value


def _parsed(header: list[str], line: list[str]) -> Row:
    if len(line) != len(header):
        raise ValueError(f"a row has {len(line)} fields, not {len(header)}")
    if _HEADERS.get(line[-1]) != header:
        raise ValueError(f"its format version is {line[-1]!r:.20}, and this release reads {' and '.join(_HEADERS)}")
    row: Row = {}
    for name, text in zip(header[:-1], line, strict=False):
        if (kind := COLUMNS[name]) is str:
            row[name] = text.removeprefix("'")
        elif text:
            row[name] = {"True": True, "False": False}[text] if kind is bool else kind(text)
    return _from_version_1(row) if line[-1] == "1" else row


def _from_version_1(row: Row) -> Row:
    """It kept the seed and `min_count` among the options, unless they were 0 and 1. BPE uses neither."""
    with suppress(ValueError):  # long options were cut off
        options = json.loads(row["options"])
        if row["backend"]:
            return row | {"seed": int(options.get("seed", 0)), "min_count": int(options.get("min_count", 1))}
    return row
