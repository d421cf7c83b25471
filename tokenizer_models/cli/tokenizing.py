"""The commands on a saved tokenizer: `encode`, `decode` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tokenizer_models.cli.options import option
from tokenizer_models.cli.outputs import holds_tokenizer, require_unchanged, require_writable
from tokenizer_models.cli.printing import printable, show
from tokenizer_models.errors import InputError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that train wrote.")]
Source = Annotated[str, typer.Argument(metavar="FILE", help="A file, or - for standard input.")]
AllowSpecials = Annotated[bool, typer.Option("--allow-specials", help="Give special tokens' text their own ids.")]
_IDS_PER_WRITE = 1 << 19


def encode(folder: Folder, file: Source = "-", allow_specials: AllowSpecials = False) -> None:
    """Print the ids of a file's bytes, separated by white space."""
    import numpy as np

    from tokenizer_models.corpus.containers import is_plain_text
    from tokenizer_models.tokenizer import load
    from tokenizer_models.tokenizer.decoder import Numerals
    from tokenizer_models.tokenizer.uncompiled import encode_if_small

    tokenizer, data = load(folder), _read(file)
    if not is_plain_text(Path(file)):
        note = f"Note: these are the ids of the bytes of {file}, not of the text inside it. For that, use tokenize."
        print(printable(note), file=sys.stderr)
    few = encode_if_small(tokenizer, data, allow_specials)
    ids = tokenizer.encode_to_numpy([data], allow_specials)[0] if few is None else np.array(few)
    if len(ids) <= _IDS_PER_WRITE:  # too few to repay a kernel
        _write(" ".join(map(str, ids.tolist())).encode())
    else:
        numerals = Numerals(tokenizer.vocab_size - tokenizer.reserved)
        for start in range(0, len(ids), _IDS_PER_WRITE):
            _write(numerals.decode_bytes(ids[start : start + _IDS_PER_WRITE])[0 if start else 1 :])
    _write(b"\n")


def decode(folder: Folder, file: Source = "-") -> None:
    """Write the bytes that a file of ids stands for."""
    from tokenizer_models.tokenizer import load

    tokenizer = load(folder)
    try:
        ids = list(map(int, _read(file).split()))
    except ValueError as error:
        raise InputError(f"Expected ids, as whole numbers separated by white space: {error}") from None
    _write(tokenizer.decode_bytes(ids))


def export(
    folder: Folder,
    out: Annotated[Path, option("PATH", "The folder to write; for tiktoken, the ranks file.")],
    format: Annotated[
        str, option("NAME", "huggingface, huggingface-shortest-path, transformers-js, transformers-python or tiktoken.")
    ] = "huggingface",
) -> None:
    """Write a tokenizer for another library."""
    from tempfile import TemporaryDirectory

    from tokenizer_models.tokenizer import load

    tokenizer, one_file = load(folder), format == "tiktoken"
    target = out.parent if one_file else out
    require_writable(target)
    if one_file or not holds_tokenizer(out):  # `export` itself spares a saved tokenizer that differs
        with TemporaryDirectory() as draft:
            tokenizer.export(Path(draft, out.name if one_file else ""), format)
            files = {path.name: path.read_bytes() for path in Path(draft).iterdir()}
        if not one_file and out.exists() and any(path.name not in files for path in out.iterdir()):
            raise InputError(f"{out} holds files that are no part of this export. Choose another --out.")
        require_unchanged(target, files)
    tokenizer.export(out, format)
    show(f"Exported to {out}")


def _read(file: str) -> bytes:
    return sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()


def _write(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()
