"""Writing a tokenizer for other libraries. An export gives the same ids, unless its name says otherwise."""

from base64 import b64encode
from itertools import permutations
from pathlib import Path

from tokenizer_models.corpus.patterns import PATTERNS
from tokenizer_models.errors import InputError
from tokenizer_models.files import PathLike, write_files
from tokenizer_models.tokenizer.huggingface import compact_json, huggingface_files
from tokenizer_models.tokenizer.rewrite import Ranges, rewrite
from tokenizer_models.tokenizer.saved import load
from tokenizer_models.tokenizer.tokenizer import Tokenizer

FORMATS = ("huggingface", "huggingface-shortest-path", "transformers-python", "tiktoken")

_MODULE = b'''"""Lets AutoTokenizer find the class, which comes with the package tokenizer-models."""

from tokenizer_models.tokenizer import transformers_class


class PythonTokenizer(transformers_class.PythonTokenizer):
    pass
'''


def export(tokenizer: Tokenizer, path: PathLike, format: str) -> None:
    """`path` is a folder, except for "tiktoken": the ranks file, with `path`.json written beside it."""
    if format not in FORMATS:
        raise InputError(f"unknown export format {format!r}: the formats are {', '.join(FORMATS)}")
    path = Path(path)
    if format == "tiktoken":
        ranks, settings = _tiktoken_ranks(tokenizer), _tiktoken_settings(tokenizer)
        if path.is_dir():
            raise InputError(f"{path} is a folder; tiktoken ranks are a file, such as {path / 'ranks.tiktoken'}")
        write_files(path.parent, {path.name: ranks, f"{path.name}.json": settings})
        return
    if format == "huggingface-shortest-path":
        tokenizer = tokenizer.with_rule("shortest")
    files = _python_files(tokenizer) if format == "transformers-python" else huggingface_files(tokenizer)
    if path.is_file():
        raise InputError(f"{path} is a file, and format {format!r} writes a folder")
    if (path / "vocabulary.json").exists() and load(path) != tokenizer:
        raise InputError(f"{path} holds a different saved tokenizer; export to another folder")
    write_files(path, files)


def _python_files(tokenizer: Tokenizer) -> dict[str, bytes | None]:
    config = {
        "tokenizer_class": "PythonTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_python.PythonTokenizer", None]},
        "clean_up_tokenization_spaces": False,
    }
    return tokenizer.files() | {"tokenizer_config.json": compact_json(config), "tokenization_python.py": _MODULE}


def _tiktoken_ranks(tokenizer: Tokenizer) -> bytes:
    """tiktoken joins any two neighbours that spell a token, lowest id first; trained merges do the same."""
    if tokenizer.merges is None:
        raise InputError(
            f"tiktoken runs BPE on whatever it loads, so it would not follow rule {tokenizer.rule!r}; "
            "only a bpe tokenizer can be exported to it"
        )
    spelt = tokenizer.vocabulary
    merged = tuple(spelt[left] + spelt[right] for left, right in tokenizer.merges)
    ordered = all(max(pair) < tokenizer.bytes_to_id(t) for pair, t in zip(tokenizer.merges, merged, strict=True))
    if merged != tokenizer.tokens or not ordered or (tokenizer.lengths(merged) > 1).any():
        raise InputError("tiktoken would not follow these merges, which BPE training cannot have produced")
    tokens = (*spelt[:256], *tokenizer.tokens)
    return b"".join(b"%s %d\n" % (b64encode(token), tokenizer.bytes_to_id(token)) for token in tokens)


def _tiktoken_settings(tokenizer: Tokenizer) -> bytes:
    """The arguments of `tiktoken.Encoding` other than the ranks."""
    for short, long in permutations(tokenizer.specials, 2):
        if long.startswith(short):
            raise InputError(f"tiktoken may match special {short!r} where the text has special {long!r}")
    pattern = "(?s:.)+" if tokenizer.pattern is None else rewrite(tokenizer.pattern, _character_class)
    if tokenizer.pattern is not None and tokenizer.pattern not in PATTERNS.values():
        pattern = f"{pattern}|(?:(?!{pattern})(?s:.))+"  # tiktoken drops the text between matches
    return compact_json({"name": "tokenizer-models", "pat_str": pattern, "special_tokens": tokenizer.special_ids})


def _character_class(ranges: Ranges) -> str:
    return "[" + "".join(rf"\x{{{first:x}}}-\x{{{end - 1:x}}}" for first, end in ranges) + "]"
