"""The command `tokenize`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import typer

from tokenizer_models.cli.corpora import Reading, Threads
from tokenizer_models.cli.options import option
from tokenizer_models.cli.outputs import require_writable
from tokenizer_models.cli.printing import AsJson, show_json, show_lines
from tokenizer_models.cli.tokenizing import AllowSpecials, Folder
from tokenizer_models.errors import InputError

if TYPE_CHECKING:
    from tokenizer_models.tokenizer import Tokenizer

_USUAL_EOS = "<|endoftext|>"
_USUAL_COMPRESSION = 3  # only the progress bar rests on this
_STEP = 1 << 18  # characters


def tokenize(
    folder: Folder,
    files: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files or folders, as for train.")],
    *,
    out: Annotated[Path, option("FILE", "The shard to write: NumPy's .npy, or bare little-endian ids in .bin.")],
    eos_token: Annotated[str | None, option("TEXT", "The special that ends a document; by default DIR's own.")] = None,
    no_eos: Annotated[bool, typer.Option("--no-eos", help="Put nothing after a document.")] = False,
    allow_specials: AllowSpecials = False,
    reading: Reading,
    threads: Threads = None,
    progress: Annotated[bool | None, typer.Option(help="Show a bar; by default, on a terminal.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a training shard: each document's ids, then the end-of-text id."""
    from tokenizer_models.arguments import whole_number
    from tokenizer_models.corpus.readers import checked_files, read_documents
    from tokenizer_models.threads import all_cores
    from tokenizer_models.tokenizer import load, shards

    out, tokenizer = out.expanduser(), load(folder)
    eos_id = _eos_id(tokenizer, eos_token, no_eos)
    cores = all_cores() if threads is None else min(whole_number("threads", threads), all_cores())
    if out.suffix.lower() not in (".npy", ".bin"):
        raise InputError(f"--out must end in .npy or .bin, and {out.name} does not.")
    require_writable(out.parent)
    options = reading.encoding, reading.text_field, reading.read_as
    paths = checked_files(files, *options, skip=out)
    is_taken = out.exists() and not (out.is_file() and out.stat().st_size == 0)
    if is_taken and (any(map(out.samefile, paths)) or not shards.could_be_shard(out, tokenizer, eos_id)):
        raise InputError(f"{out} exists and is not a shard of this tokenizer. Remove it or choose another --out.")
    with _Bar(paths, sys.stderr.isatty() if progress is None else progress) as bar:
        read = (bar.following(path, read_documents(path, *options)) for path in paths)
        shard = shards.write_shard(tokenizer, chain.from_iterable(read), out, eos_id, allow_specials, cores)
    if as_json:
        show_json(shard._asdict() | {"eos_id": eos_id})
    else:
        figures = {"documents": f"{shard.documents:,}", "tokens": f"{shard.tokens:,}", "type": shard.dtype}
        show_lines(figures | {"end of text": "none" if eos_id is None else f"id {eos_id}", "saved in": str(out)})


def _eos_id(tokenizer: "Tokenizer", named: str | None, no_eos: bool) -> int | None:
    if no_eos:
        if named is not None:
            raise InputError("Give --eos-token or --no-eos, not both.")
        return None
    token = (tokenizer.eos_token or _USUAL_EOS) if named is None else named
    if token not in tokenizer.special_ids:
        problem = "no end-of-text token" if named is None else f"no special token {named!r:.80}"
        raise InputError(
            f"This tokenizer has {problem}; its specials are {list(tokenizer.specials)!r:.200}. Name one with "
            "--eos-token, train with --eos-token to add one, or put nothing after a document with --no-eos."
        )
    return tokenizer.special_ids[token]


class _Bar:
    """Shows how many of the files' bytes have been read."""

    def __init__(self, paths: list[Path], is_shown: bool) -> None:
        from rich.console import Console
        from rich.progress import DownloadColumn, Progress

        columns = *Progress.get_default_columns(), DownloadColumn()
        self._progress = Progress(*columns, console=Console(stderr=True), disable=not is_shown)
        self._task = self._progress.add_task("tokenize", total=sum(path.stat().st_size for path in paths))
        self._left = 0.0  # of the file that is being read

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def following(self, path: Path, documents: Iterator[Iterable[str]]) -> Iterator[Iterable[str]]:
        from tokenizer_models.corpus.containers import is_compressed

        ratio, self._left, unshown = _USUAL_COMPRESSION if is_compressed(path) else 1, path.stat().st_size, 0

        def counted(block: str) -> str:
            nonlocal unshown
            unshown += len(block)
            if unshown > _STEP:
                self._advance(unshown / ratio)
                unshown = 0
            return block

        for document in documents:  # one that is held whole stays a tuple, which is encoded sooner
            yield (counted(*document),) if type(document) is tuple else map(counted, document)
        self._advance(self._left)

    def _advance(self, size: float) -> None:
        self._progress.advance(self._task, min(size, self._left))
        self._left -= min(size, self._left)
