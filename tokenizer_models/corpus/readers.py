"""Files to documents. A document is an iterable of blocks of text, so that none need fit in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tokenizer_models.corpus import records
from tokenizer_models.corpus.containers import (
    FORMS,
    existing,
    files_under,
    form_of,
    list_files,
    require_only_data,
    require_readable_kind,
)
from tokenizer_models.corpus.decoding import DEFAULT_ENCODING, blocks, lines
from tokenizer_models.corpus.tables import table_texts
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike

Document = Iterable[str]  # a tuple of one string, if it is held whole


def read_files(
    paths: PathLike | Iterable[PathLike],
    encoding: str = DEFAULT_ENCODING,
    text_field: str | None = None,
    read_as: str | None = None,
) -> Iterator[Document]:
    """The documents of files and folders. Their names and the options are checked before any is read."""
    return documents_in(checked_files(paths, encoding, text_field, read_as), encoding, text_field, read_as)


def documents_in(
    files: Iterable[Path], encoding: str, text_field: str | None, read_as: str | None
) -> Iterator[Document]:
    return (document for path in files for document in read_documents(path, encoding, text_field, read_as))


def checked_files(
    paths: PathLike | Iterable[PathLike],
    encoding: str = DEFAULT_ENCODING,
    text_field: str | None = None,
    read_as: str | None = None,
    skip: Path | None = None,
) -> list[Path]:
    """The files to read, if each is of a kind that we read and each option applies to some file.

    `skip` is our own output, which is no part of a folder that holds it.
    """
    if read_as not in (None, *FORMS):
        raise InputError(f"read_as (--read-as) must be one of {', '.join(FORMS)}, not {read_as!r:.40}")
    files: list[Path] = []
    output = skip and skip.resolve()
    for path, is_folder in existing(paths):
        found = files_under(path) if is_folder else [path]
        if is_folder and output and path.resolve() in output.parents:
            found = [file for file in found if not file.resolve().is_relative_to(output)]
        if read_as is None:
            for file in found:
                require_readable_kind(file)
            if is_folder:
                require_only_data(path, found)
        files += found
    forms = {read_as or form_of(path) for path in files}
    if text_field is not None and forms == {"text"}:
        raise InputError(
            f"--text-field (text_field= in Python) applies to no file: {files[0]} is read as plain text, which has "
            "no fields. Leave it out, or name the files' form with --read-as"
        )
    if encoding.lower().replace("-", "") not in ("utf8", "utf8sig") and forms == {"parquet"}:
        raise InputError("--encoding (encoding= in Python) applies to no file: text in Parquet is always UTF-8")
    return files


def field_for(paths: Iterable[PathLike], text_field: str | None, read_as: str | None = None) -> str | None:
    """For one of several inputs that share a `text_field`: the field, or None if this one is all plain text."""
    return text_field if any((read_as or form_of(path)) != "text" for path in list_files(paths)) else None


def plain_text_bytes(files: Iterable[Path], read_as: str | None) -> int:
    """The size of the files that are plain text. They hold at least about so much, and more if they are compressed."""
    return sum(path.stat().st_size for path in files if (read_as or form_of(path)) == "text")


def read_documents(path: Path, encoding: str, text_field: str | None, read_as: str | None = None) -> Iterator[Document]:
    """One document for each record. A plain text file is one document."""
    form, field = read_as or form_of(path), "text" if text_field is None else text_field
    if form == "text":
        yield blocks(path, encoding, refuse_binary=False) if read_as else _plain_blocks(path, encoding, field)
    elif form == "parquet":
        yield from zip(records.parquet_texts(path, field))
    else:
        texts = {"jsonl": records.json_lines_texts, "json": records.json_texts}.get(form, table_texts)
        yield from zip(texts(path, lines(path, blocks(path, encoding)), field))


def _plain_blocks(path: Path, encoding: str, field: str) -> Iterator[str]:
    text = blocks(path, encoding)
    head = next(text)
    records.require_no_records(path, head, field)
    yield head
    yield from text
