"""A BPE tokenizer as tiktoken's ranks, and the other arguments of `tiktoken.Encoding`."""

from base64 import b64encode
from itertools import pairwise
from typing import Any

from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer.dialects import tiktoken_pattern
from tokenizer_models.tokenizer.editing import merge_order
from tokenizer_models.tokenizer.tokenizer import Tokenizer


def tiktoken_ranks(tokenizer: Tokenizer) -> bytes:
    """tiktoken's ranks are its ids, so they must rise in the order of the merges."""
    if not tokenizer.inference.merges_pairs:
        raise InputError(
            f"tiktoken runs BPE on whatever it loads, so it would not follow rule {tokenizer.rule!r}; "
            "only a bpe or ranks tokenizer can be exported to it"
        )
    ids = tokenizer.token_ids
    by_id = sorted(ids, key=ids.__getitem__)
    if merge_order(tokenizer) != [token for token in by_id if len(token) > 1]:
        raise InputError("tiktoken would not follow these merges: it makes every token, in the order of the ids")
    return b"".join(b"%s %d\n" % (b64encode(token), ids[token]) for token in by_id)


def tiktoken_settings(tokenizer: Tokenizer) -> dict[str, Any]:
    for short, long in pairwise(sorted(tokenizer.specials)):
        if long.startswith(short):
            raise InputError(f"tiktoken may match special {short!r} where the text has special {long!r}")
    pattern = tiktoken_pattern(tokenizer.pattern, tokenizer.classes)
    return {"name": "tokenizer-models", "pat_str": pattern, "special_tokens": tokenizer.special_ids}
