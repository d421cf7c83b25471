"""The Hugging Face files of a tokenizer, which give the same ids in `tokenizers` 0.23 and 1.x.

A normalizer spells the text in the byte alphabet, and the pattern is rewritten to cut it in that form.
"""

import json
from itertools import count
from typing import Any

from tokenizer_models.corpus.patterns import PATTERNS
from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer.alphabet import ALPHABET, spell
from tokenizer_models.tokenizer.byte_regex import byte_pattern, escape, longest_match
from tokenizer_models.tokenizer.tokenizer import Tokenizer

Json = dict[str, Any]

_WAY_OUT = 'Export format "transformers-python" gives the same ids in transformers'
_BYTE_DECODER = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
_MATCH_AS_WRITTEN = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}


def compact_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")


def huggingface_files(tokenizer: Tokenizer) -> dict[str, bytes]:
    """tokenizer.json and its config. A tokenizer that they cannot express exactly is an InputError."""
    if tokenizer.rule == "split-tree":
        raise InputError(
            f"no Hugging Face model follows split trees. {_WAY_OUT}; "
            '"huggingface-shortest-path" is a different tokenizer with the same vocabulary'
        )
    stand_ins = _stand_ins(tokenizer)
    alphabet = ALPHABET.translate(str.maketrans(stand_ins))
    try:
        splits = [] if tokenizer.pattern is None else [byte_pattern(tokenizer.pattern, alphabet)]
    except InputError as refusal:
        raise InputError(f"{refusal}. {_WAY_OUT}") from None
    model = _model(tokenizer, _names(tokenizer, alphabet))
    if model["type"] == "WordLevel":
        splits.append(longest_match([spell(token, alphabet) for token in tokenizer.tokens]))
    normalizers = [{"type": "ByteLevel"}, *(_replace(escape(old), new) for old, new in stand_ins.items())]
    document = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": number, "content": special, **_MATCH_AS_WRITTEN} for special, number in tokenizer.special_ids.items()
        ],
        "normalizer": _sequence("normalizers", normalizers),
        "pre_tokenizer": _sequence("pretokenizers", [_split(split) for split in splits]),
        "post_processor": None,
        "decoder": _sequence("decoders", _decoders(tokenizer, stand_ins)),
        "model": model,
    }
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "additional_special_tokens": tokenizer.specials,
    }
    return {"tokenizer.json": compact_json(document), "tokenizer_config.json": compact_json(config)}


def _stand_ins(tokenizer: Tokenizer) -> dict[str, str]:
    """Hugging Face gives a special the id of a token spelt like it, so spell such tokens differently."""
    if not tokenizer.specials:
        return {}
    spellings = {*ALPHABET, *map(spell, tokenizer.tokens)}
    letters = sorted({special[0] for special in tokenizer.specials if special in spellings})
    taken = set("".join(tokenizer.specials))
    unused = (letter for letter in map(chr, count(0x400)) if letter not in taken)
    return dict(zip(letters, unused, strict=False))


def _names(tokenizer: Tokenizer, alphabet: str) -> list[str]:
    """The model's entries by id. Specials are among them only where later ids need their places held.

    A reserved id's name has a space, which spelt text never has.
    """
    names = [spell(token, alphabet) for token in tokenizer.vocabulary]
    for special, number in tokenizer.special_ids.items():
        names[number] = special
    if not tokenizer.reserved and tokenizer.first_special is None:
        return names[: 256 + len(tokenizer.tokens)]
    used = tokenizer.vocab_size - tokenizer.reserved
    names[used:] = [f"{_reserved_prefix(tokenizer)}{number}>" for number in range(used, len(names))]
    return names


def _reserved_prefix(tokenizer: Tokenizer) -> str:
    prefix = "<reserved "
    while any(special.startswith(prefix) for special in tokenizer.specials):
        prefix += "_"
    return prefix


def _model(tokenizer: Tokenizer, names: list[str]) -> Json:
    if tokenizer.rule == "shortest":
        specials = tokenizer.special_ids  # scored below their own bytes, so that no path takes them
        scores = [(name, -1.0 - len(name) if name in specials else -1.0) for name in names]
        return {"type": "Unigram", "unk_id": None, "vocab": scores, "byte_fallback": False}
    vocab = {name: number for number, name in enumerate(names)}
    if tokenizer.merges is not None:
        merges = [(names[left], names[right]) for left, right in tokenizer.merges]
        return {"type": "BPE", "ignore_merges": False, "vocab": vocab, "merges": merges}
    # WordPiece is near cubic in a pretoken's length, and would match a special that is among its entries.
    if tokenizer.pattern != PATTERNS["gpt4o-bounded"] or any(name in vocab for name in tokenizer.specials):
        return {"type": "WordLevel", "unk_token": names[0], "vocab": vocab}
    return {
        "type": "WordPiece",
        "unk_token": names[0],
        "continuing_subword_prefix": "",
        "max_input_chars_per_word": 1_000_000,
        "vocab": vocab,
    }


def _decoders(tokenizer: Tokenizer, stand_ins: dict[str, str]) -> list[Json]:
    """ByteLevel would read the é of a special as one byte, so spell such specials, longest first."""
    misread = sorted((special for special in tokenizer.specials if not special.isascii()), key=len, reverse=True)
    steps = [_replace(rf"\A{escape(special)}\z", spell(special.encode())) for special in misread]
    if tokenizer.reserved:
        steps.append(_replace(rf"\A{_reserved_prefix(tokenizer)}[0-9]+>\z", ""))
    return [*steps, *(_replace(new, old) for old, new in stand_ins.items()), _BYTE_DECODER]


def _replace(regex: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {"Regex": regex}, "content": content}


def _split(regex: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


def _sequence(key: str, steps: list[Json]) -> Json | None:
    return {"type": "Sequence", key: steps} if len(steps) > 1 else next(iter(steps), None)
