"""The texts in one field of a file's records: JSON Lines, JSON or Parquet."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from tokenizer_models.corpus import decoding
from tokenizer_models.corpus.containers import AS_TEXT, open_bytes, reading
from tokenizer_models.errors import InputError

_IF_COUNTS = "If it is a counts file, name it with --counts (Corpus.from_counts in Python)"


def json_lines_texts(path: Path, lines: Iterable[str], field: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number}: not valid JSON: {getattr(error, 'msg', error)}. "
                "JSON Lines is one object on each line, with lines ending in LF or CRLF; for one JSON array, "
                "use --read-as json"
            ) from None
        if (text := _text_of(record, field, path, "line", number)) is not None:
            yield text


def json_texts(path: Path, lines: Iterator[str], field: str) -> Iterator[str]:
    """A file named .json holds JSON Lines, or one record, or an array of records or of strings."""
    held: list[str] = []
    length, is_blank = 0, True
    for line in lines:
        held.append(line)
        if is_blank and line.strip():
            is_blank = False
            if _record_in(line) is not None:
                yield from json_lines_texts(path, chain(held, lines), field)
                return
        length += len(line) + 8  # so that empty lines reach the limit too
        if length > decoding.MAX_HELD:
            raise decoding.too_long(path, "a JSON value")
    try:
        content = [] if is_blank else json.loads("\n".join(held))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is neither JSON nor JSON Lines: {error}. To read it as it is, use {AS_TEXT}"
        ) from None
    for number, item in enumerate(content if isinstance(content, list) else [content], 1):
        record = {field: item} if isinstance(item, str | None) else item
        if (text := _text_of(record, field, path, "record", number)) is not None:
            yield text


def require_no_records(path: Path, head: str, field: str) -> None:
    """Refuse JSON Lines or counts in a file whose name says that it is text."""
    record = _record_in(head.lstrip().partition("\n")[0]) or {}
    if _is_counts(record) or head.startswith('{\n"format_version": 1,\n"pattern"'):
        raise InputError(f"{path} starts with a JSON object of numbers. {_IF_COUNTS}, or use {AS_TEXT}")
    if isinstance(record.get(field), str) or head.startswith((f'{{"{field}": "', f'{{"{field}":"')):
        raise InputError(
            f"{path} looks like JSON Lines, though its name does not say so. For the text of its records, use "
            f"--read-as jsonl. To read its keys and braces too, use {AS_TEXT}"
        )


def _record_in(line: str) -> dict[str, Any] | None:
    if line.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(line)
    return None


def _text_of(record: Any, field: str, path: Path, unit: str, number: int) -> str | None:
    if not isinstance(record, dict):
        raise InputError(f"{path}, {unit} {number}: expected a JSON object with the field {field!r}")
    if isinstance(text := record.get(field), str):
        try:
            if not text.isascii():
                text.encode()
        except UnicodeEncodeError:
            raise InputError(f"{path}, {unit} {number}: the text holds a lone surrogate") from None
    elif number == 1 and _is_counts(record):
        raise InputError(f"{path}, {unit} 1: no text in the field {field!r}, only numbers. {_IF_COUNTS}")
    elif field not in record:
        raise no_field(f"{path}, {unit} {number}", field, list(record))
    elif text is not None:
        raise InputError(f"{path}, {unit} {number}: field {field!r} holds {type(text).__name__}, not text")
    return text


def _is_counts(record: dict[str, Any]) -> bool:
    counts = record.get("counts", record) if "format_version" in record else record
    return isinstance(counts, dict) and set(map(type, counts.values())) == {int}


def parquet_texts(path: Path, field: str) -> Iterator[str]:
    import pyarrow
    import pyarrow.parquet

    with reading(path), open_bytes(path) as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            if field not in table.schema_arrow.names:
                raise no_field(str(path), field, table.schema_arrow.names)
            for batch in table.iter_batches(batch_size=1024, columns=[field]):
                for text in batch.column(0).to_pylist():
                    if isinstance(text, str):
                        yield text
                    elif text is not None:
                        raise InputError(f"{path}: field {field!r} holds {type(text).__name__}, not text")
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise InputError(f"cannot read {path} as Parquet: {error}") from None


def no_field(place: str, field: str, fields: list[str]) -> InputError:
    return InputError(
        f"{place}: no field {field!r} among {fields!r:.200}. Name the text's field with --text-field "
        "(text_field= in Python). If the file is no part of the corpus, name the others without it"
    )
