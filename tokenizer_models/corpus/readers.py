"""Files to documents. A document is an iterable of blocks of text, so that none need fit in memory."""

import codecs
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike

BLOCK_BYTES = 1 << 20
Document = Iterable[str]


def list_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The named files, and those under the named folders but for hidden ones."""
    files: list[Path] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not isinstance(given, str | os.PathLike) or given == "":
            raise InputError(f"expected the path of a file or folder, not {given!r:.60}")
        path = Path(os.path.expanduser(given))
        with reading(path):
            if "\0" in str(path) or ("\n" in str(path) and not os.path.exists(path)):
                raise InputError(f"{str(path)!r:.60} is not a path; use Corpus.from_texts for text")
            path.stat()
            files += _files_under(path, ()) if path.is_dir() else [path]
    return files


def _files_under(folder: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    if folder.resolve() in parents:  # a link to a folder that is being read
        return
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        yield from _files_under(path, (*parents, folder.resolve())) if path.is_dir() else [path]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read or unzip `path` into an InputError."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path!s:.300}: {getattr(error, 'strerror', None) or error}") from None


def open_bytes(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_documents(path: Path, encoding: str, text_field: str | None) -> Iterator[Document]:
    """One document for each record of JSON Lines or Parquet; any other file is one document."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    field = "text" if text_field is None else text_field
    if suffix == ".parquet":
        yield from ((text,) for text in _parquet_texts(path, field))
    elif suffix in (".jsonl", ".ndjson") or (suffix == ".json" and text_field is not None):
        yield from ((text,) for text in _json_texts(path, encoding, field))
    else:
        yield _blocks(path, encoding)


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    try:
        "".encode(encoding)
    except (LookupError, UnicodeError):
        raise InputError(f"unknown text encoding {encoding!r} (--encoding)") from None
    decoder, offset = codecs.getincrementaldecoder(encoding)(), 0
    with reading(path), open_bytes(path) as file:
        try:
            while data := file.read(BLOCK_BYTES):
                offset += len(data)
                yield decoder.decode(data)
            yield decoder.decode(b"", final=True)
            if rest := decoder.getstate()[0]:  # utf-8-sig would drop the start of a byte order mark
                raise UnicodeDecodeError(encoding, rest, 0, len(rest), "unexpected end of data")
        except UnicodeError as error:
            start = 0  # a UTF-16 file without a byte order mark fails with no position
            if isinstance(error, UnicodeDecodeError):
                start = offset - len(error.object) + error.start
            raise InputError(
                f"{path} is not {encoding} text: {getattr(error, 'reason', error)} at byte offset {start}. "
                "Name its encoding with --encoding (encoding= in Python), such as utf-16 or latin-1"
            ) from None


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    """Only a line feed ends a line: JSON strings may hold U+2028 and its like unescaped."""
    unfinished: list[str] = []
    for block in blocks:
        *lines, rest = block.split("\n")
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            unfinished = []
        yield from lines
        unfinished.append(rest)
    yield "".join(unfinished)


def _json_texts(path: Path, encoding: str, field: str) -> Iterator[str]:
    for number, line in enumerate(_lines(_blocks(path, encoding)), 1):
        if not line or line.isspace():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number}: not valid JSON: {getattr(error, 'msg', error)}. "
                "JSON Lines is one object on each line, with lines ending in LF or CRLF"
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number}: expected a JSON object with the field {field!r}")
        if field not in record:
            raise _no_field(f"{path}, line {number}", field, list(record))
        if isinstance(text := record[field], str):
            try:
                text.encode()
            except UnicodeEncodeError:
                raise InputError(f"{path}, line {number}: the text holds a lone surrogate") from None
            yield text
        elif text is not None:
            raise InputError(f"{path}, line {number}: field {field!r} holds {type(text).__name__}, not text")


def _parquet_texts(path: Path, field: str) -> Iterator[str]:
    import pyarrow
    import pyarrow.parquet

    with reading(path), open_bytes(path) as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False)
            if field not in table.schema_arrow.names:
                raise _no_field(str(path), field, table.schema_arrow.names)
            for batch in table.iter_batches(batch_size=1024, columns=[field]):
                for text in batch.column(0).to_pylist():
                    if isinstance(text, str):
                        yield text
                    elif text is not None:
                        raise InputError(f"{path}: field {field!r} holds {type(text).__name__}, not text")
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise InputError(f"cannot read {path} as Parquet: {error}") from None


def _no_field(place: str, field: str, fields: list[str]) -> InputError:
    return InputError(
        f"{place}: no field {field!r} among {fields!r:.200}. "
        "Name the text's field with --text-field (text_field= in Python)"
    )
