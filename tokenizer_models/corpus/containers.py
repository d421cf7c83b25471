"""Which files a path stands for, what form each has, and its bytes once unzipped."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike

FORMS = ("text", "jsonl", "json", "csv", "tsv", "parquet")
AS_TEXT = "--read-as text (read_as= in Python)"

_COMPRESSIONS = (".gz", ".gzip", ".bgz", ".bz2", ".xz", ".zst", ".zstd")
_FORM_OF = {f".{form}": form for form in FORMS[1:]} | {".ndjson": "jsonl", ".jsonlines": "jsonl", ".pq": "parquet"}
_ARCHIVES = (".tar", ".tgz", ".tbz2", ".txz", ".zip", ".7z", ".rar", ".lz4", ".lzma", ".br")
_OTHER_CONTAINERS = (".arrow", ".feather", ".avro", ".orc", ".npy", ".npz", ".pkl", ".xlsx", ".docx", ".epub", ".pdf")
_ABOUT_THE_DATA = {"readme", "license", "licence", "copying", "notice", "citation", "md5sums", "sha256sums"}


def list_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The named files, and those under the named folders but for hidden ones."""
    return [file for path, is_folder in existing(paths) for file in (files_under(path) if is_folder else [path])]


def existing(paths: PathLike | Iterable[PathLike]) -> Iterator[tuple[Path, bool]]:
    """Each path, and whether it is a folder."""
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not isinstance(given, str | os.PathLike) or given == "":
            raise InputError(f"expected the path of a file or folder, not {given!r:.60}")
        name = os.path.expanduser(given)
        if "\0" in name or ("\n" in name and not os.path.exists(name)):
            raise InputError(f"{name!r:.60} is not a path; use Corpus.from_texts for text")
        path = given if isinstance(given, Path) and name == str(given) else Path(name)
        with reading(path):
            is_folder = stat.S_ISDIR(path.stat().st_mode)
        yield path, is_folder


def files_under(folder: Path, parents: tuple[os.stat_result, ...] = ()) -> list[Path]:
    """In the order of their names, without hidden ones."""
    with reading(folder):
        own = folder.stat()
        if any(os.path.samestat(own, parent) for parent in parents):  # a link to a folder that is being read
            return []
        with os.scandir(folder) as entries:
            listed = sorted((entry.name, entry.is_dir()) for entry in entries if not entry.name.startswith("."))
    files: list[Path] = []
    for name, is_folder in listed:
        files += files_under(folder / name, (*parents, own)) if is_folder else [folder / name]
    return files


def require_only_data(folder: Path, files: Sequence[Path]) -> None:
    """Refuse a folder's files if one describes the others, as a README or dataset_info.json beside shards does."""
    data = [path for path in files if path.name.lower().partition(".")[0] not in _ABOUT_THE_DATA]
    suffixes = {inner_suffix(path) for path in data}
    strays = [path for path in files if data and inner_suffix(path) not in suffixes]
    if any(form_of(path) != "text" for path in data):
        strays += [path for path in files if form_of(path) == "text"]
    if strays:
        example = next(path for path in sorted(data, key=lambda path: form_of(path) == "text") if path not in strays)
        raise InputError(
            f"{folder} holds both {strays[0].relative_to(folder)} and {example.relative_to(folder)}, which are "
            f"different kinds of file. Name the files to read, such as {example.with_name('*' + example.suffix)}, "
            f"or take every file as plain text with {AS_TEXT}"
        )


def inner_suffix(path: Path) -> str:
    """a.JSONL.gz -> ".jsonl\""""
    stem, suffix = os.path.splitext(path.name.lower())
    return os.path.splitext(stem)[1] if suffix in _COMPRESSIONS else suffix


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _COMPRESSIONS


def form_of(path: Path) -> str:
    """One of `FORMS`, by the file's name."""
    return _FORM_OF.get(inner_suffix(path), "text")


def is_plain_text(path: Path) -> bool:
    """Whether the file's name gives no sign that its bytes are anything but its text."""
    return not is_compressed(path) and inner_suffix(path) not in (*_FORM_OF, *_ARCHIVES, *_OTHER_CONTAINERS)


def require_readable_kind(path: Path) -> None:
    if (suffix := inner_suffix(path)) in _ARCHIVES:
        raise InputError(f"{path} is an archive ({suffix}). Unpack it, and name the files or their folder")
    if suffix in _OTHER_CONTAINERS:
        raise InputError(f"{path} is a {suffix} file, which is not text. Save its text as JSON Lines, Parquet or text")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read or unzip `path` into an InputError."""
    try:
        yield
    except Exception as error:
        # Each decompressor has its own class of error, with no common base.
        unzipping = type(error).__name__ in ("error", "IsalError", "LZMAError", "ZstdError")
        if not unzipping and not isinstance(error, OSError | EOFError):
            raise
        raise InputError(f"cannot read {path!s:.300}: {getattr(error, 'strerror', None) or error}") from None


def open_bytes(path: Path) -> IO[bytes]:
    from xopen import xopen

    return xopen(path, "rb", threads=0)
