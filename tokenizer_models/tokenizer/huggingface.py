"""The Hugging Face files of a tokenizer, which give the same ids in `tokenizers` 0.23 and 1.x.

Text is first spelt in the byte alphabet by a normalizer, then cut by the pattern rewritten over that alphabet.
"""

import json
from collections.abc import Sequence
from itertools import groupby
from os.path import commonprefix
from typing import Any

from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer.alphabet import spell
from tokenizer_models.tokenizer.byte_pattern import byte_pattern, literal
from tokenizer_models.tokenizer.tokenizer import Tokenizer


def compact_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")


def huggingface_files(tokenizer: Tokenizer) -> dict[str, bytes]:
    """tokenizer.json and its config. A tokenizer that they cannot express exactly is an InputError."""
    if tokenizer.rule == "split-tree":
        raise InputError("no Hugging Face model follows split trees")
    names = [spell(t) for t in tokenizer.vocabulary[: 256 + len(tokenizer.tokens)]]
    vocab = {n: i for i, n in enumerate(names)}
    if tokenizer.rule == "shortest":
        model = {
            "type": "Unigram",
            "unk_id": None,
            "vocab": [[n, -1.0] for n in names],
            "byte_fallback": False,
        }
    elif tokenizer.rule == "greedy":
        model = {
            "type": "WordPiece",
            "unk_token": names[0],
            "continuing_subword_prefix": "",
            "max_input_chars_per_word": 10**9,
            "vocab": vocab,
        }
    else:
        model = {"type": "BPE", "vocab": vocab, "merges": [[names[a], names[b]] for a, b in tokenizer.merges]}
    split = tokenizer.pattern and {
        "type": "Split",
        "pattern": {"Regex": byte_pattern(tokenizer.pattern)},
        "behavior": "Isolated",
        "invert": False,
    }
    document = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [],
        "normalizer": {"type": "ByteLevel"},
        "pre_tokenizer": split,
        "post_processor": None,
        "decoder": {
            "type": "ByteLevel",
            "add_prefix_space": False,
            "trim_offsets": False,
            "use_regex": False,
        },
        "model": model,
    }
    return {"tokenizer.json": compact_json(document)}
