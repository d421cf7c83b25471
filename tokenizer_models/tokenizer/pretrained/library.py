"""Running Hugging Face's own library, of either major version, on a tokenizer.json."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from tokenizer_models.errors import InputError
from tokenizer_models.tokenizer.huggingface_models import Json
from tokenizer_models.tokenizer.pretrained.pipeline import not_byte_level
from tokenizer_models.tokenizer.tokenizer import Tokenizer

_BATCH = 1024
_PROBE = (
    "It's 1234567,89 o'CLOCK  2 'til\tnow...\r\n\n  aB_c-d/e (x)!\n\n Été, naïve: Привет 日本語です。١٢ ไทยดี 😀  \n "
)


def built(document: Json) -> Any:
    """The library's tokenizer, with no truncation, padding or template."""
    import tokenizers

    bare = document | {"truncation": None, "padding": None, "post_processor": None}
    try:
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(bare))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # the library raises no narrower kind
        too_new = document.get("version") == "2.0" and tokenizers.__version__.startswith("0.")
        cause = "its format, 2.0, needs tokenizers 1.x" if too_new else f"{error!s:.300}"
        raise InputError(f"Hugging Face's tokenizers cannot load this tokenizer: {cause}") from None


def encodings(tokenizer: Any, texts: Iterable[str], with_offsets: bool = False) -> Iterator[Any]:
    stream, encode = iter(texts), tokenizer.encode_batch
    encode = encode if with_offsets else getattr(tokenizer, "encode_batch_fast", encode)
    while batch := list(islice(stream, _BATCH)):
        try:
            encoded = encode(batch, add_special_tokens=False)
        except Exception as error:
            raise InputError(f"The tokenizer cannot encode this text: {error!s:.300}") from None
        yield from encoded


def require_same_ids(ours: Tokenizer, document: Json) -> None:
    """A spot check that we have read the file rightly: on awkward text, and on a sample of its own tokens."""
    sample = b"".join(ours.tokens[:: 1 + len(ours.tokens) // 500]).decode(errors="ignore")
    lacked = set(ours.wrapping.lacked)
    text = unicodedata.normalize("NFC", _PROBE + sample)
    text = "".join(letter for letter in text if lacked.isdisjoint(letter.encode()))
    for special in ours.specials:
        text = text.replace(special, "")
    (theirs,) = encodings(built(document), [text])
    if list(theirs.ids) != ours.encode(text, allow_specials=True):
        raise not_byte_level("it does not cut text as we read its pattern")
